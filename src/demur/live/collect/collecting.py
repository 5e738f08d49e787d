"""`demur collect`: reviewers' answers go to the batch, the study and a folder for training."""

from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from demur.errors import InputError
from demur.files import write_bytes_once
from demur.inputs.config import InputsConfig, SplitConfig
from demur.inputs.image_store import ImageStore
from demur.inputs.images import Unreadable
from demur.inputs.quality import MEASURES
from demur.live.collect.replies import read_reply, refuse_unsettled
from demur.live.collect.sample import Uneven, disagreeing, joining, uneven_gaps, whole_receipts
from demur.live.collect.study import Study
from demur.live.decide.batch_folder import UNSURE, DecidedBatch, ReviewAnswers
from demur.models.preparing import content_digest
from demur.serving.reading import column_key
from demur.spreadsheets import exact_lines
from demur.statistics.arrays import Bools, Ints
from demur.statistics.splitting import SIDES, sides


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
    reply, recorded = read_reply(path, batch), batch.answers
    for image, label in reply.labels.items():
        if (earlier := recorded.labels.get(image)) and earlier != label and not correct:
            reply.problems.append(
                f"{image!r} was collected as {earlier!r} and is now {label or 'unsure'!r}; "
                "add --correct if that is meant"
            )
    merged = ReviewAnswers(dict(sorted((recorded.labels | reply.labels).items())), recorded.joined)
    refuse_unsettled(path, [*reply.problems, *disagreeing(batch, batch.answered(merged))])
    return merged, set(reply.labels)


def _known(batch: DecidedBatch, study: Study, ours: Collection[str], rows: Bools) -> Bools:
    """Receipts whose id or picture the study has from elsewhere. A copy could move its split."""
    ids, images = batch.column("receipt_id"), batch.column("image")
    known = np.array([name in study.rows_of and name not in ours for name in ids])
    if study.table.path.stem.lower() == "manifest" and rows.any():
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
        columns = (table.text(name).to_pylist() for name in (group, "split"))
        known, groups = dict(zip(*columns, strict=True)), [record[group] for record in records]
        drawn = sides(groups, split.salt, split.calibration, split.validation)
        for record, name, side in zip(records, groups, drawn, strict=True):
            record["split"] = known.get(name, SIDES[side])


def _records(batch: DecidedBatch, rows: Ints, pictured: bool) -> list[dict[str, Any]]:
    """Under a name of the batch's own, so that no image of the study is overwritten."""
    records = batch.records(rows)
    for record in records:
        record["_picture"] = batch.picture(record["image"])
        record["image"] = f"collected/{batch.label.id}/{record['image'].removeprefix('./')}"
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
        write_bytes_once(folder / row["image"], batch.picture(row["image"]).read_bytes())
    lines = (
        [*row.values(), classes[label]] for row, label in zip(listed, answered[rows], strict=True)
    )
    text = "".join(exact_lines([["image", "receipt_id", "source", "label"], *lines]))
    write_bytes_once(folder / "manifest.csv", text.encode())


def collect(
    batch: DecidedBatch, path: Path, inputs: InputsConfig, split: SplitConfig, correct: bool
) -> Collected:
    """The study's table is written last and at once, so a kill leaves its receipts as they were."""
    answers, named = _merged(batch, path, correct)
    answered, receipts = batch.answered(answers), Path(inputs.receipts)
    ids, sample, decision = map(batch.column, ("receipt_id", "sample", "decision"))
    fair, pictured = joining(batch, answered), receipts.is_dir()
    if pictured and fair.any() and not batch.label.has_pictures:
        raise InputError(
            f"{batch.folder} was decided from saved predictions, so it has no pictures to add to "
            f"{receipts}. Decide it from its images."
        )
    study = Study.load(
        receipts, batch.bundle, inputs.columns, inputs.labels, inputs.probability_floor
    )
    readable = ~np.char.startswith(batch.column("reason").astype(str), "unreadable_image")
    training = ~sample & (answered >= 0) & readable
    ours = {name for name in answers.joined if name in study.rows_of}
    known = _known(batch, study, ours, (fair | training) & batch.label.has_pictures)
    present = np.array([name in ours for name in ids])
    redone = {
        name
        for name in (
            ours & {*ids[[image in named for image in batch.column("image")]]} if correct else ()
        )
        if study.labels[study.rows_of[name]].tolist() != answered[ids == name].tolist()
    }
    renewed = np.array([name in redone for name in ids])
    rows = np.flatnonzero(fair & ((~known & ~present) | renewed))
    records = _records(batch, rows, pictured) if len(rows) else []
    _with_sides(records, study, split)
    batch.save(ReviewAnswers(answers.labels, sorted({*answers.joined, *ids[rows]})))
    _export(batch, np.flatnonzero(training & ~known), answered)
    for record in records if pictured else ():
        write_bytes_once(receipts / record["image"], record["_picture"].read_bytes())
    if records or redone:
        dropped = sorted(row for name in redone for row in study.rows_of[name])
        study.edit(dropped, records, answered[rows].tolist())

    def count(chosen: Bools) -> int:
        return len(np.unique(batch.receipt[chosen]))

    return Collected(
        answered=int((answered >= 0).sum()),
        unsure=int((answered == UNSURE).sum()),
        blank=int(((answered == -1) & (sample | (decision != "accept"))).sum()),
        added=count(fair & ~known & ~present),
        corrected=len(redone),
        there_already=count(present & ~renewed),
        incomplete=count(sample & ~fair & ~present),
        known=count((fair | training) & known & ~present),
        for_training=count(training & ~known),
        uneven=uneven_gaps(batch, answered),
    )
