"""Rank answers by the cost that accepting them is expected to bring (Elkan, 2001).

An answer's doubt is `cost * (1 - confidence)`. Its score is 1 less that doubt over the highest
cost, so that scores lie in [0, 1] as confidences do, and equal them when all costs are equal.
"""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from demur.statistics.arrays import Floats, Ints


def class_costs(costs: Mapping[str, float] | None, classes: Sequence[str]) -> Floats:
    return np.array([(costs or {}).get(name, 1.0) for name in classes], np.float64)


def doubt_of(
    costs: Mapping[str, float] | None, classes: Sequence[str], predicted: Ints, confidence: Floats
) -> Floats:
    """From 0 to 1, over the highest cost."""
    prices = class_costs(costs, classes)
    doubt: Floats = prices[predicted] / prices.max() * (1 - confidence)
    return doubt


def scores(confidence: Floats, weight: Floats) -> Floats:
    """`weight` is each answer's cost over the highest."""
    return np.where(weight == 1, confidence, 1 - weight * (1 - confidence))


def lowest_confidence(score: Floats, weight: Floats) -> Floats:
    """The least confidence that reaches each score, to the last bit; infinity if none does.

    Inverting the formula would round differently, and serving would then disagree with the count
    of reviews at the threshold. Non-negative floats order as their bits do, so those are bisected.
    """
    failing = np.full(len(score), -1, np.int64)
    reaching = np.ones(len(score)).view(np.int64)
    while (reaching - failing > 1).any():
        middle = reaching - (reaching - failing) // 2
        reaches = scores(middle.view(np.float64), weight) >= score
        failing, reaching = np.where(reaches, failing, middle), np.where(reaches, middle, reaching)
    return np.where(score > 1, math.inf, reaching.view(np.float64))
