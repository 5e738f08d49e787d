"""What a team can afford: reviews, wrong answers, and how sure it must be of both."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real

from demur.errors import InputError

DEFAULT_REVIEWS_PER_100 = 10.0
# Beyond these, a score has too few digits left to rank the cheaper answers.
LOWEST_COST, HIGHEST_COST = 1e-6, 1e9


def check_costs(costs: Mapping[str, float] | None) -> None:
    for name, cost in (costs or {}).items():
        if isinstance(cost, bool) or not (
            isinstance(cost, Real) and LOWEST_COST <= cost <= HIGHEST_COST
        ):
            raise InputError(
                f"costs gives {name!r} the cost {cost!r}. Give a positive number from "
                f"{LOWEST_COST:f} to {HIGHEST_COST:,.0f}; a class that is not named costs 1."
            )


@dataclass(frozen=True)
class Budget:
    reviews_per_100: float | None
    max_risk: float | None
    assurance: float | None
    class_max_risk: dict[str, float] | None = None

    def __post_init__(self) -> None:
        for name, high, remedy in (
            ("reviews_per_100", math.inf, "Give a number of 0 or more."),
            ("max_risk", 1, "Give a share from 0 to below 1, such as 0.02 for 2%."),
            ("assurance", 1, "Give a chance from 0.5 to below 1, such as 0.95, or null (None)."),
        ):
            value, low = getattr(self, name), 0.5 if name == "assurance" else 0
            if value is not None and not (isinstance(value, Real) and low <= float(value) < high):
                raise InputError(f"{name} is {value!r}. {remedy}")
        for name, limit in (self.class_max_risk or {}).items():
            if not (isinstance(limit, Real) and 0 <= limit < 1):
                raise InputError(
                    f"class_max_risk gives {name!r} the limit {limit!r}. Give a share from 0 to "
                    "below 1, such as 0.01 for 1%."
                )

    @classmethod
    def or_default(
        cls,
        reviews_per_100: float | None,
        max_risk: float | None,
        assurance: float | None,
        class_max_risk: dict[str, float] | None = None,
    ) -> "Budget":
        if reviews_per_100 is None and max_risk is None and not class_max_risk:
            reviews_per_100 = DEFAULT_REVIEWS_PER_100
        return cls(reviews_per_100, max_risk, assurance, class_max_risk or None)

    def risk_sets_threshold(self, met: bool) -> bool:
        """Then a better model shows as fewer reviews, and by accepting more can even cost more."""
        return self.reviews_per_100 is None or (self.max_risk is not None and met)

    @property
    def delta(self) -> float | None:
        """The chance of failure that each part of the budget is allowed (Bonferroni)."""
        if self.assurance is None:
            return None
        overall = (self.reviews_per_100 is not None) + (self.max_risk is not None)
        return (1 - self.assurance) / max(overall + len(self.class_max_risk or ()), 1)
