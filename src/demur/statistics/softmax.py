"""Stable softmax quantities in float64, for logits of shape (n, classes)."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from demur.statistics.arguments import as_labels, as_logits
from demur.statistics.arrays import (
    Array,
    Floats,
    Ints,
    as_temperature,
    sum_by,
)
from demur.statistics.blocks import Logits, gaps, require_finite, spans
from demur.statistics.reliability import bin_index

Temperatures = float | Floats


def scaled_gaps(block: Array, temperature: Temperatures, span: slice) -> Array:
    with np.errstate(over="ignore"):  # a gap of minus infinity is a probability of 0
        scaled = gaps(block)
        scaled /= temperature[span] if isinstance(temperature, np.ndarray) else temperature
    return scaled


def block_confidence(block: Array, temperature: Temperatures, span: slice) -> Floats:
    """The largest probability of each row.

    The sum is taken in fixed point. Integers add up alike in any order, so a row gets the same
    bits alone or in any batch and with its classes in any order, and equal rows always tie.
    """
    weights = scaled_gaps(block, temperature, span)
    np.exp(weights, out=weights)
    one = 2.0 ** (63 - block.shape[1].bit_length())
    weights *= one
    confidence: Floats = one / weights.astype(np.int64).sum(axis=0)
    return confidence


def confidences(logits: Any, T: float) -> Floats:
    """The largest probability of softmax(logits / T) for each row, as float64."""
    checked, temperature = as_logits(logits), as_temperature(T)
    confidence = np.empty(len(checked))
    for span in spans(checked):
        require_finite(checked[span], span)
        confidence[span] = block_confidence(checked[span], temperature, span)
    return confidence


def losses(logits: Logits, labels: Ints, temperature: Temperatures) -> Floats:
    """Each row's negative log-likelihood."""
    loss = np.empty(len(labels))
    for span in spans(logits):
        block = logits[span]
        require_finite(block, span)
        scaled = scaled_gaps(block, temperature, span)
        true = scaled[labels[span], np.arange(len(block))]
        loss[span] = np.log(np.exp(scaled, out=scaled).sum(axis=0)) - true
    return loss


def nll(logits: Any, labels: Any, T: float) -> float:
    """The mean negative log-likelihood of `labels` under softmax(logits / T)."""
    checked = as_logits(logits)
    return float(losses(checked, as_labels(labels, *checked.shape), as_temperature(T)).mean())


@dataclass(frozen=True)
class RowScores:
    """Proper scores of each row, and the one metric that needs every class's probability."""

    confidence: Floats
    nll: Floats
    brier: Floats
    classwise_ece: float


def score_rows(logits: Logits, labels: Ints, temperature: Temperatures, bins: int) -> RowScores:
    """Brier is the squared distance to the one-hot label, summed over classes: 0 to 2.

    Class-wise ECE (Kull et al., 2019) is the mean over classes of the ECE of that class's
    probability.
    """
    rows, classes = logits.shape
    confidence, loss, brier, true = (np.empty(rows) for _ in range(4))
    mass = np.zeros((classes, bins))
    for span in spans(logits):
        block = logits[span]
        confidence[span] = block_confidence(block, temperature, span)
        scaled = scaled_gaps(block, temperature, span)
        loss[span] = -np.log(confidence[span]) - scaled[labels[span], np.arange(len(block))]
        probability = np.exp(scaled, out=scaled)
        probability *= confidence[span]
        true[span] = np.exp(-loss[span])
        brier[span] = np.einsum("ki,ki->i", probability, probability) - 2 * true[span] + 1
        # Nearly all probabilities fall in the first bin, so only the rest are binned one by one.
        mass[:, 0] += probability.sum(axis=1)
        which, row = np.nonzero(probability > 1 / bins)
        moved = probability[which, row]
        np.add.at(mass, (which, bin_index(moved, bins)), moved)
        mass[:, 0] -= sum_by(which, moved, classes)
    hits = sum_by(labels * bins + bin_index(true, bins), count=classes * bins)
    classwise = float(np.abs(hits - mass.ravel()).sum() / rows / classes)
    return RowScores(confidence, loss, np.maximum(brier, 0), classwise)
