"""The dump step: raw logits from a frozen model and its images, or from saved predictions."""

from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from demur.errors import InputError
from demur.files import digest, file_digest, write_json
from demur.inputs.dataset import Signature, write_dataset
from demur.inputs.quality import MEASURES
from demur.inputs.receipts import manifest_rows, read_manifest
from demur.models.checks import check_shards, refuse_sigmoid, refuse_unreadable, trained_rows
from demur.models.engines import EngineConfig
from demur.models.loading import load_model
from demur.models.shards import Shards
from demur.steps.config import InputsConfig
from demur.steps.provenance import Provenance
from demur.steps.saved import dump_predictions


def _data_hash(manifest: Path, rows: Any) -> str:
    return digest([file_digest(manifest), rows["_digest"].to_pylist()])[:16]


def _from_images(config: InputsConfig, engine: EngineConfig, out: Path, work: Path) -> Provenance:
    receipts = Path(config.receipts)
    manifest = read_manifest(receipts, config.columns)
    model = load_model(config.model, engine.device)
    rows = manifest_rows(manifest, model.network.classes, config.labels)
    trained = trained_rows(rows["receipt_id"], model)
    names, shards = rows["image"].to_pylist(), Shards(work, model, receipts, engine)
    if not any(name in shards.store for name in names):
        manifest.refuse(
            0,
            f"neither the image {names[0]!r} nor any other is in {receipts} or its zip. "
            "Give paths relative to the receipts folder.",
        )
    shards.run(names, [None])
    found = check_shards(shards.results(names), names, config.model)
    skipped = {name: error for name, error in zip(names, found.errors, strict=True) if error}
    if not config.skip_unreadable or len(skipped) == len(names):
        refuse_unreadable(receipts, skipped)
    if len(model.network.classes) == 2:
        refuse_sigmoid(shards.results(names), config.model)
    rows = rows.append_column("_digest", pa.array(found.digests)).append_column("_trained", trained)
    quality = np.concatenate([shard.quality for shard in shards.results(names)])
    for name, column in zip(MEASURES, quality.T, strict=True):
        rows = rows.append_column(name, pa.array(column))
    network, has_sources = model.network, "source" in manifest.columns
    write_dataset(
        out,
        (shard.logits[np.array(shard.errors) == ""] for shard in shards.results(names)),
        np.float32,
        rows.filter([not error for error in found.errors]),
        Signature(network.classes, model.revision, network.preprocessing, True, has_sources),
    )
    shards.discard()
    notes = [f"{len(skipped):,} unreadable images were skipped."] if skipped else []
    if not model.trained_on:
        notes.append(
            "The model folder does not list the receipts that it was trained on (trained_on). "
            "If any of these receipts are among them, every figure is too good."
        )
    elif not pc.any(trained).as_py():
        notes.append(
            f"None of the model's {len(model.trained_on):,} training receipts, such as "
            f"{min(model.trained_on)!r:.60}, is among these."
        )
    name, data_hash = Path(config.model).resolve().name, _data_hash(manifest.path, rows)
    return Provenance(name, model.revision, data_hash, True, skipped, notes)


def dump(
    config: InputsConfig, engine: EngineConfig, out: Path, provenance_out: Path, work: Path
) -> None:
    """`work` keeps finished shards until the whole dump is written."""
    receipts = Path(config.receipts)
    if not receipts.exists():
        raise InputError(f"{receipts} does not exist. Check the path.")
    if receipts.is_file() and Path(config.model) != receipts:
        raise InputError(
            f"receipts is the file {receipts}, but model is {config.model}. Saved predictions "
            "stand in for both, so set both to that file; otherwise give two folders."
        )
    if receipts.is_file():
        provenance = dump_predictions(config, out)
    else:
        provenance = _from_images(config, engine, out, work)
    write_json(provenance_out, provenance)
