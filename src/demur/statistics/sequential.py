"""Watch a rate day after day, with a bound on false alarms however often one looks.

Each receipt with y events among m rows pays 1 + bet * (y / rate - m), whose mean is at most 1
while the true rate is at most `rate` (Waudby-Smith and Ramdas, 2024). For one row a receipt this
is the likelihood ratio of a higher rate. The payoffs are multiplied from each day on which a rise
could have begun, and those products are summed (the Shiryaev-Roberts e-detector; Shin, Ramdas and
Rinaldo, 2023). The sum has a mean of at most n after n days, so by Doob's inequality it reaches
n / level within them with a chance of at most `level`.
"""

import math
from dataclasses import dataclass

import numpy as np

from demur.statistics.arrays import Floats, Ints, sum_by
from demur.statistics.clumping import ClusterSums
from demur.statistics.intervals import Mean, Share

HORIZON = 200  # days, over which the level is spent
# How many times the rate may rise, and the weight on each guess. Only a large rise of a rare event
# can be told soon, while a mean of several events a receipt seldom so much as doubles.
RISES = np.array([[1.03], [1.1], [1.3], [1.8], [3.0], [8.0]])
SHARE_WEIGHTS = np.array([[0.005], [0.005], [0.1], [0.1], [0.69], [0.1]])
MEAN_WEIGHTS = np.array([[0.05], [0.2], [0.5], [0.15], [0.05], [0.05]])
# A capacity for such a mean is guaranteed only approximately, so it can be wrong from the outset.
# The first day then counts as this many more, in the sum and in its limit alike.
MEAN_HEAD_START = 50
MOST_STAKED = 0.9  # on one receipt, which keeps every payoff above 0
LOWEST_RATE = 1e-4


@dataclass(frozen=True)
class Series:
    """One entry a receipt: its `events` among its `rows`, and which of the `days` it came on.

    `most_rows` is the most that a receipt was known to have before the first day. With `images`
    the rate is a mean: each receipt is one row, and can have an event for each of its images.
    """

    events: Ints
    rows: Ints
    day: Ints
    days: int
    most_rows: int = 1
    images: Ints | None = None

    def pooled(self) -> Share | Mean:
        events, rows = self.events.astype(float), self.rows.astype(float)
        if self.images is None or not len(rows):
            return Share.of(events, rows)
        return Mean.of_flags(events, self.images.astype(float), rows)[0]

    def distinct(self) -> tuple[Ints, Ints, Ints, Ints]:
        """Each day, events and rows that occur together, and in how many receipts."""
        width = int(max(self.events.max(initial=0), self.rows.max(initial=0))) + 1
        keys = (self.day * width + self.events) * width + self.rows
        keys, receipts = np.unique(keys, return_counts=True)
        return keys // width**2, keys // width % width, keys % width, receipts

    def daily_sums(self) -> Floats:
        """A row for each field of `ClusterSums`, and a column for each day. They add up."""
        day, y, m, receipts = self.distinct()
        terms = (1, m, m * m, y, y * y, y * m)
        return np.array([sum_by(day, receipts * term, self.days) for term in terms])


def share_of(daily_sums: Floats) -> Share:
    return Share.of_sums(ClusterSums(*daily_sums.sum(axis=1)[:, None]))[0]


@dataclass(frozen=True)
class Rise:
    """Indices of days, and the events and rows from the one on which it `began` to the last."""

    began: int
    caught: int
    events: int
    rows: int


class Detector:
    """Is given the days in order, any number at a time, and keeps a few numbers for each.

    `usual` is what the series was like before the first day. It shapes only the power.
    """

    def __init__(self, rate: float, usual: Share | Mean | None = None) -> None:
        self._rate, self._most_rows = max(rate, LOWEST_RATE), 1
        # The best bet on a rise is about (rise - 1) * rate² / variance (Kelly, 1956).
        dispersion, self._weights, self._head_start = 1 - min(rate, 0.5), SHARE_WEIGHTS, 0
        if isinstance(usual, Mean):
            dispersion = (usual.variance + usual.jump**2) / (usual.amount + usual.jump)
            self._weights, self._head_start = MEAN_WEIGHTS, MEAN_HEAD_START
        self._bets = (RISES - 1) * self._rate / dispersion
        self._days: list[Floats] = []

    def add(self, series: Series) -> None:
        day, events, rows, receipts = series.distinct()
        # A bet must not depend on the day that it is about, or days without a large receipt would
        # get larger ones. So it changes only when a receipt is larger than all before it.
        largest = np.full(series.days, max(self._most_rows, series.most_rows))
        np.maximum.at(largest, day, rows)
        largest = np.maximum.accumulate(largest)
        self._most_rows = largest[-1]
        bets = np.minimum(self._bets, MOST_STAKED / largest[day])
        terms = receipts * np.vstack([events, rows, np.log1p(bets * (events / self._rate - rows))])
        self._days.append(np.array([sum_by(day, term, series.days) for term in terms]))

    def totals(self, since: int = 0) -> tuple[int, int]:
        """The events and the rows."""
        events, rows = np.hstack(self._days)[:2, since:].sum(axis=1)
        return int(events), int(rows)

    @property
    def log_payoffs(self) -> Floats:
        """Of shape (len(RISES), days)."""
        return np.hstack(self._days)[2:]

    def first_rise(self, level: float) -> Rise | None:
        """While the rate has not risen, one is found within HORIZON days with chance `level`."""
        through = np.cumsum(payoffs := self.log_payoffs, axis=1)
        before = through - payoffs
        starts = np.log1p(self._head_start * (np.arange(payoffs.shape[1]) == 0)) - before
        log_sums = through + np.logaddexp.accumulate(starts, axis=1) + np.log(self._weights)
        alarmed = np.logaddexp.reduce(log_sums) >= math.log((HORIZON + self._head_start) / level)
        if not alarmed.any():
            return None
        caught = int(alarmed.argmax())
        # The likeliest first day is the one from which the payoffs are largest (Page, 1954).
        began = int((through[:, [caught]] - before[:, : caught + 1]).max(axis=0).argmax())
        events, rows = self.totals(began)
        # Far past the horizon, the sum gets there by counting days alone.
        return Rise(began, caught, events, rows) if events else None
