"""What a policy promises. The gate, the degraded images, the warnings and the monitors ask here."""

from dataclasses import dataclass
from typing import Literal

from demur.policy.policy import Policy
from demur.statistics.intervals import Estimate, Mean, Share

Figure = Literal["reviews", "risk"]


@dataclass(frozen=True)
class Promise:
    """The long-run `figure`, of all answers or of one `predicted` class, stays within `limit`.

    The limit is in the budget's terms: reviews per 100 receipts, or a share of accepted units.
    Where it is None nothing is promised, and the figure is held to its baseline.
    """

    figure: Figure
    predicted: str | None
    limit: float | None

    @property
    def rate(self) -> float | None:
        """The limit as a `Share` or a `Mean` counts it: reviews a receipt, or the share wrong."""
        return self.limit if self.limit is None or self.figure == "risk" else self.limit / 100

    def broken_by(self, found: Estimate) -> bool:
        """Whether the whole 95% interval, in the budget's terms, lies above the limit."""
        return self.limit is not None and found.low > self.limit

    def p_broken(self, found: Share | Mean, baseline: Share | Mean | None) -> float:
        """The p-value against `found` keeping the limit or, where there is none, the baseline."""
        if self.rate is not None:
            return found.p_above(self.rate) if found.total else 1.0
        return p_above_baseline(found, baseline)


def p_above_baseline(found: Share | Mean, baseline: Share | Mean | None) -> float:
    if not (baseline and baseline.total and found.total):
        return 1.0
    if isinstance(found, Share) and isinstance(baseline, Share):
        return found.p_above_share(baseline)
    assert isinstance(found, Mean) and isinstance(baseline, Mean)  # both follow one unit
    return found.p_above_mean(baseline)


def _keeps_capacity(policy: Policy) -> bool:
    """Capacity comes first, so it is missed only by a policy that reviews nothing but its holds."""
    return policy.budget_met or any([policy.threshold, *(policy.class_thresholds or {}).values()])


def promises(policy: Policy) -> list[Promise]:
    """The overall reviews, the overall risk, and then the risk of each class that has a limit."""
    budget, met = policy.budget, policy.budget_met
    class_limits = (budget.class_max_risk or {}) if met else {}
    return [
        Promise("reviews", None, budget.reviews_per_100 if _keeps_capacity(policy) else None),
        Promise("risk", None, budget.max_risk if met else None),
        *(Promise("risk", name, limit) for name, limit in class_limits.items()),
    ]


def promise_on(policy: Policy, figure: Figure) -> Promise:
    """The one about all answers."""
    return next(each for each in promises(policy) if each.figure == figure)
