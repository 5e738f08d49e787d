"""plan.json: staffing, and the alternatives to the chosen policy."""

from dataclasses import dataclass, field

from demur.policy.planning import CapacityLevel, WaysOut
from demur.statistics.paired import Difference

GUARD_SHARE = 0.015

Value = bool | float | str | list[str]


@dataclass(frozen=True)
class Advice:
    """Changes per 100 receipts if `key` were `value`. Under costs, `wrong` is their cost."""

    key: str
    value: Value
    wrong: Difference
    reviews: Difference
    budget_met: bool


@dataclass(frozen=True)
class Trials:
    """`budget_met` is of the present policy, on the same `receipts`."""

    receipts: int
    budget_met: bool
    options: list[Advice]


@dataclass(frozen=True)
class Plan:
    """What validation alone says about staffing, and about alternatives to this policy.

    `staff_for` includes about `spot_checks` of those. `holds` has each hold's reviews per 100
    receipts, and `missed_classes` what would meet each class limit that is not met.
    """

    default_budget: bool
    reason: str
    ways_out: WaysOut | None
    batch_receipts: int
    staff_for: int
    capacity: list[CapacityLevel]
    would_gain: dict[str, Difference]
    spot_checks: int = 0
    holds: dict[str, float] = field(default_factory=dict)
    missed_classes: dict[str, WaysOut] = field(default_factory=dict)
    trials: Trials | None = None
