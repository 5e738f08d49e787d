"""A finished run, as `compare`, `rank` and `promote` see it."""

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from demur.errors import InputError
from demur.evaluation.effects import class_figures
from demur.evaluation.figures import PolicyFigures, policy_figures
from demur.evaluation.gate import Objection, objections
from demur.files import read_json
from demur.inputs.dataset import codes
from demur.inputs.table import flags
from demur.serving.bundle import Bundle
from demur.statistics.outcomes import Outcomes
from demur.statistics.units import Grouping

NEEDED, OPTIONAL = ("bundle.json", "predictions.parquet"), ("stress.json",)


class Incomparable(InputError):
    """Runs cannot be set side by side, though nothing is wrong with the request."""


@dataclass(frozen=True)
class _Condition:
    name: str
    policy: PolicyFigures


@dataclass(frozen=True)
class _Stress:
    """As much of stress.json as is compared. Its first condition is the clean images."""

    conditions: list[_Condition]


def outcomes_of(rows: Any, grouping: Grouping) -> Outcomes:
    wrong = flags(pc.not_equal(rows["label"], rows["predicted"]))
    return Outcomes(wrong, flags(rows["accepted"]), grouping)


@dataclass(frozen=True)
class Contender:
    """`degraded` has the figures on each kind of degraded images that the run tried."""

    name: str
    bundle: Bundle
    predictions: Any
    degraded: dict[str, PolicyFigures] = field(default_factory=dict)

    @classmethod
    def load(cls, folder: Path, name: str) -> "Contender":
        try:
            with pq.ParquetFile(folder / "predictions.parquet") as file:
                predictions = file.read()
        except (OSError, pa.ArrowException):
            raise InputError(
                f"{folder} has no readable predictions.parquet. Give the results folder of a "
                "finished run, an audit's folder, or an MLflow run id."
            ) from None
        stress = folder / "stress.json"
        conditions = read_json(stress, _Stress).conditions[1:] if stress.is_file() else []
        degraded = {each.name: each.policy for each in conditions}
        return cls(name, Bundle.load(folder / "bundle.json"), predictions, degraded)

    def rows(self, split: str) -> Any:
        return self.predictions.filter(pc.equal(self.predictions["split"], split))

    @cached_property
    def objections(self) -> list[Objection]:
        """From all of its own test receipts, as in its report."""
        bundle, rows = self.bundle, self.rows("test")
        if not len(rows):
            return []
        outcomes = outcomes_of(rows, Grouping(codes(rows["receipt_id"]), codes(rows["group"])))
        predicted = np.asarray(
            pc.index_in(rows["predicted"], pa.array(bundle.contract.classes)), np.intp
        )
        classes = class_figures(bundle.policy, bundle.contract.classes, predicted, outcomes)
        return objections(bundle, policy_figures(outcomes, bundle.policy.unit), classes)

    @property
    def sound(self) -> bool:
        return self.bundle.policy.budget_met and not self.objections
