"""Synthetic populations of receipts whose true rates are known exactly.

Draws are taken with replacement from a large finite population, so its rates are the truth.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy import special, stats

from demur.statistics.units import Grouping, Units

DRAWS = 2000


def falling(rank):
    """The chance of an error at each rank of confidence, from 0 (lowest) to 1."""
    return 0.004 + 0.35 * (1 - rank) ** 4


def bumpy(rank):
    """Not monotone: the most confident answers, and a band in the middle, are often wrong."""
    return falling(rank) + 0.1 * (rank > 0.97) + 0.05 * (abs(rank - 0.6) < 0.04)


@dataclass(frozen=True)
class Sample:
    confidence: np.ndarray
    correct: np.ndarray
    receipt: np.ndarray

    @property
    def grouping(self):
        return Grouping(self.receipt, self.receipt)

    def units(self, unit):
        return Units.of(self.confidence, ~self.correct, self.grouping, unit)


class World:
    """Images of one receipt share most of their confidence, and often their luck.

    With `large`, that share of the receipts has `most_images` and the rest have one.
    """

    def __init__(self, errors=falling, most_images=6, correlation=0.7, large=None):
        random, receipts = np.random.default_rng(0), 300_000
        self.sizes = random.integers(1, most_images + 1, receipts)
        if large:
            self.sizes = np.where(random.random(receipts) < large, most_images, 1)
        self.starts = np.cumsum(self.sizes) - self.sizes
        receipt = np.repeat(np.arange(receipts), self.sizes)
        shared, own = (
            random.standard_normal(receipts)[receipt],
            random.standard_normal(len(receipt)),
        )
        rank = special.ndtr(correlation**0.5 * shared + (1 - correlation) ** 0.5 * own)
        together = (random.random(receipts) < correlation)[receipt]
        luck = np.where(together, random.random(receipts)[receipt], random.random(len(receipt)))
        self.all = Sample(1 - 0.6 * (1 - rank) ** 2, luck >= errors(rank), receipt)
        self._curves = {unit: self.all.units(unit).curve for unit in ("receipt", "image")}

    def draw(self, random, receipts):
        chosen = random.integers(len(self.sizes), size=receipts)
        sizes = self.sizes[chosen]
        receipt = np.repeat(np.arange(receipts), sizes)
        rows = (self.starts[chosen] - np.cumsum(sizes) + sizes)[receipt] + np.arange(len(receipt))
        return Sample(self.all.confidence[rows], self.all.correct[rows], receipt)

    def truth(self, thresholds, unit):
        """The true reviews per 100, risk (0 if nothing is accepted) and coverage of each."""
        curve = self._curves[unit]
        at = np.searchsorted(-curve.threshold, -np.asarray(thresholds), "right")
        accepted, wrong = np.r_[0, curve.accepted][at], np.r_[0, curve.wrong][at]
        reviews = 100 * (curve.accepted[-1] - accepted) / len(self.sizes)
        return reviews, wrong / np.maximum(accepted, 1), accepted / curve.accepted[-1]

    def best_coverage(self, max_risk, unit):
        curve = self._curves[unit]
        return curve.accepted[curve.wrong <= max_risk * curve.accepted].max() / curve.accepted[-1]


world = cache(World)


def at_most(events, rate):
    """Whether a one-sided binomial test at 0.001 lets these events have at most `rate`."""
    assert len(events) >= DRAWS
    return stats.binomtest(int(np.sum(events)), len(events), rate, "greater").pvalue >= 0.001


def overconfident(random, rows, classes, temperature=2.0, spread=3.0):
    """Logits and labels whose best temperature is `temperature`."""
    true = spread * random.standard_normal((rows, classes), dtype=np.float32)
    labels = (true + random.gumbel(size=true.shape).astype(np.float32)).argmax(axis=1)
    return true * np.float32(temperature), labels


def distorted(random, rows, classes, bias=1.0, slopes=0.2, mixing=0.3):
    """Overconfident logits whose classes are also shifted, stretched and mixed by these amounts."""
    logits, labels = overconfident(random, rows, classes)
    matrix = np.diag(np.exp(slopes * random.standard_normal(classes)))
    matrix += mixing / classes**0.5 * random.standard_normal((classes, classes))
    shift = 2 * bias * random.standard_normal(classes)
    return (logits @ matrix + shift).astype(np.float32), labels


def best_temperature(logits, labels):
    """An independent float64 root of the NLL's slope."""
    from scipy.optimize import brentq

    def slope(log_t):
        total = 0.0
        for at in range(0, len(labels), 5000):
            z = np.asarray(logits[at : at + 5000], np.float64)
            expected = (special.softmax(z / np.exp(log_t), axis=1) * z).sum(axis=1)
            total += (expected - z[np.arange(len(z)), labels[at : at + 5000]]).sum()
        return total

    return float(np.exp(brentq(slope, -3, 3, xtol=1e-11)))
