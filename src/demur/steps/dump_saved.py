"""The dump step on saved predictions, which stand in for a model and its images."""

import hashlib
from pathlib import Path

import numpy as np

from demur.errors import listing
from demur.evaluation.outputs.provenance import Provenance
from demur.files import file_digest
from demur.inputs.dataset import write_dataset
from demur.inputs.predictions import read_predictions
from demur.statistics.blocks import spans
from demur.steps.config import InputsConfig


def dump_predictions(config: InputsConfig, out: Path) -> Provenance:
    path = Path(config.receipts)
    data = read_predictions(path, config.columns, config.labels, config.probability_floor)
    logits, notes, hashed = data.logits, data.notes, hashlib.sha256()
    write_dataset(
        out, (logits[s] for s in spans(logits, 1)), logits.dtype, data.rows, data.signature
    )
    for span in spans(logits, 1):
        hashed.update(np.ascontiguousarray(logits[span]).data)
    if not data.signature.has_receipt_ids:
        notes.append(
            "There is no receipt_id, so each row counts as a receipt of its own. If several rows "
            "show one receipt, add the column: the guarantees assume that receipts are independent."
        )
    if floor := data.signature.probability_floor:
        notes.append(
            f"Probabilities were raised to at least {floor:g}. The temperature depends on that."
        )
    counts = np.bincount(data.labels, minlength=logits.shape[1])
    if unused := [name for name, n in zip(data.signature.classes, counts, strict=True) if not n]:
        notes.append(
            f"No row is labelled {listing(unused)}. Every logit_ or prob_ column counts as a "
            "class, so rename any that is not one."
        )
    model_hash = data.signature.model_revision or hashed.hexdigest()[:16]
    return Provenance(
        path.stem, model_hash, file_digest(path)[:16], False, {}, notes, data.warnings
    )
