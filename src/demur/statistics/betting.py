"""A test of a bounded mean that is valid whatever the distribution, and however few the clusters.

Let each cluster's excess x over a budget be at most 1. If the true mean of x is 0 or more, the
wealth Π(1 - stake * x) has a mean of at most 1, and so has its average over several stakes. By
Markov's inequality 1 / wealth is then a p-value (Waudby-Smith and Ramdas, 2024). The stakes are
constant, so the order of the clusters does not count.
"""

import math

import numpy as np

from demur.statistics.arrays import Array, Floats

POWERS = np.array([0, 0.25, 0.5])
HIGHEST_STAKE = 0.95  # a stake of 1 would be ruined by one worst cluster


def stakes(clusters: float, rate: float, most: float) -> Floats:
    """For totals of mean `rate` that can reach `most`. They need no data, and shape only the power.

    The best stake is about sqrt(2 log(1 / delta) / (clusters * variance)). These span the variance
    of totals that are all or nothing, down to that of totals that are 0 or 1.
    """
    widest = max(rate, 1e-12) / max(most - rate, 1e-12)
    best = math.sqrt(2 * math.log(20) / (clusters * widest)) * most**POWERS
    below_one: Floats = np.minimum(-np.expm1(-best), HIGHEST_STAKE)
    return below_one


def log_gain(excess: Array, stake: float) -> Array:
    gain: Array = np.log1p(-stake * excess)
    return gain


def p_value(log_wealth: Array) -> Array:
    """From the log of the wealth under each stake, along the first axis."""
    log_mean = np.logaddexp.reduce(log_wealth, axis=0) - math.log(len(log_wealth))
    p_values: Array = np.exp(-np.maximum(log_mean, 0))
    return p_values
