"""Intervals and tests for rates whose rows come in clusters, such as the images of a receipt.

Every input here holds one total for each cluster, never one value for each row.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy

from demur.statistics.arrays import Array, Floats
from demur.statistics.clumping import TAIL, Sums, student

# The chance of a false finding that a test, or a family of tests, is allowed.
ALPHA = 0.05


@dataclass(frozen=True)
class Estimate:
    """A value with its 95% interval."""

    value: float
    low: float
    high: float

    def times(self, factor: float) -> "Estimate":
        return Estimate(self.value * factor, self.low * factor, self.high * factor)


def at_most(hits: Any, trials: Any, rate: float) -> Array:
    """P(Binomial(trials, rate) <= hits), for counts that need not be whole."""
    misses = np.subtract(trials, hits)
    return np.where(
        misses > 0, scipy.special.betaincc(hits + 1, np.maximum(misses, 1e-9), rate), 1.0
    )


def binomial_upper(hits: float, trials: float, tail: float) -> float:
    """Clopper and Pearson's upper bound."""
    return float(scipy.special.betainccinv(hits + 1, trials - hits, tail)) if hits < trials else 1.0


@dataclass(frozen=True)
class Share:
    """`hits` among `total` rows that are worth `total / effect` independent ones."""

    hits: int
    total: int
    effect: float

    @classmethod
    def of(cls, hits: Floats, sizes: Floats) -> "Share":
        count, total = float(hits.sum()), float(sizes.sum())
        if total == 0 or sizes.max() == 1:
            return cls(int(count), int(total), 1.0)
        return cls(int(count), int(total), float(Sums.of(hits, sizes).design_effect))

    @property
    def opposite(self) -> "Share":
        return Share(self.total - self.hits, self.total, self.effect)

    def upper(self, tail: float) -> float:
        return binomial_upper(self.hits / self.effect, self.total / self.effect, tail)

    def estimate(self) -> Estimate:
        return Estimate(self.hits / self.total, 1 - self.opposite.upper(TAIL), self.upper(TAIL))

    def p_above(self, rate: float) -> float:
        """The p-value against a true share of at most `rate`."""
        return float(at_most(self.opposite.hits / self.effect, self.total / self.effect, 1 - rate))

    def p_above_share(self, other: "Share") -> float:
        """The p-value against a true share of at most `other`'s: Fisher's test, on effective rows.

        Counts are rounded against the finding.
        """
        hits, misses = self.hits / self.effect, self.opposite.hits / self.effect
        others, other_misses = other.hits / other.effect, other.opposite.hits / other.effect
        a, b, c, d = (
            math.floor(hits),
            math.ceil(misses),
            math.ceil(others),
            math.floor(other_misses),
        )
        shifts = np.arange(-min(a, d), min(b, c) + 1)
        cells = np.array([a + shifts, b - shifts, c - shifts, d + shifts])
        return float(
            scipy.special.softmax(-scipy.special.gammaln(cells + 1).sum(axis=0))[shifts >= 0].sum()
        )


def gamma_quantile(mean: float, variance: float, level: float) -> float:
    if mean <= 0 or variance <= 0:
        return mean
    return float(scipy.special.gammaincinv(mean * mean / variance, level) * variance / mean)


@dataclass(frozen=True)
class Mean:
    """A skewed, non-negative `amount` over `total` rows, such as losses or reviews.

    Its bounds are gamma quantiles. The upper one allows for one unseen cluster that adds `jump`
    (Fay and Feuer, 1997), which a normal bound does not.
    """

    amount: float
    total: float
    variance: float
    jump: float
    clusters: int

    @classmethod
    def of(cls, amounts: Floats, per: Floats, rows: Sums, least_jump: float = 1.0) -> "Mean":
        """The mean of `amounts` for each of `per`. `rows` sums the same amounts over their rows."""
        amount, total = float(amounts.sum()), float(per.sum())
        residual = amounts - amount / total * per
        variance = max(np.square(residual).sum(), rows.independent * rows.expected_effect)
        return cls(amount, total, float(variance), max(float(residual.max()), least_jump), len(per))

    @property
    def spread(self) -> float:
        """The variance, widened when it rests on few clusters."""
        return self.variance * float(student(self.clusters) / scipy.special.ndtri(1 - TAIL)) ** 2

    def upper(self, tail: float) -> float:
        mean, variance = self.amount + self.jump, self.spread + self.jump**2
        return gamma_quantile(mean, variance, 1 - tail) / self.total

    def lower(self, tail: float) -> float:
        if self.clusters < 2:
            return 0.0
        return gamma_quantile(self.amount, self.spread, tail) / self.total

    def estimate(self) -> Estimate:
        value = self.amount / self.total
        return Estimate(value, min(self.lower(TAIL), value), max(self.upper(TAIL), value))

    def p_above(self, rate: float) -> float:
        """The p-value against a true mean of at most `rate`."""
        if self.amount == 0 or self.clusters < 2:
            return 1.0
        scale = max(self.spread / self.amount, 1)  # equal amounts are no proof of a constant
        return float(scipy.special.gammainc(self.amount / scale, rate * self.total / scale))

    def p_above_mean(self, other: "Mean") -> float:
        """The p-value against a true mean of at most `other`'s, from a ratio of two gammas."""
        if self.amount == 0 or self.clusters < 2:
            return 1.0
        scale = (self.spread + self.jump**2) / self.amount
        other_amount = other.amount + other.jump
        other_scale = (other.spread + other.jump**2) / other_amount
        mine, theirs = self.total / scale, other.total / other_scale
        shapes = self.amount / scale, other_amount / other_scale
        return float(scipy.special.betainc(*shapes, mine / (mine + theirs)))


def holm(p_values: Sequence[float]) -> list[float]:
    """P-values adjusted for how many were looked at (Holm, 1979)."""
    order = np.argsort(p_values, kind="stable")
    adjusted = np.empty(len(order))
    scaled = np.asarray(p_values, dtype=float)[order] * np.arange(len(order), 0, -1)
    adjusted[order] = np.minimum(np.maximum.accumulate(scaled), 1)
    return [float(p) for p in adjusted]
