"""Several runs on the receipts that they share, allowing for picking the best of many."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from demur.errors import InputError
from demur.evaluation.contender import Contender
from demur.evaluation.figures import cost_mean
from demur.evaluation.pairing import Side, pair
from demur.statistics.best import Standing, standings
from demur.statistics.clumping import TAIL
from demur.statistics.intervals import Estimate


@dataclass(frozen=True)
class Ranked:
    """`deciding` has an interval that holds for all runs at once, and so for the one picked.

    A run has no `standing` if it is unfit to promote, or if the runs are not comparable.
    """

    run: Contender
    figures: dict[str, float | None]
    deciding: Estimate | None
    standing: Standing | None


@dataclass(frozen=True)
class Ranking:
    """The entries are in order, the best first."""

    split: str
    receipts: int
    deciding: str
    comparable: bool
    entries: list[Ranked]
    notes: list[str]


def _own_interval(side: Side, deciding: str, tail: float) -> Estimate | None:
    tally = side.outcomes.tally(side.unit)
    if deciding == "reviews_per_100":
        return tally.reviews.estimate(tail).times(100)
    if side.costs is not None:
        cost = cost_mean(side.outcomes, side.costs, side.dearest, side.unit)
        return cost.estimate(tail).times(100)
    return tally.risk.estimate(tail) if tally.risk.total else None


def rank(runs: Sequence[Contender]) -> Ranking:
    if len(runs) < 2:
        raise InputError("A ranking needs two runs or more.")
    paired = pair(runs)
    figures = [side.figures() for side in paired.sides]
    ranked = {
        index: figure
        for index, run in enumerate(runs)
        if paired.comparable and run.sound and (figure := figures[index][paired.deciding])
    }
    placed = dict(zip(ranked, standings([*ranked.values()]) if ranked else [], strict=True))
    entries = [
        Ranked(
            run,
            {name: figure.value if figure else None for name, figure in figures[index].items()},
            _own_interval(paired.sides[index], paired.deciding, TAIL / len(runs)),
            placed.get(index),
        )
        for index, run in enumerate(runs)
    ]
    entries.sort(key=lambda entry: entry.standing.behind.value if entry.standing else math.inf)
    return Ranking(
        paired.split, paired.receipts, paired.deciding, paired.comparable, entries, paired.notes
    )
