"""What reviewers get: a sheet to fill in, and the same rows as tasks for Label Studio."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from demur.files import csv_lines, write_text
from demur.inputs.spreadsheet import guarded
from demur.live.decide.batch_folder import DecidedBatch, item
from demur.live.decide.label_studio import write_field_tasks, write_tasks
from demur.live.decide.queue import RECHECK, SAMPLE, Entry, Place
from demur.statistics.arrays import Ints

SHOWN = ("image", "receipt_id", "source", "reason", "predicted", "confidence")
CONFIRM = "confirm"


def write_sheet(
    path: Path, batch: DecidedBatch, header: Iterable[str], rows: Iterable[Iterable[object]]
) -> None:
    # Excel takes a file for UTF-8 only by its byte-order mark, and other readers trip over one.
    text = "".join(csv_lines(chain([header], rows)))
    plain = all(map(str.isascii, [text, *batch.bundle.contract.classes]))
    write_text(path, text if plain else f"\N{BYTE ORDER MARK}{text}")


def entries_of(batch: DecidedBatch, rows: Ints, *, recheck: bool = False) -> list[Entry]:
    entries = []
    for number, row in zip(rows.tolist(), batch.rows.take(rows).to_pylist(), strict=True):
        shown = [row.get(name) for name in (*SHOWN, "field")]
        if row["sample"] and row["decision"] != "reject":
            shown[3:6] = [RECHECK if recheck else SAMPLE, None, None]
        elif row["place"] == Place.SPARE:
            shown[3] = Place.SPARE
        entries.append(Entry(item(batch.label.id, number, recheck=recheck), *shown))
    return entries


def write_queue(
    path: Path, batch: DecidedBatch, entries: Sequence[Entry], typed: Mapping[str, Sequence[str]]
) -> None:
    """`typed` has the label and the reviewer that are filled in already, by item."""
    more = ["reviewer"] * any(reviewer for _, reviewer in typed.values())
    shown = [*SHOWN[:4], *["field"] * batch.has_fields, *SHOWN[4:]]
    confirm = [CONFIRM] * (batch.has_fields and any(each.predicted is not None for each in entries))

    def cells(entry: Entry) -> list[Any]:
        if batch.has_fields and entry.predicted is not None:
            entry = replace(entry, predicted=guarded(entry.predicted))
        label, reviewer = typed.get(entry.item, ("", ""))
        answer = [*[""] * len(confirm), label, entry.item, *[reviewer] * len(more)]
        return [*(getattr(entry, name) for name in shown), *answer]

    write_sheet(path, batch, [*shown, *confirm, "label", "item", *more], map(cells, entries))


def _with_other_photos(batch: DecidedBatch, rechecks: Sequence[Entry]) -> list[Entry]:
    """The second reviewer sees all that the first one saw."""
    asked, receipts = {each.item for each in rechecks}, {each.receipt_id for each in rechecks}
    rows = np.flatnonzero([receipt in receipts for receipt in batch.column("receipt_id")])
    whole = entries_of(batch, rows, recheck=True)
    return [each if each.item in asked else replace(each, item="") for each in whole]


def write_studio(
    folder: Path, batch: DecidedBatch, entries: Sequence[Entry], read: Callable[[str], bytes] | None
) -> None:
    bundle = batch.bundle
    if batch.has_fields:
        write_field_tasks(folder, entries, read)
        return
    mixed = bundle.baseline.mixed_labels if bundle.baseline else None
    by_receipt = bundle.policy.unit == "receipt" if mixed is None else not mixed
    if by_receipt and any(entry.reason == RECHECK for entry in entries):
        entries = _with_other_photos(batch, entries)
    write_tasks(
        folder, entries, bundle.contract.classes, read, by_receipt, bool(bundle.contract.stated)
    )
