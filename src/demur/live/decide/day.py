"""A day's receipts, decided from images or saved predictions, and written as a batch folder."""

import shutil
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from demur.errors import InputError
from demur.files import copy_picture, csv_lines, digest, file_digest, locked, write_json, writing
from demur.inputs.image_store import ImageStore
from demur.inputs.images import Unreadable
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
from demur.live.decide.queue import (
    Capacity,
    Plan,
    doubts,
    plan_day,
    queue_order,
)
from demur.live.decide.sheets import entries_of, write_queue, write_studio
from demur.models.config import EngineConfig
from demur.models.deciding import decide_inferred
from demur.models.inference import content_digest
from demur.models.loading import load_model, require_revision
from demur.models.reuse import open_inference
from demur.policy.hold import Reason
from demur.serving.bundle import Bundle
from demur.serving.decisions import (
    COLUMNS,
    Decisions,
    decision_columns,
    fields_behind,
    in_fair_sample,
    scores_behind,
    screened_behind,
)
from demur.serving.reading import DECLARED, FIELDS, STATED, Columns, is_score
from demur.statistics.arrays import Array
from demur.statistics.categories import Categories
from demur.statistics.splitting import lottery

UNFINISHED, LOCK = ".unfinished", ".lock"


@dataclass(frozen=True)
class Day:
    """`fingerprint` is of the input. `measured` holds columns that the table does not have.

    `hashes` has one for each picture in the `store`.
    """

    table: Table
    decisions: Decisions
    fingerprint: str
    measured: dict[str, Array]
    store: ImageStore | None = None
    hashes: list[str] | None = None

    @classmethod
    def of_predictions(cls, table: Table, decisions: Decisions, pictures: Path | None) -> "Day":
        fingerprint = file_digest(table.path)
        if pictures is None:
            return cls(table, decisions, fingerprint, {})
        store, hashes = _pictures(table, decisions, pictures)
        return cls(table, decisions, digest([fingerprint, hashes]), {}, store, hashes)


def _images(table: Table, decisions: Decisions) -> list[str]:
    """Fields may share one. A record that names no field is a reject, and repeats no other."""
    names = fields_behind(decisions)
    fields = None if names is None else Categories.of(names).codes
    if names and fields is not None:
        fields = np.where([*map(bool, names)], fields, len(names) + np.arange(len(names)))
    return list(image_names(table, blanks=True, fields=fields).to_pylist())


def _pictures(table: Table, decisions: Decisions, folder: Path) -> tuple[ImageStore, list[str]]:
    """The hash of a picture that the folder lacks is blank."""
    if not folder.is_dir():
        raise InputError(f"--images {folder} is not a folder. Give the day's receipts folder.")
    if "image" not in table.columns:
        raise InputError(f"{table.path} has no column 'image', by which --images finds pictures.")
    store, images = ImageStore(folder), _images(table, decisions)
    require_inside(table, [name or "." for name in images])
    hashes = dict.fromkeys(images, "")
    for name in hashes:
        with suppress(Unreadable):
            hashes[name] = content_digest(store.read(name))
    if images and not any(hashes.values()):
        raise InputError(
            f"{folder} has none of the pictures that {table.path} names, such as {images[0]!r}. "
            "Give the folder that those names start from."
        )
    return store, [hashes[name] for name in images]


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
    return Day(manifest, decisions, fingerprint, measured, inference.store, found.digests)


def _decision_rows(bundle: Bundle, day: Day, batch: str) -> Any:
    """Rows that came without a name or a receipt id get one that no other batch has."""
    columns, table = decision_columns(day.decisions), day.table
    if "image" in table.columns:
        columns["image"] = _images(table, day.decisions)
    columns["image"] = [name or item(batch, row) for row, name in enumerate(columns["image"])]
    given = zip(columns["receipt_id"], columns["image"], strict=True)
    columns["receipt_id"] = [receipt or image for receipt, image in given]
    kinds = [(name, pa.float64() if name == "confidence" else pa.string()) for name in columns]
    rows = pa.table(columns, pa.schema(kinds))
    source = pa.repeat("", len(rows))
    if len(rows) and "source" in table.columns and (sources := spelt_sources(bundle, table)):
        source = pa.array(sources.names, pa.string()).take(sources.codes)
    sample = in_fair_sample(day.decisions, bundle.policy.spot_checks)
    rows = rows.append_column("source", source).append_column("sample", pa.array(sample))
    if day.hashes is None:
        return rows
    return rows.append_column("picture_hash", pa.array(day.hashes, pa.string()))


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
    table, logits = day.table, scores_behind(day.decisions)
    own = [n for n in table.columns if n not in (*FIELDS, *DECLARED) and not is_score(n)]
    fields = {name: rows[name] for name in ("image", "receipt_id", "source")}
    fields |= {name: table.text(name) for name in own if not name.startswith("label_")}
    if bundle.contract.stated:
        # A reject keeps the answer that it came with, which may be a class that is new.
        given = pc.coalesce(rows["predicted"], fields.get("predicted", "")).cast(pa.string())
        fields = {name: fields[name] for name in fields if name not in STATED}
        fields |= {name: rows[name] for name in ["field"] * bundle.contract.has_fields}
        fields["predicted"] = given
    return RecordTable(bundle.contract, logits, fields, day.measured, day.decisions.rejected)


def _copied(store: ImageStore, batch: DecidedBatch, image: str) -> bytes:
    """For reviewers to open, and so that collecting needs nothing but this batch."""
    copy_picture(content := store.read(image), batch.picture(image))
    return content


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
    lines = csv_lines(chain([decided], zip(*decided.values(), strict=True)))
    with (
        writing(path := out / "decisions.csv"),
        path.open("w", encoding="utf-8", newline="") as file,
    ):
        file.writelines(lines)
    _records(bundle, day, rows).write(out / "records.parquet")
    write_queue(out / "queue.csv", batch, entries := entries_of(batch, order), {})
    # The tasks read each of the queue's pictures once, and so copy them all.
    read = partial(_copied, day.store, batch) if day.store else None
    write_studio(out / "label-studio", batch, entries, read)
    write_json(out / "batch.json", batch.label)
    (out / UNFINISHED).unlink()


def _is_same(there: DecidedBatch, batch: DecidedBatch) -> bool:
    """An id is a hash of the bundle in the format of its day, so an older one is no guide."""
    if there.label.format_version == batch.label.format_version:
        return there.label.id == batch.label.id
    decided = [each.rows.select(COLUMNS) for each in (there, batch)]
    return bool(there.bundle == batch.bundle and decided[0].equals(decided[1]))


def write_batch(
    out: Path, bundle: Bundle, origin: Origin, day: Day, capacity: Capacity | None = None
) -> tuple[DecidedBatch, bool]:
    """The batch, and whether it is new. One that is there already may hold answers, and stays."""
    # Days without receipts have nothing but their folders to tell them apart.
    fingerprint = day.fingerprint if len(day.decisions) else out.resolve().name
    name, pictured = digest([fingerprint, repr(bundle)])[:10], day.store is not None
    label = Label(name, has_pictures=pictured, decided_at=now(), capacity=capacity, **vars(origin))
    batch = DecidedBatch(out, label, bundle, _decision_rows(bundle, day, name))
    batch = replace(batch, rows=with_plan(batch.rows, _plan(batch, day.decisions)))
    with locked(out / LOCK):
        require_room(out)
        if not (out / "batch.json").exists():
            _write_files(batch, day)
            return batch, True
        if not _is_same(there := DecidedBatch.load(out), batch):
            raise InputError(f"{out} holds another batch, perhaps with answers. Give a new folder.")
        if there.label.capacity != capacity:
            raise InputError(
                f"{out} holds this day for another --capacity or --overflow, and people may be at "
                "work on its queue. If nobody is, delete the folder and decide again."
            )
        keep_out_of_git(out)
        return there, False
