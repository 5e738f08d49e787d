"""The work that a batch of new receipts stays within, 19 times in 20.

It covers both the luck of the batch and that of the validation split.
"""

import math
from bisect import bisect_left

import numpy as np
import scipy

from demur.statistics.intervals import Mean, Share, at_most, gamma_quantile
from demur.statistics.profile import Profile

STAFFING_LEVEL = 0.95
BETA_POINTS = 200


def beta_binomial_quantile(trials: int, a: float, b: float, level: float) -> int:
    """scipy.stats.betabinom.ppf, without the second that scipy.stats takes to import."""
    count = np.arange(trials + 1)
    log_mass = scipy.special.betaln(count + a, trials - count + b)
    log_mass -= scipy.special.betaln(count + 1, trials - count + 1)
    return int(np.searchsorted(np.cumsum(scipy.special.softmax(log_mass)), level))


def independent_work(reviewed: float, receipts: float, batch: int, spot_checks: float) -> int:
    """The rate below an order statistic is beta, so a batch's count is beta-binomial."""
    a, b = reviewed + 1, receipts - reviewed
    if b == 0:
        return batch
    if not spot_checks:
        return beta_binomial_quantile(batch, a, b, STAFFING_LEVEL)
    # The same mixture of binomials, with the spot checks added to each rate.
    rate = scipy.special.betaincinv(a, b, (np.arange(BETA_POINTS) + 0.5) / BETA_POINTS)
    work = rate + (1 - rate) * spot_checks
    return bisect_left(
        range(batch), STAFFING_LEVEL, key=lambda count: at_most(count, batch, work).mean()
    )


def clumped_work(reviews: Mean, batch: int, checked: float, clump: float) -> int:
    """`checked` units of the same receipts would be spot-checked, in clumps of `clump`."""
    scale = batch / reviews.total
    expected = (reviews.amount + reviews.jump) * scale
    variance = (reviews.spread + reviews.jump**2) * scale * (1 + scale)
    checks = checked * scale
    return math.ceil(gamma_quantile(expected + checks, variance + checks * clump, STAFFING_LEVEL))


def work_like(known: Profile, batch: int, spot_checks: float) -> int:
    """From a bundle's baseline alone, for a batch of any size."""
    if isinstance(reviews := known.reviews, Share):
        effective = reviews.hits / reviews.effect, reviews.total / reviews.effect
        return independent_work(*effective, batch, spot_checks)
    accepted = known.images - reviews.amount
    return clumped_work(reviews, batch, spot_checks * accepted, known.typical_cluster)
