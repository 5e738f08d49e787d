"""Figures for parts of the data, and which parts are credibly worse.

Slices count images, each carrying the decision made on it or its receipt.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from demur.evaluation.figures import (
    PolicyFigures,
    ProperScores,
    policy_figures,
    proper_scores,
)
from demur.statistics.arrays import Ints, sum_by
from demur.statistics.categories import Categories
from demur.statistics.intervals import ALPHA, Share, holm
from demur.statistics.outcomes import Outcomes, Tally
from demur.statistics.softmax import RowScores

THIN_RECEIPTS = 30


@dataclass(frozen=True)
class Slice:
    """`risk_by_unit` is on the budget's scale: under unit `receipt` it counts receipts."""

    column: str
    value: str
    policy: PolicyFigures
    risk_by_unit: Share
    before: ProperScores
    after: ProperScores
    thin: bool
    over_budget: bool = False
    worse_than_rest: bool = False

    @property
    def flagged(self) -> bool:
        return self.over_budget or self.worse_than_rest


def _rest(whole: Tally, outcomes: Outcomes, rows: Ints) -> Share:
    """The risk outside `rows`, whose receipts may hold more or fewer images than theirs."""
    accepted = rows[outcomes.accepted[rows]]
    inside = (
        sum_by(outcomes.grouping.cluster[each], count=len(whole.accepted))
        for each in (accepted[outcomes.wrong[accepted]], accepted)
    )
    return Share.of(whole.wrongly_accepted - next(inside), whole.accepted - next(inside))


def audit_slices(
    columns: Mapping[str, Categories],
    outcomes: Outcomes,
    before: RowScores,
    after: RowScores,
    *,
    unit: str,
    max_risk: float | None,
    bins: int,
) -> list[Slice]:
    """If no slice is truly worse, the chance that any is flagged is at most ALPHA.

    A slice is worse than the whole exactly when it is worse than the rest, and testing against
    the rest keeps the two sides apart.
    """
    whole = outcomes.tally("image")
    slices: list[Slice] = []
    tests: dict[tuple[int, str], float] = {}
    for column, categories in columns.items():
        for value, rows in categories.groups():
            part = outcomes.take(rows)
            policy = policy_figures(part, unit, counting="image")
            risk, by_unit = part.tally("image").risk, part.tally(unit).risk
            if risk.total and max_risk is not None:
                tests[len(slices), "budget"] = by_unit.p_above(max_risk)
            if risk.total and (rest := _rest(whole, outcomes, rows)).total:
                tests[len(slices), "rest"] = risk.p_above_share(rest)
            scores = (proper_scores(each, rows, part, bins) for each in (before, after))
            thin = policy.receipts < THIN_RECEIPTS
            slices.append(Slice(column, value, policy, by_unit, next(scores), next(scores), thin))
    found = {test for test, p in zip(tests, holm(list(tests.values())), strict=True) if p <= ALPHA}
    return [
        replace(each, over_budget=(i, "budget") in found, worse_than_rest=(i, "rest") in found)
        for i, each in enumerate(slices)
    ]
