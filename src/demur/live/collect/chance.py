"""Whether answers have come apart from their rows, as when only one column of a sheet is sorted."""

import math

import numpy as np

from demur.statistics.arrays import Floats, Ints

FEWEST_RECEIPTS, ODDS, STANDARD_ERRORS = 15, 1000, 3.5
# Reviewers err and models drift, so even the surest answer is not sure to be agreed with.
TRUST = 0.95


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
