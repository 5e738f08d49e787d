"""The one reader of a finished run's results."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from demur.errors import InputError
from demur.evaluation.effects import ClassFigures, against_commonest, class_figures
from demur.evaluation.figures import PolicyFigures, policy_figures
from demur.evaluation.outputs import (
    Audit,
    Calibrated,
    Plan,
    Provenance,
    SplitAudit,
    SplitSummary,
    Stress,
)
from demur.files import read_json
from demur.inputs.dataset import codes, read_rows
from demur.inputs.table import flags
from demur.policy.wrong import are_wrong, field_labels
from demur.serving.bundle import Bundle
from demur.statistics.arrays import Ints
from demur.statistics.outcomes import Outcomes
from demur.statistics.paired import Difference
from demur.statistics.units import Grouping

COMPARED_FILES = ("predictions.parquet", "bundle.json", "audit.json", "stress.json")


@dataclass(frozen=True)
class Measured:
    """What the policy did on the split that the run scored: test, or validation in a sweep."""

    split: str
    policy: PolicyFigures
    classes: list[ClassFigures]
    to_relabel: int = 0
    against_commonest: Difference | None = None


@dataclass(frozen=True)
class Findings:
    """Each file of `folder` is read when it is first asked for. People know the run as `name`."""

    folder: Path
    name: str = ""

    @classmethod
    def to_compare(cls, folder: Path, name: str) -> "Findings":
        """With the COMPARED_FILES read at once, so that the folder is not needed again."""
        found = cls(folder, name)
        _ = found.predictions, found.bundle, found.measured, found.stress
        return found

    @cached_property
    def provenance(self) -> Provenance:
        return read_json(self.folder / "provenance.json", Provenance)

    @cached_property
    def split(self) -> SplitSummary:
        return read_json(self.folder / "splits/summary.json", SplitSummary)

    @cached_property
    def calibrated(self) -> Calibrated:
        return read_json(self.folder / "calibration.json", Calibrated)

    @cached_property
    def bundle(self) -> Bundle:
        return Bundle.load(self.folder / "bundle.json")

    @cached_property
    def plan(self) -> Plan:
        return read_json(self.folder / "plan.json", Plan)

    @cached_property
    def audit(self) -> Audit:
        return read_json(self.folder / "audit.json", Audit)

    @cached_property
    def stress(self) -> Stress:
        path = self.folder / "stress.json"
        return read_json(path, Stress) if path.is_file() else Stress([], "it was not kept")

    @cached_property
    def predictions(self) -> Any:
        try:
            return read_rows(self.folder / "predictions.parquet")
        except (OSError, pa.ArrowException):
            raise InputError(
                f"{self.folder} has no readable predictions.parquet. Give the results folder of a "
                "finished run, an audit's folder, or an MLflow run id."
            ) from None

    @property
    def scored(self) -> SplitAudit:
        return self.audit.splits[self.audit.scored]

    @cached_property
    def measured(self) -> Measured:
        """A bundle with its predictions is enough to compare, so audit.json may be absent."""
        if (self.folder / "audit.json").is_file():
            audit, figures = self.audit, self.scored.policy
            more = len(audit.to_relabel), audit.against_commonest
            return Measured(audit.scored, figures, audit.classes, *more)
        split = "test" if len(self.rows("test")) else "validation"
        (outcomes, predicted, _), policy = self._outcomes(split), self.bundle.policy
        by_class = class_figures(policy, self.bundle.contract.classes, predicted, outcomes)
        return Measured(split, policy_figures(outcomes, policy.unit), [*by_class])

    @cached_property
    def against_commonest(self) -> Difference | None:
        """Runs of earlier versions did not store it."""
        if self.measured.against_commonest:
            return self.measured.against_commonest
        outcomes, _, labels = self._outcomes(self.measured.split)
        return against_commonest(outcomes, labels, self.bundle.policy.unit)

    def _outcomes(self, split: str) -> tuple[Outcomes, Ints, Ints]:
        """With the predicted and the true classes. Those that the model lacks count as one."""
        rows, classes = self.rows(split), self.bundle.contract.classes

        def places(name: str) -> Ints:
            found = pc.index_in(rows[name], pa.array(classes)).fill_null(len(classes))
            return np.asarray(found, np.intp)

        if self.bundle.contract.has_fields:
            predicted = places("field")
            labels = field_labels(predicted, flags(rows["correct"]), len(classes))
        else:
            predicted, labels = places("predicted"), places("label")
        grouping = Grouping(codes(rows["receipt_id"]), codes(rows["group"]))
        wrong = are_wrong(predicted, labels)
        return Outcomes(wrong, flags(rows["accepted"]), grouping), predicted, labels

    def rows(self, split: str) -> Any:
        return self.predictions.filter(pc.equal(self.predictions["split"], split))
