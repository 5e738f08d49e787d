"""Figures for parts of the data, and which parts are credibly worse.

Slices count images, each carrying the decision made on it or its receipt.
"""

from collections.abc import Mapping
from dataclasses import astuple, dataclass, replace

import numpy as np

from demur.evaluation.figures import PolicyFigures, ProperScores, proper_scores, sliced_figures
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


def _rests(whole: Tally, parts: Outcomes, clusters: Ints) -> list[Share]:
    """The risk outside each slice: the whole's sums, changed in the `clusters` of its rows."""
    touched, inside = np.empty(len(parts.grouping.sizes), np.intp), parts.tally("image")
    touched[parts.grouping.cluster] = clusters
    wrong, accepted = whole.wrongly_accepted[touched], whole.accepted[touched]
    sums = cluster_sums(whole.wrongly_accepted, whole.accepted)
    old = cluster_sums(wrong, accepted, inside.runs)
    new = cluster_sums(wrong - inside.wrongly_accepted, accepted - inside.accepted, inside.runs)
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
    slices: list[Slice] = []
    tests: dict[tuple[int, str], float] = {}
    for column, categories in columns.items():
        values, rows, runs = categories.in_runs()
        parts = outcomes.take(rows, runs)
        raw = parts if wrong_before is None else replace(parts, wrong=wrong_before[rows])
        by_image, by_unit = parts.tally("image").risks, parts.tally(unit).risks
        rests = _rests(outcomes.tally("image"), parts, outcomes.grouping.cluster[rows])
        for at, (risk, rest) in enumerate(zip(by_image, rests, strict=True)):
            if risk.total and max_risk is not None:
                tests[len(slices) + at, "budget"] = by_unit[at].p_above(max_risk)
            if risk.total and rest.total:
                tests[len(slices) + at, "rest"] = risk.p_above_share(rest)
        scores = zip(
            proper_scores(before, rows, raw, bins, runs),
            proper_scores(after, rows, parts, bins, runs),
            strict=True,
        )
        figures = zip(values, sliced_figures(parts, unit, "image"), by_unit, scores, strict=True)
        slices += [
            Slice(column, value, policy, risk, *both, policy.receipts < THIN_RECEIPTS)
            for value, policy, risk, both in figures
        ]
    found = {test for test, p in zip(tests, holm(list(tests.values())), strict=True) if p <= ALPHA}
    return [
        replace(each, over_budget=(i, "budget") in found, worse_than_rest=(i, "rest") in found)
        for i, each in enumerate(slices)
    ]
