"""Whether answers have come apart from their rows, as when only one column of a sheet is sorted."""

import math
from collections.abc import Sequence
from difflib import SequenceMatcher

import numpy as np

from demur.statistics.arrays import Floats, Ints

FEWEST_RECEIPTS, ODDS, STANDARD_ERRORS = 15, 1000, 3.5
# Reviewers err and models drift, so even the surest answer is not sure to be agreed with.
TRUST = 0.95
# On a scale of 0 to 1, how much more a text must be like its own row's than like another's.
CLOSER, MOST_COMPARED, LONGEST_COMPARED = 0.15, 500, 100


def only_by_chance(labels: Ints, predicted: Ints, confidence: Floats) -> bool:
    """Of one image a receipt. The labels agree with the model about as often as shuffled ones
    would, and shuffling explains them far better than the model's confidences do.
    """
    if len(labels) < FEWEST_RECEIPTS:
        return False
    agrees = labels == predicted
    shares = np.bincount(labels, minlength=int(predicted.max()) + 1) / len(labels)
    shuffled = np.clip(shares[predicted], 1e-3, 1 - 1e-3)
    sound = np.maximum(TRUST * confidence, shuffled)
    log_odds = np.log(np.where(agrees, shuffled / sound, (1 - shuffled) / (1 - sound))).sum()
    gap = abs(agrees.sum() - shuffled.sum()) / math.sqrt((shuffled * (1 - shuffled)).sum())
    return bool(log_odds > math.log(ODDS) and gap < STANDARD_ERRORS)


def are_corrections(labels: Sequence[str], values: Sequence[str]) -> bool:
    """Whether labels resemble their own values, as in a sheet with only the wrong ones retyped."""
    texts = [
        [text[:LONGEST_COMPARED] for text in each[:MOST_COMPARED]] for each in (labels, values)
    ]

    def likeness(order: Ints) -> float:
        pairs = zip(texts[0], (texts[1][at] for at in order), strict=True)
        return float(np.mean([SequenceMatcher(None, *pair).ratio() for pair in pairs]))

    own = np.arange(len(texts[0]))
    return likeness(own) > likeness(np.random.default_rng(0).permutation(own)) + CLOSER
