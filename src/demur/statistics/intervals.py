"""Intervals and tests for rates whose rows come in clusters, such as the images of a receipt.

Every input here holds one total for each cluster, never one value for each row.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import scipy

from demur.statistics import clumping
from demur.statistics.arrays import Array, Floats
from demur.statistics.clumping import TAIL, ClusterSums, Values, cluster_sums, student
from demur.statistics.runs import WHOLE, Runs, by_run

# The chance of a false finding that a test, or a family of tests, is allowed.
ALPHA = 0.05
# Thousands of small slices have the same few counts.
_remembered = lru_cache(maxsize=4096)


@dataclass(frozen=True)
class Estimate:
    """A value with its 95% interval."""

    value: float
    low: float
    high: float

    def times(self, factor: float) -> "Estimate":
        return Estimate(self.value * factor, self.low * factor, self.high * factor)


def at_most(hits: Values, trials: Values, rate: Values) -> Array:
    """P(Binomial(trials, rate) <= hits), for counts that need not be whole."""
    misses = np.subtract(trials, hits)
    chance = scipy.special.betainc(np.maximum(misses, 1e-9), hits + 1, 1 - rate)
    return np.where(misses > 0, chance, 1.0)


@_remembered
def binomial_upper(hits: float, trials: float, tail: float) -> float:
    """The exact upper bound on a rate (Clopper and Pearson, 1934)."""
    return float(scipy.special.betainccinv(hits + 1, trials - hits, tail)) if hits < trials else 1.0


@_remembered
def fisher_p(hits: int, misses: int, other_hits: int, other_misses: int) -> float:
    """scipy.stats.fisher_exact's "greater", without the second that scipy.stats takes to import.

    Tables with the same margins have a chance in proportion to 1 / (a! b! c! d!).
    """
    lowest, highest = -min(hits, other_misses), min(misses, other_hits)
    rows = max(hits + misses + other_hits + other_misses, 1)
    expected = (misses * other_hits - hits * other_misses) // rows
    # Tables that are this far beyond both the seen and the expected one add nothing.
    reach = 10 * math.isqrt(highest - lowest) + 10
    first, last = max(lowest, min(expected, 0) - reach), min(highest, max(expected, 0) + reach)
    moved = np.arange(first, last + 1)
    cells = np.array([hits + moved, misses - moved, other_hits - moved, other_misses + moved])
    logs = scipy.special.gammaln(cells + 1).sum(axis=0)
    chances = np.exp(logs.min() - logs)
    return float(chances[moved >= 0].sum() / chances.sum())


@dataclass(frozen=True)
class Share:
    """`hits` among `total` rows that are worth `total / effect` independent ones."""

    hits: int
    total: int
    effect: float

    @classmethod
    def of(cls, hits: Floats, sizes: Floats) -> "Share":
        return cls.of_sums(cluster_sums(hits, sizes))[0]

    @classmethod
    @np.errstate(divide="ignore", invalid="ignore")  # in a slice without rows
    def of_sums(cls, sums: ClusterSums) -> list["Share"]:
        """One for each slice."""
        alone = np.equal(sums.size_squares, sums.rows)
        effect = np.where(alone, 1.0, 1.0 if alone.all() else clumping.design_effect(sums))
        return [cls(int(k), int(n), e) for k, n, e in by_run(sums.total, sums.rows, effect)]

    @property
    def opposite(self) -> "Share":
        return Share(self.total - self.hits, self.total, self.effect)

    def upper(self, tail: float) -> float:
        return binomial_upper(self.hits / self.effect, self.total / self.effect, tail)

    def estimate(self, tail: float = TAIL) -> Estimate:
        return Estimate(self.hits / self.total, 1 - self.opposite.upper(tail), self.upper(tail))

    def p_above(self, rate: float) -> float:
        """The p-value against a true share of at most `rate`."""
        return float(at_most(self.opposite.hits / self.effect, self.total / self.effect, 1 - rate))

    def p_above_share(self, other: "Share") -> float:
        """The p-value against a true share of at most `other`'s: Fisher's test, on effective rows.

        Counts are rounded against the finding.
        """
        hits, misses = self.hits / self.effect, self.opposite.hits / self.effect
        others, other_misses = other.hits / other.effect, other.opposite.hits / other.effect
        return fisher_p(
            math.floor(hits), math.ceil(misses), math.ceil(others), math.floor(other_misses)
        )


def gamma_quantile(mean: float, variance: float, level: float) -> float:
    if mean <= 0 or variance <= 0:
        return mean
    return float(scipy.special.gammaincinv(mean * mean / variance, level) * variance / mean)


@_remembered
def _widening(clusters: int) -> float:
    return float(student(clusters) / scipy.special.ndtri(1 - TAIL)) ** 2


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
    def _of(
        cls, amounts: Floats, per: Floats, runs: Runs, least_variance: Values, least_jump: Values
    ) -> list["Mean"]:
        """Each slice's ratio estimate of `amounts` for each of `per` (Cochran, 1977, ch. 6)."""
        amount, total, clusters = runs.sum(amounts), runs.sum(per), runs.lengths(len(per))
        residual = amounts - np.repeat(amount / total, clusters) * per
        variance = np.maximum(runs.dot(residual, residual), least_variance)
        jump = np.maximum(np.maximum.reduceat(residual, runs.starts), least_jump)
        return [cls(*each) for each in by_run(amount, total, variance, jump, clusters)]

    @classmethod
    def of_flags(cls, hits: Floats, sizes: Floats, per: Floats, runs: Runs = WHOLE) -> list["Mean"]:
        """Flagged rows for each of `per`, from clusters with `sizes` rows."""
        sums = cluster_sums(hits, sizes, runs)
        effect = clumping.flag_effect(sums)
        implied = clumping.independent_variance(sums, sums.total) * effect
        return cls._of(hits, per, runs, implied, effect)

    @classmethod
    def of_values(
        cls,
        amounts: Floats,
        squares: Floats,
        sizes: Floats,
        per: Floats,
        least_jump: float = 1.0,
        runs: Runs = WHOLE,
    ) -> list["Mean"]:
        """`amounts` and `squares` sum the values, and their squares, of each cluster's rows."""
        sums, row_squares = cluster_sums(amounts, sizes, runs), runs.sum(squares)
        within = clumping.correlation(sums, row_squares, runs.dot(squares, sizes))
        effect = clumping.kish_effect(clumping.typical_size(sums), within)
        implied = clumping.independent_variance(sums, row_squares) * effect
        return cls._of(amounts, per, runs, implied, least_jump)

    @property
    def spread(self) -> float:
        """The variance, widened when it rests on few clusters."""
        return self.variance * _widening(self.clusters)

    def upper(self, tail: float) -> float:
        mean, variance = self.amount + self.jump, self.spread + self.jump**2
        return gamma_quantile(mean, variance, 1 - tail) / self.total

    def lower(self, tail: float) -> float:
        if self.clusters < 2:
            return 0.0
        return gamma_quantile(self.amount, self.spread, tail) / self.total

    def estimate(self, tail: float = TAIL) -> Estimate:
        value = self.amount / self.total
        return Estimate(value, min(self.lower(tail), value), max(self.upper(tail), value))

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
