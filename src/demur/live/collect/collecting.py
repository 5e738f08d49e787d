"""`demur collect`: reviewers' answers go to the batch, the study and a folder for training."""

from collections import defaultdict
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from demur.errors import InputError
from demur.files import clear_scratch, copy_picture, exact_lines, write_text
from demur.inputs.config import SplitConfig
from demur.inputs.image_store import ImageStore
from demur.inputs.images import Unreadable
from demur.inputs.quality import MEASURES
from demur.live.collect.answers import UNSURE, ReviewAnswers, ReviewedBatch
from demur.live.collect.replies import read_reply, refuse_unsettled
from demur.live.collect.sample import Uneven, disagreeing, joining, uneven_gaps, whole_receipts
from demur.live.collect.study import Study
from demur.live.decide.batch_folder import (
    DecidedBatch,
    keep_out_of_git,
    picture_name,
)
from demur.models.inference import content_digest
from demur.serving.reading import column_key
from demur.statistics.arrays import Array, Bools, Ints
from demur.statistics.splitting import SIDES, first_spellings, sides


@dataclass(frozen=True)
class Collected:
    """`answered`, `unsure` and `blank` count the queue's images. The rest count receipts."""

    answered: int
    unsure: int
    blank: int
    added: int
    corrected: int
    there_already: int
    incomplete: int
    known: int
    for_training: int
    uneven: list[Uneven]


def _merged(batch: DecidedBatch, path: Path, correct: bool) -> tuple[ReviewAnswers, set[str]]:
    """The batch's answers with the new ones, and the images that the new ones are about."""
    reply, recorded = read_reply(path, batch), ReviewAnswers.load(batch)
    for image, label in reply.labels.items():
        if (earlier := recorded.labels.get(image)) and earlier != label and not correct:
            reply.problems.append(
                f"{image!r} was collected as {earlier!r} and is now {label or 'unsure'!r}; "
                "add --correct if that is meant"
            )
    merged = ReviewAnswers(dict(sorted((recorded.labels | reply.labels).items())), recorded.joined)
    refuse_unsettled(
        path, [*reply.problems, *disagreeing(batch, ReviewedBatch(batch, merged).label)]
    )
    return merged, set(reply.labels)


def _among(names: Array, wanted: Collection[str]) -> Bools:
    return np.array([name in wanted for name in names], np.bool_)


def _known(batch: DecidedBatch, ids: Array, study: Study, ours: set[str], rows: Bools) -> Bools:
    """Receipts whose id or picture the study has from elsewhere. A copy could move its split."""
    known, images = _among(ids, study.rows_of.keys() - ours), batch.column("image")
    if study.pictured and rows.any():
        store, digests = ImageStore(study.table.path.parent), set()
        names = (study.table.text(name).to_pylist() for name in ("receipt_id", "image"))
        for receipt, image in zip(*names, strict=True):
            with suppress(Unreadable):
                if receipt not in ours:
                    digests.add(content_digest(store.read(image.replace("\\", "/"))))
        for row in np.flatnonzero(rows):
            known[row] |= content_digest(batch.picture(images[row]).read_bytes()) in digests
    return ~whole_receipts(batch.receipt, ~known)


def _with_sides(records: list[dict[str, Any]], study: Study, split: SplitConfig) -> None:
    """Each needs its group. In a study with a split column, a known group keeps its split."""
    table, group = study.table, column_key(split.group)
    for record in records:
        if not record.get(group):
            raise InputError(
                f"The study is split by {split.group}, which the receipt "
                f"{record['receipt_id']!r} lacks. Decide the batch again with that column."
            )
    if "split" in table.columns and group in table.columns:
        old = table.text(group).to_pylist()
        groups = first_spellings([*old, *(record[group] for record in records)])[len(old) :]
        known = dict(zip(old, table.text("split").to_pylist(), strict=True))
        drawn = sides(groups, split.salt, split.calibration, split.validation)
        for record, name, side in zip(records, groups, drawn, strict=True):
            record["split"] = known.get(name, SIDES[side])


def _records(batch: DecidedBatch, rows: Ints, ids: Array, pictured: bool) -> list[dict[str, Any]]:
    """Under a name of the batch's own, so that no image of the study is overwritten."""
    records = batch.records(rows)
    for record, receipt in zip(records, ids[rows], strict=True):
        record["image"] = f"collected/{batch.label.id}/{picture_name(record['image'])}"
        record["receipt_id"] = receipt
        for name in MEASURES if pictured else ():
            record.pop(name, None)
    return records


def _export(batch: DecidedBatch, rows: Ints, answered: Ints) -> None:
    """A receipts folder. Files of answers that were since withdrawn stay, unlisted."""
    folder, classes = batch.folder / "training", batch.bundle.contract.classes
    if not (len(rows) or folder.exists()):
        return
    listed = batch.rows.take(rows).select(["image", "receipt_id", "source"]).to_pylist()
    for row in listed if batch.label.has_pictures else ():
        row["image"] = picture_name(image := row["image"])
        copy_picture(batch.picture(image).read_bytes(), folder / row["image"])
    lines = ([*row.values(), classes[at]] for row, at in zip(listed, answered[rows], strict=True))
    text = "".join(exact_lines([["image", "receipt_id", "source", "label"], *lines]))
    write_text(folder / "manifest.csv", text)


def collect(
    batch: DecidedBatch, path: Path, study: Study, split: SplitConfig, correct: bool
) -> Collected:
    """The study's table is written last and at once, so a kill leaves its receipts as they were."""
    receipts = study.table.path.parent
    for folder in (batch.folder, receipts / "collected"):
        clear_scratch(folder, deep=True)
    answers, named = _merged(batch, path, correct)
    answered = ReviewedBatch(batch, answers).label
    images, sample, fair = batch.column("image"), batch.column("sample"), joining(batch, answered)
    if study.pictured and fair.any() and not batch.label.has_pictures:
        raise InputError(
            f"{batch.folder} was decided from saved predictions, so it has no pictures to add to "
            f"{receipts}. Decide it from its images."
        )
    ids = np.array(study.spelt(batch.column("receipt_id")), object)
    readable = ~np.char.startswith(batch.column("reason").astype(str), "unreadable_image")
    training = ~sample & (answered >= 0) & readable
    ours = study.rows_of.keys() & study.spelt(answers.joined)
    known = _known(batch, ids, study, ours, (fair | training) & batch.label.has_pictures)
    present, given = _among(ids, ours), defaultdict(list)
    for name, label in zip(ids[present], answered[present].tolist(), strict=True):
        given[name].append(label)
    again = ours & {*ids[_among(images, named)]} if correct else set()
    redone = {name for name in again if study.labels[study.rows_of[name]].tolist() != given[name]}
    renewed = _among(ids, redone)
    rows = np.flatnonzero(fair & ((~known & ~present) | renewed))
    records = _records(batch, rows, ids, study.pictured) if len(rows) else []
    _with_sides(records, study, split)
    keep_out_of_git(batch.folder)
    ReviewAnswers(answers.labels, sorted({*answers.joined, *ids[rows]})).save(batch)
    _export(batch, np.flatnonzero(training & ~known), answered)
    for image, record in zip(images[rows], records, strict=True) if study.pictured else ():
        copy_picture(batch.picture(image).read_bytes(), receipts / record["image"])
    if records or redone:
        study.edit(redone, records, answered[rows].tolist())
    return Collected(
        answered=int((answered >= 0).sum()),
        unsure=int((answered == UNSURE).sum()),
        blank=int(((answered == -1) & batch.queued).sum()),
        added=batch.count(fair & ~known & ~present),
        corrected=len(redone),
        there_already=batch.count(present & ~renewed),
        incomplete=batch.count(sample & ~fair & ~present),
        known=batch.count((fair | training) & known & ~present),
        for_training=batch.count(training & ~known),
        uneven=uneven_gaps(batch, answered),
    )
