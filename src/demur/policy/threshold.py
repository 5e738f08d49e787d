"""Choose the confidence below which a person looks, under a budget."""

import math
import warnings
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from demur.errors import DemurWarning, InputError
from demur.policy.budget import Budget
from demur.statistics.arrays import as_codes, as_outcomes
from demur.statistics.capacity import ReviewLoad, review_load
from demur.statistics.risk import RiskTest
from demur.statistics.units import Grouping, Units


@dataclass(frozen=True)
class ThresholdChoice:
    """Accept when confidence >= `threshold`; infinity sends everything to review.

    `guarantee` is "exact", "approximate" (units within a receipt or group may be dependent) or
    "none" (the empirical rule). `reason` says why the budget is not met, if it is not.
    """

    threshold: float
    budget_met: bool
    guarantee: str
    reason: str = ""


class Chooser:
    """Answers any number of budgets from one sort of the validation units."""

    def __init__(self, units: Units) -> None:
        self.units = units

    @cached_property
    def load(self) -> ReviewLoad:
        return review_load(self.units)

    @cached_property
    def risk(self) -> RiskTest:
        return RiskTest(self.units)

    def ceiling(self, budget: Budget, times: float = 1.0) -> float | None:
        """The highest threshold that capacity allows; None if there are too few receipts."""
        if budget.reviews_per_100 is None:
            return math.inf
        return self.load.highest(budget.reviews_per_100 / 100, budget.delta, times)

    def choose(self, budget: Budget) -> ThresholdChoice:
        guarantee = "exact" if self.units.independent else "approximate"
        if budget.assurance is None:
            guarantee = "none"
        ceiling = self.ceiling(budget)
        if ceiling is None:
            reason = (
                f"{self.units.receipts:,} validation receipts are too few to promise "
                f"{budget.reviews_per_100:g} reviews per 100, so nothing is sent to review."
            )
            return ThresholdChoice(0.0, False, guarantee, reason)
        if budget.max_risk is None:
            return ThresholdChoice(ceiling, True, guarantee)
        lowest = self.risk.lowest(budget.max_risk, budget.delta)
        if lowest is not None and lowest <= ceiling:
            return ThresholdChoice(lowest, True, guarantee)
        reason = (
            f"No threshold can be shown to keep selective risk within {budget.max_risk * 100:g}%"
        )
        if budget.reviews_per_100 is None:
            reason += ", so everything is sent to review."
        else:
            reason += (
                f" on {budget.reviews_per_100:g} reviews per 100, so the capacity is kept "
                "and the risk is not promised."
            )
        return ThresholdChoice(ceiling, False, guarantee, reason)


def choose_threshold(
    confidence: Any,
    correct: Any,
    *,
    receipts: Any = None,
    reviews_per_100: float | None = None,
    max_risk: float | None = None,
    unit: str = "receipt",
    assurance: float | None = 0.95,
) -> ThresholdChoice:
    """Choose a threshold on validation data: one confidence, outcome and receipt id an image.

    With `reviews_per_100` alone (10 if no budget is given) it is the highest threshold within
    that capacity. With `max_risk` it is the lowest within that selective risk and the capacity.
    The budget holds in the long run with chance `assurance`; None applies it to the observed
    rates, with no guarantee. Without `receipts` each row is a receipt.

    The guarantee is void if these rows shaped the model or its temperature, or if later receipts
    come from another mix of devices, merchants or classes. A budget that cannot be met gives
    `budget_met` false and a DemurWarning.
    """
    scores, right = as_outcomes(confidence, correct)
    if unit not in ("receipt", "image"):
        raise InputError(f"unit is {unit!r}. Choose 'receipt' or 'image'.")
    budget = Budget.or_default(reviews_per_100, max_risk, assurance)
    rows = len(scores)
    codes = np.arange(rows) if receipts is None else as_codes(receipts, "receipts", rows)
    choice = Chooser(Units.of(scores, ~right, Grouping(codes, codes), unit)).choose(budget)
    if not choice.budget_met:
        warnings.warn(f"The budget is not met. {choice.reason}", DemurWarning, stacklevel=2)
    return choice
