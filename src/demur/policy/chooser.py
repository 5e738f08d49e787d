"""Choose one threshold for ranked units, under a capacity and an overall risk."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from demur.policy.budget import Budget
from demur.statistics.arrays import Floats
from demur.statistics.capacity import ReviewLoad, review_load
from demur.statistics.risk import RiskTest
from demur.statistics.units import HELD, Units

# A tie is worth a word from this share of the units on, and even if it is not the only cause
# from the second.
NOTABLE_TIE, LARGE_TIE = 0.05, 0.2


@dataclass(frozen=True)
class ThresholdChoice:
    """Accept when confidence >= `threshold`; infinity sends everything to review.

    A predicted class in `class_thresholds` has that threshold instead. `guarantee` is "exact",
    "approximate" (units within a receipt or group may be dependent, or a class has a limit) or
    "none" (the empirical rule). `reason` says why the budget is not met, if it is not.
    """

    threshold: float
    budget_met: bool
    guarantee: str
    reason: str = ""
    class_thresholds: dict[Any, float] | None = None


class Chooser:
    """Answers any number of budgets from one sort of the validation units.

    The bound on reviews needs no labels, so it rests on `traffic`: those and any unlabelled ones.
    """

    def __init__(self, units: Units, traffic: Units | None = None) -> None:
        self.units, self.traffic = units, traffic or units

    @cached_property
    def load(self) -> ReviewLoad:
        return review_load(self.traffic)

    @cached_property
    def risk(self) -> RiskTest | None:
        """None if every unit is held."""
        return RiskTest(self.units) if self.units.held < len(self.units.confidence) else None

    def safe(self, max_risk: float, delta: float | None) -> Floats:
        """The thresholds that are shown to keep the risk, lowest first."""
        return self.risk.passing(max_risk, delta)[::-1] if self.risk else np.empty(0)

    def floor(self, budget: Budget) -> float | None:
        """The lowest threshold that the risk allows; None if none is shown to."""
        if budget.max_risk is None:
            return 0.0
        return next(map(float, self.safe(budget.max_risk, budget.delta)), None)

    def ceiling(self, budget: Budget, times: float = 1.0) -> float | None:
        """The highest threshold that capacity allows; None if none is shown to keep it.

        `times` imagines that many times the labelled receipts.
        """
        if budget.reviews_per_100 is None:
            return math.inf
        times = 1 + (times - 1) * self.units.receipts / self.traffic.receipts
        return self.load.highest(budget.reviews_per_100 / 100, budget.delta, times)

    def _guarantee(self, budget: Budget) -> str:
        units = self.units if budget.reviews_per_100 is None else self.traffic
        if budget.assurance is None:
            return "none"
        exact = units.independent
        if units.any_number_in_receipt:
            exact = False  # receipts of one image each do not show that no later one has twenty
        elif units.most_in_receipt is not None:
            # The risk test's candidates are read off the same receipts, which its bound ignores.
            exact = units.receipts == len(units.receipts_in_cluster) and budget.max_risk is None
        return "exact" if exact and not budget.class_max_risk else "approximate"

    def _over_capacity(self, capacity: float, delta: float | None) -> str:
        units, asked = self.traffic, f"{capacity:g} reviews per 100"
        held = 100 * units.held / units.receipts
        holds = f"The holds alone send {held:.1f} per 100 validation receipts to review, which is"
        if held > capacity:
            return f"{holds} over the capacity of {asked}. Nothing else is sent to review."
        if capacity == 0 or (held and self.load.upper(0, delta) <= capacity / 100):
            return f"{holds} too near to promise {asked}. Nothing else is sent to review."
        return (
            f"{units.receipts:,} validation receipts are too few to promise {asked}, so nothing "
            f"{'but the holds ' * units.can_hold}is sent to review."
        )

    def choose(self, budget: Budget) -> ThresholdChoice:
        guarantee, capacity = self._guarantee(budget), budget.reviews_per_100
        ceiling, floor = self.ceiling(budget), self.floor(budget)
        if ceiling is None:
            reason = self._over_capacity(capacity or 0, budget.delta)
            return ThresholdChoice(0.0, False, guarantee, reason)
        if budget.max_risk is None:
            return ThresholdChoice(0.0 if capacity is None else ceiling, True, guarantee)
        if floor is not None and floor <= ceiling:
            return ThresholdChoice(floor, True, guarantee)
        reason = (
            f"No threshold can be shown to keep selective risk within {budget.max_risk * 100:g}%"
        )
        if capacity is None:
            reason += ", so everything is sent to review."
        else:
            reason += (
                f" on {capacity:g} reviews per 100, so the capacity is kept "
                "and the risk is not promised."
            )
        return ThresholdChoice(ceiling, False, guarantee, reason)

    def forgone(self, budget: Budget, threshold: float) -> float:
        """The share of the capacity that is left unused as a margin for chance."""
        if not budget.reviews_per_100 or threshold != (self.ceiling(budget) or 0.0):
            return 0.0
        full = self.ceiling(replace(budget, assurance=None)) or 0.0
        unused = self.load.reviewed(full) - self.load.reviewed(threshold)
        return 100 * unused / self.traffic.receipts / budget.reviews_per_100

    def ties(self, budget: Budget) -> str:
        """Of a missed risk budget: ties are its cause if breaking them well would meet it."""
        units = self.units
        tied = int(np.diff(units.curve.accepted, prepend=0).max(initial=0))
        share = tied / len(units.confidence)
        if budget.max_risk is None or tied < 2 or share < NOTABLE_TIE:
            return ""
        rank = np.argsort(np.lexsort((~units.wrong, units.confidence))) / len(units.confidence)
        untied = replace(units, confidence=np.where(units.confidence == HELD, HELD, rank))
        fact = (
            f"{share:.0%} of the validation answers tie at one confidence, and no threshold can "
            "part the right ones from the wrong"
        )
        if Chooser(untied).choose(budget).budget_met:
            return f"Ties are the cause: {fact}. Use a finer confidence, such as unrounded logits."
        return f"Ties add to it: {fact}." if share >= LARGE_TIE else ""
