"""False alarms and delays of monitoring over time, in seeded simulations of 200 days."""

from dataclasses import replace

import numpy as np

from demur.live.monitor import over_time
from demur.policy.budget import Budget
from tests.live.simulated import Rates, listed, over_days, traffic, with_levels
from tests.simulation import DRAWS

random = np.random.default_rng(1)


def first_alarm(usual, budget, *stretches):
    seen = traffic(usual.bundle(random, budget), *stretches)
    found = over_days(with_levels(over_time, listed(seen)), seen)
    return min((alarm.rise.caught + 1 for alarm in found), default=np.inf)


def delays(what, usual, budget, receipts, **change):
    for quiet in (0, 100):
        days = []
        for _ in range(DRAWS):
            risen = replace(usual, **change).draw(random, 60, receipts, quiet)
            days.append(first_alarm(usual, budget, usual.draw(random, quiet, receipts), risen))
        # An alarm before the rise has not caught it.
        median = np.median([day - quiet if day > quiet else np.inf for day in days])
        print(f"After {quiet} quiet days, {what} takes a median of {median:g} days.")


# 22 receipts a day, of which a tenth are reviewed, leave about 20 checked accepts.
usual, budget = Rates(), Budget(10, 0.02, 0.95)
false = np.isfinite([first_alarm(usual, budget, usual.draw(random, 200, 22)) for _ in range(DRAWS)])
print(f"At the budgets exactly, {false.mean():.2%} of {DRAWS:,} runs of 200 days raise any alarm.")
delays("a rise of the risk to 6%", usual, budget, 22, wrong=0.06)
