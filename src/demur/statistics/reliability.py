"""Reliability bins and the expected calibration error."""

from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np

from demur.errors import InputError
from demur.statistics.arrays import Bools, Floats, Ints, as_outcomes, sum_by

MOST_BINS = 100_000


@dataclass(frozen=True)
class Bin:
    low: float
    high: float
    count: int
    confidence: float
    accuracy: float


def bin_index(values: Floats, bins: int) -> Ints:
    """Equal-width bins (low, high], with 0 in the first and 1 in the last."""
    index: Ints = np.ceil(values * bins).astype(np.intp)
    index -= 1
    return np.clip(index, 0, bins - 1, out=index)


def adaptive_edges(confidence: Floats, bins: int) -> Floats:
    """Upper edges of bins of about equal count. Equal confidences share a bin."""
    last = -(-np.arange(1, bins + 1) * len(confidence) // bins) - 1
    return np.unique(np.sort(confidence)[last])


def reliability(confidence: Floats, correct: Bools, bins: int, adaptive: bool) -> list[Bin]:
    """The bins that hold anything."""
    if adaptive:
        highs = adaptive_edges(confidence, bins)
        index = np.searchsorted(highs, confidence)
    else:
        highs, index = np.arange(1, bins + 1) / bins, bin_index(confidence, bins)
    lows = np.r_[confidence.min() if adaptive else 0.0, highs[:-1]]
    count, mass, hits = (sum_by(index, values) for values in (None, confidence, correct))
    return [
        Bin(float(lows[b]), float(highs[b]), int(n), float(mass[b] / n), float(hits[b] / n))
        for b, n in enumerate(count)
        if n
    ]


def ece(confidence: Any, correct: Any, bins: int = 15, adaptive: bool = False) -> float:
    """The count-weighted mean gap between accuracy and confidence, over bins.

    Bins have equal width, or about equal counts when `adaptive`.
    """
    scores, right = as_outcomes(confidence, correct)
    if not isinstance(bins, Integral) or not 1 <= bins <= MOST_BINS:
        raise InputError(f"bins is {bins!r}. Give a whole number from 1 to {MOST_BINS:,}.")
    edges = adaptive_edges(scores, bins) if adaptive else None
    index = bin_index(scores, bins) if edges is None else np.searchsorted(edges, scores)
    return float(np.abs(sum_by(index, right - scores, bins)).sum() / len(scores))
