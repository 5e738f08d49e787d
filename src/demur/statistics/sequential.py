"""Watch a rate day after day, with a bound on false alarms however often one looks.

Each receipt with y events among m rows pays 1 + bet * (y / rate - m), whose mean is at most 1
while the true rate is at most `rate` (Waudby-Smith and Ramdas, 2024). For one row a receipt this
is the likelihood ratio of a higher rate. The payoffs of each day are multiplied and summed over all
days on which a rise could have begun (the Shiryaev-Roberts e-detector; Shin, Ramdas and Rinaldo,
2023). That sum has a mean of at most n after n days, so by Doob's inequality it reaches
n / level within them with a chance of at most `level`.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from demur.statistics.arrays import Floats

HORIZON = 200  # days, over which the level is spent
# How many times the rate may rise, and the weight on each of those guesses.
RISES, WEIGHTS = np.array([1.3, 1.8, 3.0, 8.0]), np.array([0.1, 0.1, 0.7, 0.1])
MOST_STAKED = 0.9  # on one receipt, which keeps every payoff above 0


@dataclass(frozen=True)
class Day:
    """One entry a receipt."""

    events: Floats
    rows: Floats

    @property
    def opposite(self) -> "Day":
        return Day(self.rows - self.events, self.rows)


@dataclass(frozen=True)
class Rise:
    """Indices of days. `ongoing` is whether the evidence still stands on the last one."""

    began: int
    caught: int
    ongoing: bool


def log_payoffs(day: Day, rate: float) -> Floats:
    """One for each of RISES."""
    if not day.rows.any():
        return np.zeros(len(RISES))
    bets = (RISES - 1) * rate / (1 - min(rate, 0.5))
    bets = np.minimum(bets, MOST_STAKED / day.rows.max())
    logs: Floats = np.log1p(bets[:, None] * (day.events / rate - day.rows)).sum(axis=1)
    return logs


def first_rise(days: Sequence[Day], rate: float, level: float) -> Rise | None:
    """While the rate is at most `rate`, a rise is found within HORIZON days with chance `level`."""
    payoffs, alarm = [log_payoffs(day, rate) for day in days], math.log(HORIZON / level)
    log_sums, caught, evidence = np.full(len(RISES), -np.inf), None, -math.inf
    for index, payoff in enumerate(payoffs):
        # The cap only lowers the sums, and lets the evidence fade once a fault is mended.
        log_sums = np.minimum(np.logaddexp(log_sums, 0) + payoff, alarm + 5)
        evidence = np.logaddexp.reduce(log_sums + np.log(WEIGHTS))
        if caught is None and evidence >= alarm:
            caught = index
    if caught is None:
        return None
    # The likeliest first day is the one from which the payoffs are largest (Page, 1954).
    since = np.cumsum(payoffs[caught::-1], axis=0).max(axis=1)
    return Rise(caught - int(since.argmax()), caught, bool(evidence >= alarm))
