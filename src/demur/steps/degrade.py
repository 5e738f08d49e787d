"""The degrade step: the frozen model's logits on worse copies of the scored images.

It does not depend on the bundle, so a new budget does not run the model again.
"""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from demur.files import write_json
from demur.inputs.dataset import Dataset, categories, write_logits
from demur.inputs.quality import MEASURES
from demur.models.checks import check_shards, refuse_unreadable
from demur.models.degrading import Degradation
from demur.models.engines import EngineConfig
from demur.models.loading import load_model
from demur.models.shards import Shards
from demur.statistics.splitting import lottery
from demur.steps.config import InputsConfig, StressConfig


@dataclass(frozen=True)
class Degraded:
    """Condition i has its logits in i.npy and its measures in i.quality.npy.

    Both are for the `rows` of the scored split.
    """

    conditions: list[str]
    rows: list[int]
    skipped: str


def degrade(
    data: Dataset,
    inputs: InputsConfig,
    engine: EngineConfig,
    config: StressConfig,
    out: Path,
    work: Path,
) -> None:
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
    shards = Shards(work, load_model(inputs.model, engine.device), receipts, engine)
    shards.run(names, degradations)
    for index, each in enumerate(degradations):
        errors = check_shards(shards.results(names, each), names, each.name).errors
        refuse_unreadable(receipts, {n: e for n, e in zip(names, errors, strict=True) if e})
        blocks = (shard.logits for shard in shards.results(names, each))
        write_logits(out / f"{index}.npy", blocks, (len(rows), data.logits.shape[1]), np.float32)
        quality = (shard.quality for shard in shards.results(names, each))
        write_logits(out / f"{index}.quality.npy", quality, (len(rows), len(MEASURES)), np.float32)
    conditions = [each.name for each in degradations]
    write_json(out / "conditions.json", Degraded(conditions, rows.tolist(), ""))
    shards.discard()
