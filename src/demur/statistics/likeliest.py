"""Rows that score only their likeliest classes, as a language model's API gives them."""

import numpy as np

from demur.statistics.arrays import Array, Bools, Floats
from demur.statistics.misreading import SUM_TOLERANCE, Kind

JUST_BELOW = 0.999


@np.errstate(over="ignore")
def _probabilities(scores: Array, kind: Kind) -> Floats:
    return np.exp(scores, dtype=np.float64) if kind == "logit" else scores.astype(np.float64)


def are_likeliest(scores: Array, kind: Kind) -> Bools:
    """Which rows lack some scores (NaN), and hold a share of 1 in the rest.

    Raw logits do not, since nothing says how far below them the others lie.
    """
    shares, absent = _probabilities(scores, kind), np.isnan(scores)
    total = np.nansum(shares, axis=1)
    most = 1 + SUM_TOLERANCE + 0.005 * (~absent).sum(axis=1)  # as when rounded to two decimals
    return np.asarray(
        absent.any(axis=1) & (total > 0) & (total <= most) & ~(shares < 0).any(axis=1)
    )


def completed(scores: Array, kind: Kind, floor: float) -> Floats:
    """In such rows the rest share what is left, and no class gets less than `floor`.

    They stay below the row's answer. Other rows stay as they are.
    """
    rows, whole = are_likeliest(scores, kind), scores.astype(np.float64)
    listed = _probabilities(scores[rows], kind)
    absent = np.isnan(listed)
    left = (1 - np.nansum(listed, axis=1)) / absent.sum(axis=1)
    top = np.maximum(np.nanmax(listed, axis=1), floor / JUST_BELOW)
    shares = np.fmax(np.where(absent, np.minimum(left, JUST_BELOW * top)[:, None], listed), floor)
    shares[np.arange(len(listed)), np.nan_to_num(listed).argmax(axis=1)] = top
    whole[rows] = np.log(shares) if kind == "logit" else shares / shares.sum(axis=1, keepdims=True)
    return whole
