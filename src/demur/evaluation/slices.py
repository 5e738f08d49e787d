"""Figures for parts of the data, and which parts are credibly worse.

Slices count images, each carrying the decision made on it or its receipt.
"""

from collections.abc import Mapping
from dataclasses import astuple, dataclass, replace

import numpy as np

from demur.evaluation.figures import (
    PolicyFigures,
    ProperScores,
    policy_figures,
    proper_scores,
)
from demur.statistics.arrays import Bools, Ints
from demur.statistics.categories import Categories
from demur.statistics.clumping import ClusterSums, cluster_sums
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


def _rest(whole: Tally, sums: ClusterSums, part: Outcomes, clusters: Ints) -> Share:
    """The risk outside `part`, from the whole's `sums` and the `clusters` of the part's rows.

    Only those clusters change, so the cost does not grow with the number of slices.
    """
    touched, inside = np.empty(len(part.grouping.sizes), np.intp), part.tally("image")
    touched[part.grouping.cluster] = clusters
    wrong, accepted = whole.wrongly_accepted[touched], whole.accepted[touched]
    old = cluster_sums(wrong, accepted)
    new = cluster_sums(wrong - inside.wrongly_accepted, accepted - inside.accepted)
    terms = zip(astuple(sums), astuple(old), astuple(new), strict=True)
    return Share.of_sums(ClusterSums(*(total - was + now for total, was, now in terms)))


def audit_slices(
    columns: Mapping[str, Categories],
    outcomes: Outcomes,
    before: RowScores,
    after: RowScores,
    *,
    unit: str,
    max_risk: float | None,
    bins: int,
    wrong_before: Bools | None = None,
) -> list[Slice]:
    """If no slice is truly worse, the chance that any is flagged is at most ALPHA.

    A slice is worse than the whole exactly when it is worse than the rest, and testing against
    the rest keeps the two sides apart. `wrong_before` are the raw model's errors, if they differ.
    """
    whole = outcomes.tally("image")
    sums = cluster_sums(whole.wrongly_accepted, whole.accepted)
    slices: list[Slice] = []
    tests: dict[tuple[int, str], float] = {}
    for column, categories in columns.items():
        for value, rows in categories.groups():
            part = outcomes.take(rows)
            policy = policy_figures(part, unit, counting="image")
            risk, by_unit = part.tally("image").risk, part.tally(unit).risk
            if risk.total and max_risk is not None:
                tests[len(slices), "budget"] = by_unit.p_above(max_risk)
            rest = _rest(whole, sums, part, outcomes.grouping.cluster[rows])
            if risk.total and rest.total:
                tests[len(slices), "rest"] = risk.p_above_share(rest)
            raw = part if wrong_before is None else replace(part, wrong=wrong_before[rows])
            scores = proper_scores(before, rows, raw, bins), proper_scores(after, rows, part, bins)
            thin = policy.receipts < THIN_RECEIPTS
            slices.append(Slice(column, value, policy, by_unit, *scores, thin))
    found = {test for test, p in zip(tests, holm(list(tests.values())), strict=True) if p <= ALPHA}
    return [
        replace(each, over_budget=(i, "budget") in found, worse_than_rest=(i, "rest") in found)
        for i, each in enumerate(slices)
    ]
