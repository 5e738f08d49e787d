"""False alarms and delays of monitoring over time, in seeded simulations of 200 days."""

import numpy as np

from demur.live.monitor import over_time
from demur.policy.budget import Budget
from tests.live.simulated import Rates, listed, over_days, traffic, with_levels
from tests.simulation import DRAWS

# 22 receipts a day, of which a tenth are reviewed, leave about 20 checked accepts.
RECEIPTS, BUDGET, USUAL, RISEN = 22, Budget(10, 0.02, 0.95), Rates(), Rates(wrong=0.06)
random = np.random.default_rng(1)


def first_alarm(quiet, risen):
    days = USUAL.draw(random, quiet, RECEIPTS), RISEN.draw(random, risen, RECEIPTS, quiet)
    seen = traffic(USUAL.bundle(random, BUDGET), *days)
    found = over_days(with_levels(over_time, listed(seen)), seen)
    return min((alarm.rise.caught + 1 for alarm in found), default=np.inf)


false = np.isfinite([first_alarm(200, 0) for _ in range(DRAWS)]).mean()
print(f"At the budgets exactly, {false:.2%} of {DRAWS:,} runs of 200 days raise any alarm.")
for quiet in (0, 100):
    delays = np.array([first_alarm(quiet, 60) for _ in range(DRAWS)], float) - quiet
    delays[delays <= 0] = np.inf  # an alarm before the rise has not caught it
    print(f"After {quiet} quiet days, a rise to 6% takes a median of {np.median(delays):g} days.")
