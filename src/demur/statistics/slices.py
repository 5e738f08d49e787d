"""Figures for parts of the data, and which parts are credibly worse.

Slices count images, each carrying the decision made on it or its receipt.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from demur.statistics.arrays import Ints, members
from demur.statistics.figures import (
    Outcomes,
    PolicyFigures,
    ProperScores,
    policy_figures,
    proper_scores,
)
from demur.statistics.intervals import Share, holm
from demur.statistics.softmax import RowScores

THIN_RECEIPTS = 30
ALPHA = 0.05


@dataclass(frozen=True)
class Categories:
    """A text column: `names[codes[i]]` is row i's value."""

    codes: Ints
    names: Sequence[str]

    def groups(self) -> Iterator[tuple[str, Ints]]:
        """Each value that occurs, in alphabetical order, with its rows."""
        rows = members(self.codes, len(self.names))
        for code in sorted(range(len(self.names)), key=self.names.__getitem__):
            if len(rows[code]):
                yield self.names[code], rows[code]


@dataclass(frozen=True)
class Slice:
    column: str
    value: str
    policy: PolicyFigures
    before: ProperScores
    after: ProperScores
    thin: bool
    over_budget: bool = False
    worse_than_rest: bool = False

    @property
    def flagged(self) -> bool:
        return self.over_budget or self.worse_than_rest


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
    whole = outcomes.tally("image").risk
    slices: list[Slice] = []
    tests: dict[tuple[int, str], float] = {}
    for column, categories in columns.items():
        for value, rows in categories.groups():
            part = outcomes.take(rows)
            policy = policy_figures(part, unit, counting="image")
            risk = part.tally("image").risk
            if risk.total and max_risk is not None:
                tests[len(slices), "budget"] = risk.p_above(max_risk)
            if 0 < risk.total < whole.total:
                rest = Share(whole.hits - risk.hits, whole.total - risk.total, whole.effect)
                tests[len(slices), "rest"] = risk.p_above_share(rest)
            scores = (proper_scores(each, rows, part, bins) for each in (before, after))
            thin = policy.receipts < THIN_RECEIPTS
            slices.append(Slice(column, value, policy, next(scores), next(scores), thin))
    found = {test for test, p in zip(tests, holm(list(tests.values())), strict=True) if p <= ALPHA}
    return [
        replace(each, over_budget=(i, "budget") in found, worse_than_rest=(i, "rest") in found)
        for i, each in enumerate(slices)
    ]
