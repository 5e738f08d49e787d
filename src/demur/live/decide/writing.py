"""Write a decided day as a batch folder, with its review queue."""

import json
import os
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from demur.errors import InputError
from demur.files import digest, write_json
from demur.inputs.dataset import codes
from demur.inputs.image_store import ImageStore
from demur.inputs.records import spelt_sources
from demur.inputs.rows import image_names
from demur.live.decide.batch_folder import DecidedBatch, Label, item
from demur.live.decide.day import Day
from demur.live.decide.label_studio import write_tasks
from demur.live.decide.queue import SAMPLE, Entry, queue_order
from demur.serving.bundle import Bundle
from demur.serving.decisions import COLUMNS, decision_columns, in_fair_sample, logits_behind
from demur.serving.names import is_score
from demur.serving.reading import DECLARED, FIELDS
from demur.spreadsheets import exact_lines, spreadsheet_column
from demur.statistics.arrays import Bools, Ints
from demur.statistics.blocks import spans
from demur.statistics.staffing import work_like

UNFINISHED = ".unfinished"
QUEUE_COLUMNS = ("image", "receipt_id", "source", "reason", "predicted", "confidence")


@dataclass(frozen=True)
class Load:
    """The queue in the policy's unit. `sampled` units would be accepted but for the sample."""

    receipts: int
    images: int
    reviews: int
    rejects: int
    sampled: int
    sample_receipts: int
    staff_for: int | None

    @property
    def total(self) -> int:
        return self.reviews + self.rejects + self.sampled


def load_of(batch: DecidedBatch) -> Load:
    bundle, decision, sample = batch.bundle, batch.column("decision"), batch.column("sample")
    unit = batch.receipt if bundle.policy.unit == "receipt" else np.arange(len(decision))

    def count(rows: Bools, of: Ints = unit) -> int:
        return len(np.unique(of[rows]))

    receipts, rejects = int(batch.receipt.max()) + 1, count(decision == "reject")
    past = bundle.baseline
    return Load(
        receipts=receipts,
        images=len(decision),
        reviews=count(decision != "accept") - rejects,
        rejects=rejects,
        sampled=count(sample & (decision == "accept")),
        sample_receipts=count(sample, batch.receipt),
        staff_for=work_like(past.overall, receipts, bundle.policy.spot_checks.share)
        if past
        else None,
    )


def _decision_rows(bundle: Bundle, day: Day, batch: str) -> Any:
    """Rows that came without a name or a receipt id get one that no other batch has."""
    columns, table = decision_columns(day.decisions), day.table
    names = (
        image_names(table, blanks=True).to_pylist()
        if "image" in table.columns
        else columns["image"]
    )
    columns["image"] = [name or item(batch, row) for row, name in enumerate(names)]
    given = zip(columns["receipt_id"], columns["image"], strict=True)
    columns["receipt_id"] = [receipt or image for receipt, image in given]
    sources = spelt_sources(bundle, table) if "source" in table.columns else None
    rows = pa.table(
        {name: pa.array(columns[name], pa.string()) for name in COLUMNS if name != "confidence"}
    )
    rows = rows.add_column(3, "confidence", pa.array(columns["confidence"], pa.float64()))
    source = (
        pa.array(sources.names, pa.string()).take(sources.codes)
        if sources
        else pa.repeat("", len(rows))
    )
    sample = in_fair_sample(day.decisions, bundle.policy.spot_checks)
    return rows.append_column("source", source).append_column("sample", pa.array(sample))


def _write_records(path: Path, bundle: Bundle, day: Day, rows: Any) -> None:
    """As `demur decide` and `demur monitor` read them. A reject has no logits."""
    table, logits, rejected = day.table, logits_behind(day.decisions), day.decisions.rejected
    own = [n for n in table.columns if n not in (*FIELDS, *DECLARED) and not is_score(n)]
    columns = {name: rows[name] for name in ("image", "receipt_id", "source")}
    columns |= {name: table.text(name) for name in own if not name.startswith("label_")}
    preprocessing = bundle.contract.preprocessing and json.dumps(bundle.contract.preprocessing)
    declared = {"model_revision": bundle.contract.model_revision, "preprocessing": preprocessing}
    columns |= {name: pa.repeat(value, len(rows)) for name, value in declared.items() if value}
    fields, names = (
        pa.table(columns | day.measured),
        [f"logit_{name}" for name in bundle.contract.classes],
    )
    dtype = np.result_type(logits.dtype, np.float32)
    scores = pa.schema([(name, pa.from_numpy_dtype(dtype)) for name in names])
    with pq.ParquetWriter(path, pa.unify_schemas([fields.schema, scores])) as writer:
        for span in spans(logits, 1, 1 << 22):
            block = np.where(rejected[span], np.nan, logits[span].T).astype(dtype, order="C")
            arrays = [*fields[span].columns, *block]
            writer.write_table(pa.Table.from_arrays(arrays, schema=writer.schema))


def _entries(rows: Any, order: Ints, batch: str) -> list[Entry]:
    entries = []
    for number, row in zip(order.tolist(), rows.take(order).to_pylist(), strict=True):
        shown = [row[name] for name in QUEUE_COLUMNS]
        if row["sample"] and row["decision"] != "reject":
            shown[3:] = [SAMPLE, None, None]
        entries.append(Entry(item(batch, number), *shown))
    return entries


def _write_csv(path: Path, columns: Mapping[str, Sequence[object]], encoding: str) -> None:
    rows = zip(*map(spreadsheet_column, columns.values()), strict=True)
    with path.open("w", encoding=encoding, newline="") as file:
        file.writelines(exact_lines(chain([columns], rows)))


def _copied(store: ImageStore, folder: Path, image: str) -> bytes:
    """For reviewers to open, and so that collecting needs nothing but this batch."""
    content, path = store.read(image), os.path.join(folder, image)
    if not os.path.isdir(parent := os.path.dirname(path)):
        os.makedirs(parent)
    with open(path, "wb") as file:
        file.write(content)
    return content


def _write_queue(folder: Path, bundle: Bundle, day: Day, entries: list[Entry]) -> None:
    columns = {name: [getattr(entry, name) for entry in entries] for name in QUEUE_COLUMNS}
    columns |= {"label": [""] * len(entries), "item": [entry.item for entry in entries]}
    # Excel takes a file for UTF-8 only by its byte-order mark, and other readers trip over one.
    text = "".join(
        [*bundle.contract.classes, *(e.image + e.receipt_id + e.source for e in entries)]
    )
    encoding = "utf-8" if text.isascii() else "utf-8-sig"
    _write_csv(folder / "queue.csv", columns, encoding)
    mixed = bundle.baseline.mixed_labels if bundle.baseline else None
    by_receipt = bundle.policy.unit == "receipt" if mixed is None else not mixed
    # The tasks read each of the queue's pictures once, and so copy them all.
    read = partial(_copied, day.store, folder / "images") if day.store else None
    write_tasks(folder / "label-studio", entries, bundle.contract.classes, read, by_receipt)


def require_room(out: Path) -> None:
    """A folder that a killed run left unfinished can be used again."""
    taken = out.exists() and not (out / "batch.json").exists() and not (out / UNFINISHED).exists()
    if taken and (out.is_file() or any(out.iterdir())):
        raise InputError(f"--out {out} already holds other files. Give a new or empty folder.")


def write_batch(out: Path, bundle: Bundle, policy: str, day: Day) -> tuple[DecidedBatch, bool]:
    """The batch, and whether it is new. One that is there already may hold answers, and stays."""
    batch = digest([day.fingerprint, repr(bundle)])[:10]
    require_room(out)
    if (out / "batch.json").exists():
        if (there := DecidedBatch.load(out)).label.id != batch:
            raise InputError(f"{out} holds another batch, perhaps with answers. Give a new folder.")
        return there, False
    rows = _decision_rows(bundle, day, batch)
    sample = np.asarray(rows["sample"])
    order = queue_order(bundle, day.decisions, codes(rows["receipt_id"]), sample, batch)
    out.mkdir(parents=True, exist_ok=True)
    (out / UNFINISHED).touch()
    for stale in ("images", "label-studio"):
        shutil.rmtree(out / stale, ignore_errors=True)
    bundle.save(out / "bundle.json")
    pq.write_table(rows, out / "decisions.parquet")
    _write_csv(out / "decisions.csv", rows.to_pydict(), "utf-8")
    _write_records(out / "records.parquet", bundle, day, rows)
    _write_queue(out, bundle, day, _entries(rows, order, batch))
    write_json(out / "batch.json", label := Label(batch, policy, day.store is not None))
    (out / UNFINISHED).unlink()
    return DecidedBatch(out, label, bundle, rows), True
