"""What it costs that no threshold can part answers of one confidence."""

import math
from dataclasses import dataclass, replace

import numpy as np

from demur.policy.budget import Budget
from demur.policy.chooser import Chooser
from demur.policy.planning import USEFUL_COVERAGE, capacity_for
from demur.statistics.risk_coverage import Curve
from demur.statistics.splitting import evenly_spread
from demur.statistics.units import HELD, Units

# A level beside the threshold is worth a word from this share of the units, or of the capacity, on.
LARGE_LEVEL, LARGE_LOAD, FEWEST_TIED = 0.01, 0.1, 10
# A smaller change in the reviews is not worth a finer confidence.
NOTABLE = 0.05


@dataclass(frozen=True)
class Load:
    """Per 100 validation receipts, and whether the capacity and the overall risk are `met`."""

    reviews: float
    wrong_accepts: float
    met: bool


@dataclass(frozen=True)
class Ties:
    """`share` of the units tie at `score`, the level that the budget would have to split.

    `untied` is what the same budget gives once ties are broken at random. A finer confidence that
    knows which answers are the better ones would give more.

    `capacity` is the least that would review the whole level, if it is accepted for want of that.
    `surest_wrong` is the share of errors from the level up, if no threshold keeps the risk.
    """

    levels: int
    share: float
    tied: Load
    untied: Load
    score: float
    capacity: float | None = None
    surest_wrong: float | None = None

    @property
    def miss_the_budget(self) -> bool:
        return self.untied.met and not self.tied.met

    @property
    def are_costly(self) -> bool:
        """Whether the ties, and not a margin for chance, keep the reviews where they are."""
        low, high = sorted([self.tied.reviews, self.untied.reviews])
        return high - low > NOTABLE * high


def _load(chooser: Chooser, budget: Budget, tied: Curve) -> Load:
    """A part of a level has its share of the errors, which spares the luck of one draw."""
    units, choice = chooser.units, chooser.choose(budget)
    accepted = np.count_nonzero(units.confidence >= choice.threshold)
    wrong = np.interp(accepted, np.r_[0, tied.accepted], np.r_[0, tied.wrong])
    reviews = chooser.load.reviewed(choice.threshold) / chooser.traffic.receipts
    return Load(100 * reviews, 100 * float(wrong) / units.receipts, choice.budget_met)


def _untied(chooser: Chooser) -> Chooser:
    """The labelled units are the first of the traffic."""

    def ranked(units: Units) -> Units:
        return replace(units, confidence=rank[: len(units.confidence)])

    score = chooser.traffic.confidence
    rank = np.empty(len(score))
    rank[np.lexsort((evenly_spread(np.arange(len(score))), score))] = np.linspace(0, 1, len(score))
    rank[score == HELD] = HELD
    whole = chooser.traffic is chooser.units
    return Chooser(ranked(chooser.units), None if whole else ranked(chooser.traffic))


def _share_at(units: Units, level: int, budget: Budget) -> float:
    """Of the units, at this place on their curve; 0 unless that is worth a word."""
    sizes = np.diff(units.curve.accepted, prepend=0)
    size = int(sizes[level]) if 0 <= level < len(sizes) else 0
    # A class's limit ranks all its surest answers at 1, whatever their confidence.
    if size < FEWEST_TIED or (budget.class_max_risk and units.curve.threshold[level] == 1):
        return 0.0
    share, load = size / len(units.confidence), 100 * size / units.receipts
    large = share >= LARGE_LEVEL or load >= LARGE_LOAD * (budget.reviews_per_100 or math.inf)
    return share * large


def cost_of_ties(chooser: Chooser, budget: Budget) -> Ties | None:
    """None where the threshold has no large level in its way."""
    if not chooser.risk or chooser.ceiling(budget) is None:
        return None  # the holds, or too few receipts, leave the threshold nothing to do
    choice, units = chooser.choose(budget), chooser.units
    surest = int(np.searchsorted(units.curve.accepted, USEFUL_COVERAGE * units.curve.accepted[-1]))
    wrong = float(units.curve.wrong[surest] / units.curve.accepted[surest])
    unsafe = chooser.floor(budget) is None and _share_at(units, surest, budget) > 0
    by_capacity = not (unsafe or budget.risk_sets_threshold(choice.budget_met))
    units = chooser.traffic if by_capacity else units
    curve = units.curve
    # A capacity would review some of the last level accepted, and a risk accept some of the next.
    level = surest if unsafe else int((curve.threshold >= choice.threshold).sum()) - by_capacity
    if not (share := _share_at(units, level, budget)):
        return None
    tied, untied = (
        _load(each, budget, chooser.units.curve) for each in (chooser, _untied(chooser))
    )
    if tied.met and not by_capacity and (not untied.met or untied.reviews > tied.reviews):
        untied = tied  # more thresholds to test can cost more than they gain
    score = float(curve.threshold[level])
    some_left = by_capacity and level > 0
    needed = capacity_for(chooser, budget, math.nextafter(score, 2)) if some_left else None
    return Ties(len(curve.threshold), share, tied, untied, score, needed, wrong if unsafe else None)
