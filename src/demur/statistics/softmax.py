"""Stable softmax quantities in float64, for logits of shape (n, classes)."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from demur.statistics.arguments import as_labels, as_logits
from demur.statistics.arrays import Array, Floats, Ints, as_temperature, sum_by
from demur.statistics.blocks import Logits, Rows, gaps, require_finite, spans
from demur.statistics.reliability import bin_index

Temperatures = float | Floats
# A probability of exactly 0 becomes the smallest positive float, whose logarithm is finite.
SMALLEST = 5e-324


def scaled_gaps(block: Array, temperature: Temperatures, span: Rows) -> Array:
    with np.errstate(over="ignore"):  # a gap of minus infinity is a probability of 0
        scaled = gaps(block)
        scaled /= temperature[span] if isinstance(temperature, np.ndarray) else temperature
    return scaled


def top_probability(weights: Array) -> Floats:
    """From exp(gaps) of shape (classes, rows), which it overwrites.

    The sum is taken in fixed point. Integers add up alike in any order, so a row gets the same
    bits alone or in any batch and with its classes in any order, and equal rows always tie.
    """
    one = 2.0 ** (63 - len(weights).bit_length())
    weights *= one
    confidence: Floats = one / weights.astype(np.int64).sum(axis=0)
    return confidence


def block_confidence(block: Array, temperature: Temperatures, span: slice) -> Floats:
    """The largest probability of each row."""
    weights = scaled_gaps(block, temperature, span)
    return top_probability(np.exp(weights, out=weights))


def confidences(logits: Any, T: float) -> Floats:
    """The largest probability of softmax(logits / T) for each row, as float64."""
    checked, temperature = as_logits(logits), as_temperature(T)
    confidence = np.empty(len(checked))
    for span in spans(checked):
        require_finite(checked[span], span)
        confidence[span] = block_confidence(checked[span], temperature, span)
    return confidence


def _true_gaps(scaled: Array, labels: Ints) -> Floats:
    """NaN where the true class is none of the model's."""
    known = labels < len(scaled)
    return np.where(known, scaled[labels * known, np.arange(len(labels))], np.nan)


def losses(logits: Logits, labels: Ints, temperature: Temperatures) -> Floats:
    """Each row's negative log-likelihood, or NaN where it has none."""
    loss = np.empty(len(labels))
    for span in spans(logits):
        block = logits[span]
        require_finite(block, span)
        scaled = scaled_gaps(block, temperature, span)
        true = _true_gaps(scaled, labels[span])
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
    classwise_ece: float | None


def score_rows(logits: Logits, labels: Ints, temperature: Temperatures, bins: int) -> RowScores:
    """Brier is the squared distance to the one-hot label, summed over classes: 0 to 2.

    Class-wise ECE (Kull et al., 2019) is the mean over classes of the ECE of that class's
    probability. A true class that the model lacks has the probability 0, and no NLL.
    """
    rows, classes = logits.shape
    confidence, loss, brier, true = (np.empty(rows) for _ in range(4))
    mass = np.zeros((classes, bins))
    for span in spans(logits):
        block = logits[span]
        scaled = scaled_gaps(block, temperature, span)
        true_gap = _true_gaps(scaled, labels[span])
        probability = np.exp(scaled, out=scaled)
        confidence[span] = top_probability(probability.copy(order="K"))
        loss[span] = -np.log(confidence[span]) - true_gap
        probability *= confidence[span]
        true[span] = np.fmax(np.exp(-loss[span]), 0)  # NaN gives 0
        brier[span] = np.einsum("ki,ki->i", probability, probability) - 2 * true[span] + 1
        # Nearly all probabilities fall in the first bin, so only the rest are binned one by one.
        mass[:, 0] += probability.sum(axis=1)
        found = np.flatnonzero(probability > 1 / bins)
        which, moved = found // len(block), probability.take(found)
        np.add.at(mass.ravel(), which * bins + bin_index(moved, bins), moved)
        mass[:, 0] -= sum_by(which, moved, classes)
    hits = sum_by(labels * bins + bin_index(true, bins), count=classes * bins)[: classes * bins]
    classwise = float(np.abs(hits - mass.ravel()).sum() / rows / classes)
    return RowScores(confidence, loss, np.maximum(brier, 0), classwise)


def log_probabilities(probabilities: Array, floor: float | None) -> Array:
    logits: Array = np.log(np.maximum(probabilities.astype(np.float64), floor or SMALLEST))
    return logits


def with_complement(lone: Array) -> Array:
    """A binary model's lone probability p stands for (1 - p, p)."""
    return np.column_stack([1 - lone.astype(np.float64), lone])
