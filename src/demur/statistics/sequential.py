"""Watch a rate day after day, with a bound on false alarms however often one looks.

Each receipt with y events among m rows pays 1 + bet * (y / rate - m), whose mean is at most 1
while the true rate is at most `rate` (Waudby-Smith and Ramdas, 2024). For one row a receipt this
is the likelihood ratio of a higher rate. The payoffs are multiplied from each day on which a rise
could have begun, and those products are summed (the Shiryaev-Roberts e-detector; Shin, Ramdas and
Rinaldo, 2023). The sum has a mean of at most n after n days, so by Doob's inequality it reaches
n / level within them with a chance of at most `level`.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from demur.statistics.arrays import Bools, Floats, Ints, sum_by

HORIZON = 200  # days, over which the level is spent
# How many times the rate may rise, and the weight on each of those guesses.
RISES, WEIGHTS = np.array([[1.3], [1.8], [3.0], [8.0]]), np.array([[0.1], [0.1], [0.7], [0.1]])
MOST_STAKED = 0.9  # on one receipt, which keeps every payoff above 0
LOWEST_RATE = 1e-4


@dataclass(frozen=True)
class Series:
    """One entry a receipt: its `events` among its `rows`, and which of the `days` it came on.

    `most_rows` is the most that a receipt was known to have before the first day.
    """

    events: Floats
    rows: Floats
    day: Ints
    days: int
    most_rows: int = 1

    @property
    def opposite(self) -> "Series":
        return replace(self, events=self.rows - self.events)

    def where(self, chosen: Bools) -> "Series":
        return replace(
            self, events=self.events[chosen], rows=self.rows[chosen], day=self.day[chosen]
        )


@dataclass(frozen=True)
class Rise:
    """Indices of days, and the events and rows from the one on which it `began` to the last."""

    began: int
    caught: int
    events: int
    rows: int


def log_payoffs(series: Series, rate: float) -> Floats:
    """Of shape (len(RISES), days)."""
    # A bet must not depend on the day that it is about, or days without a large receipt would get
    # larger ones. So it changes only when a receipt is larger than all before it.
    largest = np.full(series.days, float(series.most_rows))
    np.maximum.at(largest, series.day, series.rows)
    largest = np.maximum.accumulate(largest)
    bets = np.minimum((RISES - 1) * rate / (1 - min(rate, 0.5)), MOST_STAKED / largest)
    excess = series.events / rate - series.rows
    return np.array(
        [sum_by(series.day, np.log1p(b[series.day] * excess), series.days) for b in bets]
    )


def first_rise(series: Series, rate: float, level: float) -> Rise | None:
    """While the rate is at most `rate`, a rise is found within HORIZON days with chance `level`."""
    payoffs = log_payoffs(series, max(rate, LOWEST_RATE))
    through = np.cumsum(payoffs, axis=1)
    before = through - payoffs
    log_sums = through + np.logaddexp.accumulate(-before, axis=1)
    alarmed = np.logaddexp.reduce(log_sums + np.log(WEIGHTS)) >= math.log(HORIZON / level)
    if not alarmed.any():
        return None
    caught = int(alarmed.argmax())
    # The likeliest first day is the one from which the payoffs are largest (Page, 1954).
    began = int((through[:, [caught]] - before[:, : caught + 1]).max(axis=0).argmax())
    since = series.where(series.day >= began)
    return Rise(began, caught, int(since.events.sum()), int(since.rows.sum()))
