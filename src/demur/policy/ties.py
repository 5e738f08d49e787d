"""What it costs that no threshold can part answers of one confidence."""

from dataclasses import dataclass, replace

import numpy as np

from demur.policy.budget import Budget
from demur.policy.chooser import Chooser
from demur.statistics.splitting import evenly_spread
from demur.statistics.units import HELD, Units

# A level beside the threshold is worth a word from this share of the units on.
LARGE_LEVEL = 0.01


@dataclass(frozen=True)
class Load:
    """Per 100 validation receipts."""

    reviews: float
    wrong_accepts: float


@dataclass(frozen=True)
class Ties:
    """`share` of the units tie at the level that the budget would have to split.

    `untied` is what the same budget gives once ties are broken at random. A finer confidence that
    knows which answers are the better ones would give more.
    """

    levels: int
    share: float
    tied: Load
    untied: Load


def _load(chooser: Chooser, score: float) -> Load:
    units = chooser.units
    wrong = np.count_nonzero(units.wrong & (units.confidence >= score))
    reviews = chooser.load.reviewed(score) / chooser.traffic.receipts
    return Load(100 * reviews, 100 * int(wrong) / units.receipts)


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


def cost_of_ties(chooser: Chooser, budget: Budget, score: float, met: bool) -> Ties | None:
    """None where the threshold, which stands at `score`, has no large level in its way."""
    curve = chooser.units.curve
    sizes, accepted = np.diff(curve.accepted, prepend=0), int((curve.threshold >= score).sum())
    # A capacity would review some of the last level accepted, and a risk accept some of the next.
    level = accepted if budget.risk_sets_threshold(met) else accepted - 1
    size = int(sizes[level]) if 0 <= level < len(sizes) else 0
    if size < 10 or (share := size / len(chooser.units.confidence)) < LARGE_LEVEL:
        return None
    untied = _untied(chooser)
    loads = _load(chooser, score), _load(untied, untied.choose(budget).threshold)
    return Ties(len(sizes), share, *loads)
