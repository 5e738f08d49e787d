"""What the test split holds against a policy, whatever validation promised."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from demur.evaluation.effects import ClassFigures
from demur.evaluation.figures import PolicyFigures
from demur.serving.bundle import Bundle
from demur.statistics.intervals import Estimate

HALF = 0.5


@dataclass(frozen=True)
class Objection:
    """`found` is past `limit`. `predicted` names the class that a class's limit is about."""

    kind: Literal["reviews", "risk", "mostly_wrong"]
    found: Estimate
    limit: float
    predicted: str | None = None


def objections(
    bundle: Bundle, policy: PolicyFigures, classes: Iterable[ClassFigures]
) -> list[Objection]:
    """A met budget is broken where the whole 95% interval lies above it."""
    budget, risk, found = bundle.policy.budget, policy.selective_risk, []
    promises = [
        ("reviews", policy.reviews_per_100, budget.reviews_per_100, None),
        ("risk", risk, budget.max_risk, None),
        *(("risk", each.selective_risk, each.max_risk, each.name) for each in classes),
    ]
    for kind, estimate, limit, name in promises if bundle.policy.budget_met else ():
        if estimate and limit is not None and estimate.low > limit:
            found.append(Objection("risk" if kind == "risk" else "reviews", estimate, limit, name))
    if risk and risk.value > HALF:
        found.append(Objection("mostly_wrong", risk, HALF))
    return found
