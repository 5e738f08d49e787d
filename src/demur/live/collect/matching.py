"""Which of a batch's receipts the study has: from this batch, unlabelled, or from elsewhere."""

import math
from collections import Counter, defaultdict
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import scipy

from demur.inputs.image_store import ImageStore
from demur.inputs.images import Unreadable
from demur.live.collect.answers import ReviewAnswers
from demur.live.collect.sample import whole_receipts
from demur.live.collect.stated_study import StatedRows
from demur.live.collect.study import Study
from demur.live.decide.batch_folder import DecidedBatch
from demur.models.inference import content_digest
from demur.policy.wrong import UNLABELLED
from demur.statistics.arrays import Array, Bools

# Saved probabilities are often rounded to two or three digits.
SAME_SCORES = 0.011
# Stated answers show two receipts to be one where chance would make them agree this rarely.
CHANCE = 1e-3


@dataclass(frozen=True)
class Matched:
    """An entry an image. `ids` are as the study has or will have them.

    `present` receipts joined from this batch. `known` ones are in the study from elsewhere, and a
    copy could move their split, or outside the fair sample put a labelled receipt into training.
    `renamed` ones only share an id with a receipt of the study.
    `fills` has, by row, the study's row of the same image if that came without a label.
    """

    ids: Array
    present: Bools
    known: Bools
    renamed: Bools
    fills: dict[int, int]


def among(names: Array, wanted: Collection[str]) -> Bools:
    return np.array([name in wanted for name in names], np.bool_)


def _study_hashes(study: Study) -> list[str]:
    """Blank where a picture cannot be read."""
    store, hashes = ImageStore(study.folder), [""] * len(study.table)
    for row, image in enumerate(study.table.text("image").to_pylist()):
        with suppress(Unreadable):
            hashes[row] = content_digest(store.read(image.replace("\\", "/")))
    return hashes


def _pair_by_scores(
    batch: DecidedBatch, study: Study, own: list[int], theirs: list[int]
) -> list[int]:
    """For each of the batch's rows, the study's with the same scores. Fewer if there is none."""
    if study.logits is None:
        return []
    names = [f"logit_{study.classes[at]}" for at in study.order]
    logits = [[record[name] for name in names] for record in batch.records(np.array(own))]
    saved, paired = scipy.special.softmax(study.logits[theirs], axis=1), []
    for shares in scipy.special.softmax(logits, axis=1):
        gaps = np.abs(saved - shares).max(axis=1)
        if gaps.min() <= SAME_SCORES:
            paired.append(theirs[gaps.argmin()])
            saved[gaps.argmin()] = np.inf
    return paired


def _pair_by_answers(
    batch: DecidedBatch, study: Study, ids: Array, filled: Collection[str]
) -> dict[int, int]:
    """By row, the study's with the same id, answer and confidence.

    Confidences tie, so that must be unlikely by chance: for the receipt, or for all the shared ids.
    """
    if not (
        isinstance(study, StatedRows) and study.answers and (filled or UNLABELLED in study.labels)
    ):
        return {}
    shared = np.flatnonzero(among(ids, study.rows_of) & (batch.predicted_index >= 0))
    theirs, counts, pairs = study.answers, Counter(study.answers), dict[int, int]()
    names = study.table.text("image").to_pylist() if "image" in study.table.columns else None
    free, chances = {name: [*study.rows_of[name]] for name in ids[shared]}, defaultdict(list)
    for row, record in zip(shared.tolist(), batch.records(shared), strict=True):
        answer = study.answer_in(record)
        alike = [at for at in free[ids[row]] if theirs[at] == answer]
        # Among a receipt's photos with one answer, only the name says which is which.
        named = [
            at
            for at in alike
            if len(alike) == 1 or not names or names[at].replace("\\", "/") == record["image"]
        ]
        if named:
            pairs[row] = named[0]
            free[ids[row]].remove(named[0])
            chances[ids[row]].append((counts[answer] - 1) / len(theirs))
    rarest = {name: min(each) for name, each in chances.items()}
    same_day = len(pairs) == len(shared) and math.prod(rarest.values()) <= CHANCE
    return {
        row: at
        for row, at in pairs.items()
        if same_day or rarest[ids[row]] <= CHANCE or ids[row] in filled
    }


def match(batch: DecidedBatch, answers: ReviewAnswers, study: Study, wanted: Bools) -> Matched:
    """Only the `wanted` rows' pictures are compared."""
    ids, images = np.array(study.spelt(batch.column("receipt_id")), object), batch.column("image")
    other_ids = np.array([f"{name}@{batch.label.id}" for name in ids], object)
    joined, filled = {*study.spelt(answers.joined)}, {*study.spelt(answers.filled)}
    renamed = among(other_ids, joined)
    ids = np.where(renamed, other_ids, ids)
    ours = study.rows_of.keys() & joined
    taken = among(ids, study.rows_of.keys() - ours)
    rows_of: dict[str, list[int]] = defaultdict(list)
    for row in np.flatnonzero(taken & batch.column("sample")).tolist():
        rows_of[ids[row]].append(row)
    labelled = {n for n, at in study.rows_of.items() if (study.labels[at] != UNLABELLED).any()}
    copies_labelled = np.zeros(len(ids), np.bool_)
    copied, hashes, own = np.zeros(len(ids), np.bool_), [], {}
    if study.pictured and batch.label.has_pictures and (wanted.any() or filled):
        hashes = _study_hashes(study)
        elsewhere = {hashes[at] for n in study.rows_of.keys() - ours for at in study.rows_of[n]}
        with_label = {hashes[at] for n in labelled - ours for at in study.rows_of[n]}
        for row in np.flatnonzero(wanted | among(ids, filled)).tolist():
            with suppress(Unreadable):
                own[row] = content_digest(batch.read_picture(images[row]))
                copied[row], copies_labelled[row] = own[row] in elsewhere, own[row] in with_label
        unseen = {n for n in ids[taken] if not all(hashes[at] for at in study.rows_of[n])}
        alike = ~whole_receipts(batch.receipt, ~copied)
        others = taken & ~alike & ~among(ids, unseen) & ~whole_receipts(batch.receipt, ~wanted)
        ids, renamed, taken = np.where(others, other_ids, ids), renamed | others, taken & ~others
    fills: dict[int, int] = {}
    answered = _pair_by_answers(batch, study, ids, filled)
    for name, rows in rows_of.items():
        theirs = study.rows_of[name]
        if name in filled or (study.labels[theirs] == UNLABELLED).all():
            at = {hashes[each]: each for each in theirs} if hashes else {}
            paired = [at[own[row]] for row in rows if own.get(row) in at]
            paired = paired or [answered[row] for row in rows if row in answered]
            paired = paired or _pair_by_scores(batch, study, rows, theirs)
            if len(paired) == len(rows) and sorted(paired) == theirs:
                fills |= dict(zip(rows, paired, strict=True))
    has_label = (taken & among(ids, labelled)) | copies_labelled
    clashes = np.where(batch.column("sample"), taken | copied, has_label)
    known = ~whole_receipts(batch.receipt, ~clashes)
    known[list(fills)] = False
    return Matched(ids, among(ids, ours), known, renamed, fills)
