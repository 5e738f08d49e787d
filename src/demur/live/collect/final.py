"""The files that follow from a batch's answers: final labels, rechecks and disputes."""

import shutil
from collections.abc import Collection, Iterator

import numpy as np

from demur.errors import InputError
from demur.files import csv_lines, write_text
from demur.inputs.spreadsheet import guarded
from demur.live.collect.answers import ReviewedBatch
from demur.live.collect.replies import DISPUTED, read_answers
from demur.live.decide.batch_folder import DecidedBatch, item
from demur.live.decide.sheets import entries_of, write_queue, write_sheet, write_studio

LABELS, RECHECKS, DISPUTES = "labels.csv", "recheck.csv", "disputed.csv"
RECHECK_TASKS = "label-studio-recheck"
LABEL_COLUMNS = ("label", "by", "predicted", "reviewer", "answered_at")


def naming(batch: DecidedBatch) -> list[str]:
    """The columns that say which row is meant."""
    return ["image", "receipt_id", *["field"] * batch.has_fields]


def _final_rows(reviewed: ReviewedBatch) -> Iterator[tuple[object, ...]]:
    columns = map(reviewed.batch.column, ["predicted", *naming(reviewed.batch)])
    lacking, standings = reviewed.lacking_names, reviewed.standings
    for row, (by, predicted, *names) in enumerate(zip(reviewed.by, *columns, strict=True)):
        label, reviewer, when = "" if by == "pending" else predicted, "", ""
        if standing := standings.get(row):
            answer = standing.present
            label, reviewer, when = answer.label, answer.reviewer, answer.answered_at
        yield *names, lacking.get(row, label), by, predicted, reviewer, when


def write_labels(reviewed: ReviewedBatch) -> None:
    lines = csv_lines([[*naming(reviewed.batch), *LABEL_COLUMNS], *_final_rows(reviewed)])
    write_text(reviewed.batch.folder / LABELS, "".join(lines))


def uncollected(
    reviewed: ReviewedBatch, name: str, collected: Collection[str]
) -> dict[str, tuple[str, str]]:
    """What somebody has typed into a sheet that is about to be written again, by item."""
    if not (path := reviewed.batch.folder / name).exists():
        return {}
    try:
        typed = (line.given for line in read_answers(path))
        return {g.item: (g.label, g.reviewer) for g in typed if g.label and g.item not in collected}
    except InputError as error:
        raise InputError(
            f"{error} `collect` writes that file again, so mend it or move it away first."
        ) from None


def write_rechecks(reviewed: ReviewedBatch, typed: dict[str, tuple[str, str]]) -> None:
    batch = reviewed.batch
    entries = entries_of(batch, np.flatnonzero(reviewed.awaits == "recheck"), recheck=True)
    write_queue(batch.folder / RECHECKS, batch, entries, typed)
    shutil.rmtree(batch.folder / RECHECK_TASKS, ignore_errors=True)
    if entries:
        read = batch.read_picture if batch.label.has_pictures else None
        write_studio(batch.folder / RECHECK_TASKS, batch, entries, read)


def write_disputes(reviewed: ReviewedBatch, typed: dict[str, tuple[str, str]]) -> None:
    """For a lead, who may see every answer."""
    batch, rows = reviewed.batch, []
    names, shown = [*map(batch.column, naming(batch))], guarded if batch.has_fields else str
    for row, each in reviewed.standings.items():
        if each.awaits == "lead" and each.second:
            both = [
                cell for by in (each.first, each.second) for cell in (shown(by.shown), by.reviewer)
            ]
            label, reviewer = typed.get(name := item(batch.label.id, row), ("", ""))
            rows.append([*(column[row] for column in names), *both, label, reviewer, name])
    if rows:
        header = [*naming(batch), *DISPUTED, "label", "reviewer", "item"]
        write_sheet(batch.folder / DISPUTES, batch, header, rows)
    else:
        (batch.folder / DISPUTES).unlink(missing_ok=True)
