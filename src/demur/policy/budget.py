"""What a team can afford: reviews, wrong answers, and how sure it must be of both."""

import math
from dataclasses import dataclass
from numbers import Real

from demur.errors import InputError

DEFAULT_REVIEWS_PER_100 = 10.0


@dataclass(frozen=True)
class Budget:
    reviews_per_100: float | None
    max_risk: float | None
    assurance: float | None

    def __post_init__(self) -> None:
        for name, high, remedy in (
            ("reviews_per_100", math.inf, "Give a number of 0 or more."),
            ("max_risk", 1, "Give a share from 0 to below 1, such as 0.02 for 2%."),
            ("assurance", 1, "Give a chance from 0.5 to below 1, such as 0.95, or null (None)."),
        ):
            value, low = getattr(self, name), 0.5 if name == "assurance" else 0
            if value is not None and not (isinstance(value, Real) and low <= float(value) < high):
                raise InputError(f"{name} is {value!r}. {remedy}")

    @classmethod
    def or_default(
        cls, reviews_per_100: float | None, max_risk: float | None, assurance: float | None
    ) -> "Budget":
        if reviews_per_100 is None and max_risk is None:
            reviews_per_100 = DEFAULT_REVIEWS_PER_100
        return cls(reviews_per_100, max_risk, assurance)

    @property
    def delta(self) -> float | None:
        """The chance of failure that each part of the budget is allowed."""
        if self.assurance is None:
            return None
        both = self.reviews_per_100 is not None and self.max_risk is not None
        return (1 - self.assurance) / (2 if both else 1)
