"""Which of several figures on the same receipts could be the lowest, and how far each is from it.

These are multiple comparisons with the best (Edwards and Hsu, 1983), with Bonferroni's bound in
place of Dunnett's. Take the intervals of all others against the truly best one, each at the level
ALPHA / (k - 1). They hold together with chance 1 - ALPHA, and then so does all that follows.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from demur.statistics.clumping import TAIL
from demur.statistics.intervals import Estimate
from demur.statistics.paired import Linearised, difference


@dataclass(frozen=True)
class Standing:
    """`behind` is the figure less the truly lowest one, which is 0 for that one itself."""

    behind: Estimate
    could_be_best: bool


def standings(figures: Sequence[Linearised]) -> list[Standing]:
    indices, tail = range(len(figures)), TAIL / max(len(figures) - 1, 1)
    gaps = {
        (own, other): gap
        for own in indices
        for other in indices
        if own != other and (gap := difference(figures[other], figures[own], tail))
    }
    candidates = [i for i in indices if all(g.low <= 0 for (own, _), g in gaps.items() if own == i)]
    lowest, found = min(figure.value for figure in figures), []
    for own, figure in enumerate(figures):
        against = [gaps[own, best] for best in candidates if best != own]
        low = 0.0 if own in candidates else max(min(gap.low for gap in against), 0)
        high = max([0.0, *(gap.high for gap in against)])
        found.append(Standing(Estimate(figure.value - lowest, low, high), own in candidates))
    return found
