"""The part of a bundle that turns calibrated answers into accept or review."""

import math
from dataclasses import dataclass, field
from typing import Annotated

from pydantic import BeforeValidator

from demur.parts import REMARK
from demur.policy.budget import Budget
from demur.policy.screening import Screening

# JSON has no infinity, so the threshold that reviews everything is stored as null.
Threshold = Annotated[float, BeforeValidator(lambda stored: math.inf if stored is None else stored)]


@dataclass(frozen=True)
class SpotChecks:
    """The share of accepted receipts that people label too, picked by a salted hash."""

    share: float
    salt: str


@dataclass(frozen=True)
class Policy:
    screening: Screening
    threshold: Threshold
    spot_checks: SpotChecks = field(metadata=REMARK)
    budget: Budget = field(metadata=REMARK)
    budget_met: bool = field(metadata=REMARK)
    guarantee: str = field(metadata=REMARK)
