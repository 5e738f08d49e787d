"""The part of a bundle that turns calibrated answers into accept or review."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Annotated

import numpy as np
from pydantic import BeforeValidator

from demur.parts import REMARK
from demur.policy.budget import Budget
from demur.policy.screening import Screening, Unit
from demur.statistics.arrays import Bools
from demur.statistics.scaled import Answers

# JSON has no infinity, so the threshold that reviews everything is stored as null.
Threshold = Annotated[float, BeforeValidator(lambda stored: math.inf if stored is None else stored)]


@dataclass(frozen=True)
class SpotChecks:
    """The share of accepted receipts that people label too, picked by a salted hash."""

    share: float
    salt: str


@dataclass(frozen=True)
class Policy:
    """A predicted class in `class_thresholds` has that threshold in place of `threshold`."""

    screening: Screening
    threshold: Threshold
    spot_checks: SpotChecks = field(metadata=REMARK)
    budget: Budget = field(metadata=REMARK)
    budget_met: bool = field(metadata=REMARK)
    guarantee: str = field(metadata=REMARK)
    class_thresholds: dict[str, Threshold] | None = None
    costs: dict[str, float] | None = field(default=None, metadata=REMARK)
    max_images: int | None = field(default=None, metadata=REMARK)

    @property
    def unit(self) -> Unit:
        return self.screening.unit


def below_threshold(
    answers: Answers, threshold: float, own: Mapping[str, float] | None, classes: Sequence[str]
) -> Bools:
    if not own:
        return answers.confidence < threshold
    thresholds = np.array([own.get(name, threshold) for name in classes])
    return answers.confidence < thresholds[answers.predicted]
