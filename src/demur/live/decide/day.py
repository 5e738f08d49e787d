"""A day's receipts, decided: from a folder of images, or from saved predictions."""

from dataclasses import dataclass
from pathlib import Path

from demur.errors import InputError
from demur.files import digest, file_digest
from demur.inputs.image_store import ImageStore
from demur.inputs.quality import MEASURES
from demur.inputs.receipts import read_manifest, require_inside
from demur.inputs.rows import image_names
from demur.inputs.table import Table
from demur.models.config import EngineConfig
from demur.models.deciding import decide_inferred
from demur.models.loading import load_model, require_revision
from demur.models.reuse import open_inference
from demur.serving.bundle import Bundle
from demur.serving.decisions import Decisions
from demur.serving.reading import Columns
from demur.statistics.arrays import Array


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
    fingerprint = digest([file_digest(manifest.path), found.digests])
    measured = dict(zip(MEASURES, found.quality.T, strict=True))
    return Day(manifest, decisions, fingerprint, measured, inference.store)
