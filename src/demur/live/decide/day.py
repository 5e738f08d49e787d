"""A day's receipts, decided from images or saved predictions, and written as a batch folder."""

import shutil
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from demur.errors import InputError
from demur.files import copy_picture, csv_lines, digest, file_digest, locked, write_json, writing
from demur.inputs.image_store import ImageStore
from demur.inputs.quality import MEASURES
from demur.inputs.receipts import read_manifest, require_inside
from demur.inputs.record_table import RecordTable
from demur.inputs.records import spelt_sources
from demur.inputs.rows import image_names
from demur.inputs.table import Table
from demur.live.decide.batch_folder import (
    DecidedBatch,
    Label,
    Origin,
    item,
    keep_out_of_git,
    now,
    with_plan,
)
from demur.live.decide.label_studio import write_tasks
from demur.live.decide.queue import (
    SAMPLE,
    Capacity,
    Entry,
    Place,
    Plan,
    doubts,
    plan_day,
    queue_order,
)
from demur.models.config import EngineConfig
from demur.models.deciding import decide_inferred
from demur.models.loading import load_model, require_revision
from demur.models.reuse import open_inference
from demur.policy.hold import Reason
from demur.serving.bundle import Bundle
from demur.serving.decisions import (
    Decisions,
    decision_columns,
    in_fair_sample,
    logits_behind,
    screened_behind,
)
from demur.serving.reading import DECLARED, FIELDS, Columns, is_score
from demur.statistics.arrays import Array, Ints
from demur.statistics.splitting import lottery

UNFINISHED, LOCK = ".unfinished", ".lock"
QUEUE_COLUMNS = ("image", "receipt_id", "source", "reason", "predicted", "confidence")


@dataclass(frozen=True)
class Day:
    """`fingerprint` is of the input. `measured` holds columns that the table does not have."""

    table: Table
    decisions: Decisions
    fingerprint: str
    measured: dict[str, Array]
    store: ImageStore | None = None

    @classmethod
    def of_predictions(cls, table: Table, decisions: Decisions) -> "Day":
        if not len(table):
            table.refuse_faults()
        return cls(table, decisions, file_digest(table.path), {})


def decide_folder(
    bundle: Bundle,
    model_folder: Path,
    receipts: Path,
    names: Columns,
    engine: EngineConfig,
    cache: Path,
) -> Day:
    """An image that cannot be read is a reject."""
    manifest = read_manifest(receipts, names, ["image"], bundle.contract.reading)
    images = image_names(manifest).to_pylist()
    require_inside(manifest, images)
    if bundle.contract.model_revision is None:
        raise InputError(
            "This policy was made from saved predictions that name no model revision, so nothing "
            "shows that a model folder is its model. Give the day's saved predictions instead."
        )
    require_revision(model_folder, bundle.contract.model_revision)
    model = load_model(model_folder, engine.device)
    with open_inference(model, receipts, engine, cache) as inference:
        found = inference.run(images)
    ids, sources = (
        manifest.text(name).to_pylist() if name in manifest.columns else None
        for name in ("receipt_id", "source")
    )
    decisions = decide_inferred(bundle, model, found, images, ids, sources)
    fingerprint = digest([manifest.digest, found.digests])
    measured = dict(zip(MEASURES, found.quality.T, strict=True))
    return Day(manifest, decisions, fingerprint, measured, inference.store)


def _decision_rows(bundle: Bundle, day: Day, batch: str) -> Any:
    """Rows that came without a name or a receipt id get one that no other batch has."""
    columns, table = decision_columns(day.decisions), day.table
    if "image" in table.columns:
        columns["image"] = image_names(table, blanks=True).to_pylist()
    columns["image"] = [name or item(batch, row) for row, name in enumerate(columns["image"])]
    given = zip(columns["receipt_id"], columns["image"], strict=True)
    columns["receipt_id"] = [receipt or image for receipt, image in given]
    kinds = [(name, pa.float64() if name == "confidence" else pa.string()) for name in columns]
    rows = pa.table(columns, pa.schema(kinds))
    source = pa.repeat("", len(rows))
    if "source" in table.columns and (sources := spelt_sources(bundle, table)):
        source = pa.array(sources.names, pa.string()).take(sources.codes)
    sample = in_fair_sample(day.decisions, bundle.policy.spot_checks)
    return rows.append_column("source", source).append_column("sample", pa.array(sample))


def _plan(batch: DecidedBatch, decisions: Decisions) -> Plan:
    sample, capacity = batch.column("sample"), batch.label.capacity
    if capacity is None:
        return Plan.unlimited(decisions.accepted, sample)
    beside_reject = [Reason.OTHER_IMAGE_REJECTED in each for each in batch.column("reason")]
    held = decisions.rejected | screened_behind(decisions).held | np.array(beside_reject, np.bool_)
    doubt = doubts(batch.bundle, decisions)
    tie_break = lottery(map(str, np.unique(batch.unit)), f"cut-off {batch.label.id}")
    return plan_day(capacity, batch.unit, doubt, decisions.accepted, held, sample, tie_break)


def _records(bundle: Bundle, day: Day, rows: Any) -> RecordTable:
    table, logits = day.table, logits_behind(day.decisions)
    own = [n for n in table.columns if n not in (*FIELDS, *DECLARED) and not is_score(n)]
    fields = {name: rows[name] for name in ("image", "receipt_id", "source")}
    fields |= {name: table.text(name) for name in own if not name.startswith("label_")}
    return RecordTable(bundle.contract, logits, fields, day.measured, day.decisions.rejected)


def _entries(rows: Any, order: Ints, batch: str) -> list[Entry]:
    entries = []
    for number, row in zip(order.tolist(), rows.take(order).to_pylist(), strict=True):
        shown = [row[name] for name in QUEUE_COLUMNS]
        if row["sample"] and row["decision"] != "reject":
            shown[3:] = [SAMPLE, None, None]
        elif row["place"] == Place.SPARE:
            shown[3] = Place.SPARE
        entries.append(Entry(item(batch, number), *shown))
    return entries


def _write_csv(path: Path, header: Iterable[str], rows: Iterable[Any], encoding: str) -> None:
    with writing(path), path.open("w", encoding=encoding, newline="") as file:
        file.writelines(csv_lines(chain([header], rows)))


def _copied(store: ImageStore, batch: DecidedBatch, image: str) -> bytes:
    """For reviewers to open, and so that collecting needs nothing but this batch."""
    copy_picture(content := store.read(image), batch.picture(image))
    return content


def _write_queue(batch: DecidedBatch, day: Day, entries: list[Entry]) -> None:
    folder, bundle = batch.folder, batch.bundle
    rows = ([*(getattr(e, name) for name in QUEUE_COLUMNS), "", e.item] for e in entries)
    # Excel takes a file for UTF-8 only by its byte-order mark, and other readers trip over one.
    texts = [*bundle.contract.classes, *(e.image + e.receipt_id + e.source for e in entries)]
    encoding = "utf-8" if all(map(str.isascii, texts)) else "utf-8-sig"
    _write_csv(folder / "queue.csv", [*QUEUE_COLUMNS, "label", "item"], rows, encoding)
    mixed = bundle.baseline.mixed_labels if bundle.baseline else None
    by_receipt = bundle.policy.unit == "receipt" if mixed is None else not mixed
    # The tasks read each of the queue's pictures once, and so copy them all.
    read = partial(_copied, day.store, batch) if day.store else None
    write_tasks(folder / "label-studio", entries, bundle.contract.classes, read, by_receipt)


def require_room(out: Path) -> None:
    """A folder that a killed run left unfinished can be used again."""
    names = {path.name for path in out.glob("*")} - {LOCK}
    if out.is_file() or (names and names.isdisjoint(["batch.json", UNFINISHED])):
        raise InputError(f"--out {out} already holds other files. Give a new or empty folder.")


def _write_files(batch: DecidedBatch, day: Day) -> None:
    """batch.json comes last, and marks the batch as whole."""
    out, bundle, rows, name = batch.folder, batch.bundle, batch.rows, batch.label.id
    doubt = doubts(bundle, day.decisions)
    order = queue_order(bundle, doubt, batch.receipt, batch.column("place"), name)
    (out / UNFINISHED).touch()
    keep_out_of_git(out)
    for stale in ("images", "label-studio"):
        shutil.rmtree(out / stale, ignore_errors=True)
    bundle.save(out / "bundle.json")
    with writing(out / "decisions.parquet"):
        pq.write_table(rows, out / "decisions.parquet")
    decided = rows.drop_columns(["place", "let_through"]).to_pydict()
    _write_csv(out / "decisions.csv", decided, zip(*decided.values(), strict=True), "utf-8")
    _records(bundle, day, rows).write(out / "records.parquet")
    _write_queue(batch, day, _entries(rows, order, name))
    write_json(out / "batch.json", batch.label)
    (out / UNFINISHED).unlink()


def write_batch(
    out: Path, bundle: Bundle, origin: Origin, day: Day, capacity: Capacity | None = None
) -> tuple[DecidedBatch, bool]:
    """The batch, and whether it is new. One that is there already may hold answers, and stays."""
    name, pictured = digest([day.fingerprint, repr(bundle)])[:10], day.store is not None
    label = Label(name, has_pictures=pictured, decided_at=now(), capacity=capacity, **vars(origin))
    batch = DecidedBatch(out, label, bundle, _decision_rows(bundle, day, name))
    batch = replace(batch, rows=with_plan(batch.rows, _plan(batch, day.decisions)))
    with locked(out / LOCK):
        require_room(out)
        if not (out / "batch.json").exists():
            _write_files(batch, day)
            return batch, True
        if (there := DecidedBatch.load(out)).label.id != label.id:
            raise InputError(f"{out} holds another batch, perhaps with answers. Give a new folder.")
        keep_out_of_git(out)
        return there, False
