"""The dump step: raw logits from a frozen model and its images, or from saved predictions."""

import hashlib
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from demur.errors import InputError, listing
from demur.evaluation.outputs import Provenance
from demur.files import file_digest, write_json
from demur.inputs.dataset import Dataset, write_dataset
from demur.inputs.predictions import read_predictions
from demur.models.config import EngineConfig
from demur.policy.wrong import in_classes
from demur.statistics.blocks import spans
from demur.steps.config import InputsConfig


def _notes(data: Dataset) -> Iterator[str]:
    signature = data.signature
    if not signature.has_receipt_ids:
        yield (
            f"There is no receipt_id, so each {'picture' if signature.has_fields else 'row'} "
            "counts as a receipt of its own. If several rows show one receipt, add the column: "
            "the guarantees assume that receipts are independent."
        )
    if floor := signature.probability_floor:
        yield f"Probabilities were raised to at least {floor:g}. The temperature depends on that."
    width = len(signature.classes)
    counts = np.bincount(data.labels[in_classes(data.labels, width)], minlength=width)
    unused = [name for name, n in zip(signature.classes, counts, strict=True) if not n]
    if unused and not signature.stated:
        yield (
            f"No row is labelled {listing(unused)}. Every logit_ or prob_ column counts as a "
            "class, so rename any that is not one."
        )


def dump_predictions(config: InputsConfig, out: Path) -> Provenance:
    path = Path(config.receipts)
    data = read_predictions(path, config)
    scores, hashed = data.scores, hashlib.sha256()
    write_dataset(
        out, (scores[s] for s in spans(scores, 1)), scores.dtype, data.rows, data.signature
    )
    for span in spans(scores, 1):
        hashed.update(np.ascontiguousarray(scores[span]).data)
    model_hash = data.signature.model_revision or hashed.hexdigest()[:16]
    notes = [*data.notes, *_notes(data)]
    return Provenance(
        path.stem, model_hash, file_digest(path)[:16], False, {}, notes, data.warnings
    )


def dump(
    config: InputsConfig, engine: EngineConfig, out: Path, provenance_out: Path, work: Path
) -> None:
    """`work` is the folder of the inference cache."""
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
        from demur.steps.dump_images import dump_images  # saved predictions need none of this

        provenance = dump_images(config, engine, out, work)
    write_json(provenance_out, provenance)
