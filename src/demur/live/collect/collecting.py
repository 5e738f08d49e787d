"""`demur collect`: reviewers' answers go to the batch, the study and a folder for training."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from demur.errors import InputError
from demur.files import clear_scratch, copy_picture, exact_lines, write_text
from demur.inputs.cells import cell_text
from demur.inputs.config import InputsConfig, SplitConfig
from demur.inputs.quality import MEASURES
from demur.live.collect import final
from demur.live.collect.answers import ReviewAnswers, ReviewedBatch
from demur.live.collect.matching import Matched, among, match
from demur.live.collect.merging import Effect, Merged
from demur.live.collect.sample import Uneven, joining, uneven_gaps, whole_receipts
from demur.live.collect.stated_study import ClassStudy, FieldStudy
from demur.live.collect.study import Study, open_study
from demur.live.decide.batch_folder import DecidedBatch, keep_out_of_git, picture_name
from demur.policy.wrong import EMPTY, UNLABELLED
from demur.serving.reading import column_key
from demur.statistics.arrays import Array, Bools, Ints
from demur.statistics.splitting import SIDES, composed, first_spellings, sides


@dataclass(frozen=True)
class Collected:
    """`effects` counts answers, and the numbers count receipts. `apart` is the `Study`'s.

    `by_id_alone` says that no pictures could show whether the `known` are the study's receipts.
    `restored` marks the rows that the study had lost, and has got back. `unjudged` counts the new
    rows that only the match rule calls wrong, in a study with its own judgements.
    """

    reviewed: ReviewedBatch
    effects: Counter[Effect]
    for_training: int
    restored: Bools
    uneven: list[Uneven]
    added: int = 0
    renamed: int = 0
    filled: int = 0
    corrected: int = 0
    withdrawn: int = 0
    there_already: int = 0
    incomplete: int = 0
    known: int = 0
    by_id_alone: bool = False
    unjudged: int = 0
    apart: str = ""


def _with_sides(records: list[dict[str, Any]], study: Study, split: SplitConfig) -> None:
    """Each needs its group. In a study with a split column, a known group keeps its split."""
    table, group = study.table, column_key(split.group)
    for record in records:
        if not cell_text(record.get(group)):
            raise InputError(
                f"The study is split by {split.group}, which the receipt "
                f"{record['receipt_id']!r} lacks. Decide the batch again with that column."
            )
    if "split" in table.columns and group in table.columns:
        old = table.text(group).to_pylist()
        groups = first_spellings([*old, *(cell_text(record[group]) for record in records)])[
            len(old) :
        ]
        pairs = zip(old, table.text("split").to_pylist(), strict=True)
        known = {name: side for name, side in pairs if side}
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


def _export(reviewed: ReviewedBatch, rows: Ints, ids: Array) -> None:
    """A receipts folder. Files of answers that were since withdrawn stay, unlisted."""
    batch, lacking = reviewed.batch, reviewed.lacking_names
    folder, images, sources = (
        batch.folder / "training",
        batch.column("image"),
        batch.column("source"),
    )
    if not (len(rows) or folder.exists()):
        return
    more = ["field"] * batch.has_fields
    lines: list[Sequence[object]] = [["image", "receipt_id", "source", *more, "label"]]
    for row in rows.tolist():
        name = picture_name(images[row]) if batch.label.has_pictures else images[row]
        if batch.label.has_pictures:
            copy_picture(batch.read_picture(images[row]), folder / name)
        label = lacking.get(row, reviewed.standings[row].present.label)
        lines.append(
            [name, ids[row], sources[row], *(batch.column(n)[row] for n in more), label or EMPTY]
        )
    write_text(folder / "manifest.csv", "".join(exact_lines(lines)))


def _usable(batch: DecidedBatch) -> Bools:
    """The rows that do not lack a picture which they should have."""
    usable = ~np.char.startswith(batch.column("reason").astype(str), "unreadable_image")
    images = batch.column("image")
    for row in np.flatnonzero(batch.queued & batch.label.has_pictures):
        usable[row] &= batch.picture(images[row]).is_file()
    return usable


def _stale(merged: Merged, matched: Matched, study: Study, fair: Bools) -> Iterator[str]:
    """The receipts of this batch whose labels in the study are to be replaced or withdrawn."""
    standings, filled = merged.reviewed.standings, {*study.spelt(merged.reviewed.answers.filled)}
    predicted = merged.reviewed.batch.column("predicted")
    ours = matched.present | among(matched.ids, filled)
    unwritten = {*study.spelt(merged.reviewed.answers.unwritten)}
    asked = unwritten.union(matched.ids[[*merged.changed, *merged.insisted]])
    for name in asked.intersection(matched.ids[ours]):
        rows = np.flatnonzero(matched.ids == name).tolist()
        theirs = [matched.fills.get(row, -1) for row in rows]
        if matched.present[rows[0]]:
            theirs = study.rows_of[name]
        elif -1 in theirs:
            continue
        wanted = [
            study.name_for(standings[row].present, predicted[row]) if fair[row] else None
            for row in rows
        ]
        differs = [*map(study.name_at, theirs)] != wanted or merged.respelt.intersection(rows)
        if differs or name in unwritten:
            yield name


def _write_batch(merged: Merged, answers: ReviewAnswers) -> None:
    reviewed = merged.reviewed
    rechecks, disputes = (
        final.uncollected(reviewed, name, merged.items) for name in (final.RECHECKS, final.DISPUTES)
    )
    keep_out_of_git(reviewed.batch.folder)
    answers.save(reviewed.batch)
    final.write_labels(reviewed)
    final.write_rechecks(reviewed, rechecks)
    final.write_disputes(reviewed, disputes)


def _collect(merged: Merged, study: Study, split: SplitConfig) -> Collected:
    """The study's table is written last and at once, so a kill leaves its receipts as they were."""
    reviewed, receipts = merged.reviewed, study.folder
    batch, answers, label = reviewed.batch, reviewed.answers, reviewed.label
    for folder in (batch.folder, receipts / "collected"):
        clear_scratch(folder, deep=True)
    images, sample, usable = batch.column("image"), batch.column("sample"), _usable(batch)
    fair = joining(batch, label) & (not study.apart)
    if study.pictured and fair.any() and not batch.label.has_pictures:
        raise InputError(
            f"{batch.folder} was decided from saved predictions, so it has no pictures to add to "
            f"{receipts}. Decide it from its images, or with --images."
        )
    fair = whole_receipts(batch.receipt, fair & usable) if study.pictured else fair
    training = ~sample & (label >= 0) & usable
    matched = match(batch, answers, study, fair | training)
    ids, present, known, fills = matched.ids, matched.present, matched.known, matched.fills
    fillable, blank = np.zeros((2, len(ids)), np.bool_)
    fillable[list(fills)], blank[list(fills)] = True, study.labels[[*fills.values()]] == UNLABELLED
    redone = set() if study.apart else {*_stale(merged, matched, study, fair)}
    renewed, new = among(ids, redone) & ~blank, fair & ~known & ~present & ~fillable
    rows = np.flatnonzero(new | (fair & present & renewed))
    relabelled = np.flatnonzero(fillable & (renewed | (fair & blank)))
    records = _records(batch, rows, ids, study.pictured) if len(rows) else []
    kept = [study.row(fills[row]) for row in relabelled.tolist()]
    _with_sides([*records, *(row for row in kept if not row.get("split"))], study, split)
    joined, filled = {*answers.joined, *ids[rows]}, {*answers.filled, *ids[relabelled]}
    lost = {*study.spelt([*answers.joined, *answers.filled])} - {*ids[[*merged.changed]]}
    restored = (new | (fair & blank)) & among(ids, lost)
    unwritten = sorted({*answers.unwritten, *ids[renewed]})
    answers = replace(answers, joined=sorted(joined), filled=sorted(filled), unwritten=unwritten)
    _write_batch(merged, answers)
    _export(reviewed, np.flatnonzero(training & ~known), ids)
    named = zip((record["image"] for record in records), images[rows], strict=True)
    pictures = {name: partial(batch.read_picture, image) for name, image in named if study.pictured}
    edited = [*rows.tolist(), *relabelled.tolist()]
    said = [reviewed.standings[row].present if fair[row] else None for row in edited]
    if records or kept or renewed.any():
        dropped = {*ids[renewed], *ids[relabelled]}
        study.edit(dropped, [*study.rows_for(records), *kept], said, pictures)
    if not study.apart:
        replace(answers, unwritten=[]).save(batch)
    inside = present | (fillable & ~blank)
    return Collected(
        reviewed=reviewed,
        effects=merged.effects,
        added=batch.count(new),
        renamed=batch.count(new & matched.renamed),
        filled=batch.count(fair & blank),
        corrected=batch.count(renewed & fair),
        withdrawn=batch.count(renewed & ~fair),
        restored=restored,
        there_already=batch.count(inside & ~renewed),
        incomplete=0 if study.apart else batch.count(sample & ~fair & ~inside),
        known=batch.count((fair | training) & known & ~present),
        by_id_alone=not (study.pictured and batch.label.has_pictures),
        for_training=batch.count(training & ~known),
        uneven=uneven_gaps(batch, label),
        unjudged=sum(map(study.awaits_judgement, said, [*records, *kept])),
        apart=study.apart,
    )


def collect(merged: Merged, inputs: InputsConfig, split: SplitConfig) -> Collected:
    bundle, kind = merged.reviewed.batch.bundle, Study
    if bundle.contract.stated:
        kind = FieldStudy if bundle.contract.has_fields else ClassStudy
    with open_study(inputs, bundle, kind) as study:
        return _collect(merged, study, split)


def collect_without_study(merged: Merged) -> Collected:
    """A study that has some of these receipts gets their corrections at its next `collect`."""
    reviewed = merged.reviewed
    batch, answers, label = reviewed.batch, reviewed.answers, reviewed.label
    clear_scratch(batch.folder, deep=True)
    ids, suffix = batch.column("receipt_id"), f"@{batch.label.id}"
    changed = {*map(composed, ids[[*merged.changed, *merged.insisted]])}
    given = (*answers.joined, *answers.filled)
    stale = (name for name in given if composed(name.removesuffix(suffix)) in changed)
    _write_batch(merged, replace(answers, unwritten=sorted({*answers.unwritten, *stale})))
    training = ~batch.column("sample") & (label >= 0) & _usable(batch)
    _export(reviewed, np.flatnonzero(training), ids)
    restored, uneven = np.zeros_like(training), uneven_gaps(batch, label)
    return Collected(reviewed, merged.effects, batch.count(training), restored, uneven)
