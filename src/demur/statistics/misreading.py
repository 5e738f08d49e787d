"""What a block of scores is. Every way into demur asks here, so all of them agree.

A column's name says whether scores are logits or probabilities. The values can only contradict it.
"""

import re
from collections.abc import Sequence
from typing import Literal

import numpy as np

from demur.statistics.arrays import Array, Bools, Floats
from demur.statistics.blocks import spans

Kind = Literal["logit", "prob"]

SUM_TOLERANCE = 0.01
MOST_LOST_TO_ROUNDING = 0.25
# Evidence is counted in powers of ten against a real model's logits looking so by chance.
ENOUGH_EVIDENCE = 5
ENOUGH_ORDERED_ROWS = 50
ENOUGH_PROPER_ROWS = 20
SAMPLED_VALUES = 1 << 14
RANK_NAME = re.compile(r".*\d.*|.*(top|best|max|first|second|third).*|", re.IGNORECASE)

RENAME = (
    "Give the scores from before the {}, or pass these as probabilities: in columns named "
    "prob_<class>, or under the name `probabilities`."
)
SOFTMAX = (
    "The logits lie between 0 and 1 and sum to 1, so they look like probabilities. "
    + RENAME.format("softmax")
)
SOME_SOFTMAX = (
    "About {:.0%} of the rows of logits lie between 0 and 1 and sum to 1, so they look like "
    "probabilities. Give the scores from before the softmax on every row."
)
PERCENTAGES = (
    "The logits lie between 0 and 100 and sum to 100, so they look like percentages. Give the "
    "scores from before the softmax, or divide these by 100 and pass them as probabilities."
)
LONE_SIGMOID = (
    "The logits all lie between 0 and 1, so they look like probabilities. "
    + RENAME.format("sigmoid")
)
SIGMOIDS = (
    "The logits all lie between 0 and 1, so they look like probabilities from a sigmoid on each "
    "class. Give the scores from before the sigmoid."
)
RANKS = (
    "Every row's scores stand in order of size, so the columns look like ranks (best, second, "
    "third) and not classes. Give each class's score in a column of its own, unsorted."
)
TOP_PROBABILITY = (
    "The one probability is never below 0.5, so it looks like the predicted class's probability "
    "and not one fixed class's. Give the same class's probability on every row, and name that "
    "class, as in prob_1."
)


def _rounded_to(scores: Array, decimals: int) -> Bools:
    scaled = scores.astype(np.float64) * 10**decimals
    return np.asarray((np.abs(scaled - np.rint(scaled)) < 2e-7 * 10**decimals).all(axis=1))


@np.errstate(invalid="ignore", over="ignore")
def are_probabilities(scores: Array) -> Bools:
    """Which rows are non-negative and sum to 1, as nearly as their own rounding allows."""
    miss = np.abs(scores.sum(axis=1, dtype=np.float64) - 1) - 1e-6
    close = miss <= SUM_TOLERANCE
    for decimals in (2, 3, 4):
        slack = min(scores.shape[1] * 0.5 / 10**decimals, MOST_LOST_TO_ROUNDING)
        rows = np.flatnonzero(~close & (miss <= slack))
        close[rows] = _rounded_to(scores[rows], decimals)
    return np.asarray(close & (scores >= 0).all(axis=1))


def are_percentages(scores: Array) -> Bools:
    return are_probabilities(scores / 100)


def _finite(block: Array) -> Array:
    rows: Array = block[np.isfinite(block).all(axis=1)]
    return rows


def _sample(scores: Array) -> Floats:
    """Finite rows from all over the block, as many as it takes to judge."""
    most = max(4 * ENOUGH_ORDERED_ROWS, SAMPLED_VALUES // scores.shape[1])
    rows = np.linspace(0, len(scores) - 1, min(most, len(scores))).astype(np.intp)
    return _finite(scores[rows]).astype(np.float64)


def _all_within(scores: Array, low: float, high: float) -> bool:
    blocks = (_finite(scores[span]) for span in spans(scores))
    return not any(((block < low) | (block > high)).any() for block in blocks)


def _telling(rows: Floats) -> Floats:
    """A repeated row is no new evidence, and whole numbers such as (0, 1, 0) are fair logits."""
    fractional = rows[(rows % 1 > 0).any(axis=1)]
    return np.unique(fractional, axis=0) if len(fractional) > 1 else fractional


def _evidence(rows: Floats) -> float:
    """How unlikely real logits are to give these rows, which all lie between 0 and 1."""
    rows = _telling(rows)
    at_the_ends = (np.abs(rows - 0.5) > 0.45).all(axis=1)
    weight = np.where(at_the_ends, 1.0, 0.3 if rows.shape[1] == 1 else 0.6)
    if rows.shape[1] > 1:
        weight[are_probabilities(rows)] = 2
        decimals = 4 - np.sum([_rounded_to(rows, each) for each in (1, 2, 3)], axis=0)
        exact = np.abs(rows.sum(axis=1) - 1) < 2e-6
        weight[exact] = decimals[exact] + min(rows.shape[1], 3)
    return float(weight.sum())


def _disguise(scores: Array, sample: Floats, whole: bool) -> str | None:
    lone = scores.shape[1] == 1
    inside = sample[((sample >= 0) & (sample <= 1)).all(axis=1)]
    if len(inside) == len(sample) and _all_within(scores, 0, 1):
        # A lone logit z is stored as (0, z).
        padded = scores.shape[1] == 2 and not sample[:, 0].any()
        if whole or _evidence(sample[:, 1:] if padded else sample) >= ENOUGH_EVIDENCE:
            if lone or padded:
                return LONE_SIGMOID
            return SOFTMAX if are_probabilities(sample).mean() > 0.5 else SIGMOIDS
    if lone:
        return None
    if sample.min() >= 0 and are_percentages(sample).all():
        return PERCENTAGES if _evidence(sample / 100) >= 2 * ENOUGH_EVIDENCE else None
    proper = inside[np.abs(inside.sum(axis=1) - 1) < 1e-3]
    if len(proper) >= len(sample) / 10 and len(_telling(proper)) >= ENOUGH_PROPER_ROWS:
        return SOME_SOFTMAX.format(len(proper) / len(sample))
    return None


def _are_ranks(scores: Array, sample: Floats, names: Sequence[str] | None) -> bool:
    """Two columns in order are only a batch of one class, so it takes three."""
    if scores.shape[1] < 3 or len(sample) < ENOUGH_ORDERED_ROWS:
        return False
    for step in (1, -1):
        falling = sample[:, ::step]
        if (falling[:, :-1] >= falling[:, 1:]).all() and all(map(RANK_NAME.fullmatch, names or ())):
            strictly = falling[(falling[:, 0] > falling[:, 1]) & (falling[:, 1] > falling[:, 2])]
            blocks = (scores[span][:, ::step] for span in spans(scores))
            return len(np.unique(strictly, axis=0)) >= ENOUGH_ORDERED_ROWS and not any(
                (block[:, :-1] < block[:, 1:]).any() for block in blocks
            )
    return False


def misreading(
    scores: Array, kind: Kind, names: Sequence[str] | None = None, *, whole: bool = False
) -> str | None:
    """Why (rows, columns) scores cannot be what their name says, with the remedy. Else None.

    `names` are the classes that the columns name, if they do. A few live rows can look odd by
    chance and get the benefit of the doubt. The `whole` of a study does not.
    """
    few = len(scores) < ENOUGH_PROPER_ROWS
    if not scores.size or (few and scores.min() < 0) or not len(sample := _sample(scores)):
        return None
    if kind == "logit" and (disguise := _disguise(scores, sample, whole)):
        return disguise
    if kind == "prob" and scores.shape[1] == 1 and not (names and names[0]):
        enough = len(np.unique(sample)) >= (
            ENOUGH_ORDERED_ROWS // 5 if whole else ENOUGH_ORDERED_ROWS
        )
        return TOP_PROBABILITY if enough and _all_within(scores, 0.5, 1) else None
    return RANKS if _are_ranks(scores, sample, names) else None
