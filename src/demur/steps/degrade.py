"""The degrade step: the frozen model's logits on worse copies of the scored images.

It does not depend on the bundle, so a new budget does not run the model again.
"""

from pathlib import Path

import numpy as np

from demur.evaluation.outputs import Degraded
from demur.files import write_json
from demur.inputs.dataset import Dataset, categories, write_logits
from demur.models.checks import refuse_non_finite, refuse_unreadable
from demur.models.config import EngineConfig
from demur.models.degrading import Degradation
from demur.models.loading import load_model
from demur.models.reuse import open_inference
from demur.statistics.blocks import spans
from demur.statistics.splitting import lottery
from demur.steps.config import InputsConfig, StressConfig


def degrade(
    data: Dataset,
    inputs: InputsConfig,
    engine: EngineConfig,
    config: StressConfig,
    out: Path,
    work: Path,
) -> None:
    """`work` is the folder of the inference cache."""
    degradations = [
        *(Degradation("blur", strength) for strength in config.blur),
        *(Degradation("dark", strength) for strength in config.dark),
        *(Degradation("jpeg", strength) for strength in config.jpeg),
    ]
    receipts = Path(inputs.receipts)
    if receipts.is_file() or not degradations:
        why = "saved predictions come without a model and images to degrade"
        why = why if receipts.is_file() else "the stress config lists no strengths"
        write_json(out / "conditions.json", Degraded([], [], why))
        return
    ids = categories(data.rows["receipt_id"])
    chosen = np.argsort(lottery(ids.names, "stress"))[: config.max_receipts]
    rows = np.flatnonzero(np.isin(ids.codes, chosen))
    names = data.rows["image"].take(rows).to_pylist()
    with open_inference(load_model(inputs.model, engine.device), receipts, engine, work) as model:
        for index, each in enumerate(degradations):
            found = model.run(names, each)
            refuse_non_finite(found, names, each.name)
            errors = zip(names, found.errors, strict=True)
            refuse_unreadable(receipts, {name: error for name, error in errors if error})
            for name, values in ((f"{index}", found.logits), (f"{index}.quality", found.quality)):
                blocks = (values[span] for span in spans(values, 1))
                write_logits(out / f"{name}.npy", blocks, values.shape, np.float32)
    conditions = [each.name for each in degradations]
    write_json(out / "conditions.json", Degraded(conditions, rows.tolist(), ""))
