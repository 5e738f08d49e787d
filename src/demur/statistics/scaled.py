"""Calibrated probabilities, kept as logits so that no (rows, classes) array need be made."""

from dataclasses import dataclass

import numpy as np

from demur.statistics.arrays import Floats, Ints
from demur.statistics.blocks import Logits, Rows, Subset, spans
from demur.statistics.softmax import (
    RowScores,
    Temperatures,
    block_confidence,
    losses,
    scaled_gaps,
    score_rows,
    top_probability,
)

# Far below any probability that a float can hold, yet safe to multiply and add up.
LOWEST_LOG_PROBABILITY = -1e4


@dataclass(frozen=True)
class Answers:
    """Each row's predicted class and its probability."""

    predicted: Ints
    confidence: Floats


@dataclass(frozen=True)
class Scaled:
    """The probabilities softmax(logits / temperature), with one temperature or one a row."""

    logits: Logits
    temperature: Temperatures

    def take(self, rows: Ints) -> "Scaled":
        each = self.temperature
        return Scaled(
            Subset(self.logits, rows), each[rows] if isinstance(each, np.ndarray) else each
        )

    def log_probabilities(self, rows: Rows) -> Floats:
        """A new (classes, rows) array, in which a row has the same bits in any batch."""
        gaps = scaled_gaps(self.logits[rows], self.temperature, rows)
        gaps += np.log(top_probability(np.exp(gaps)))
        floored: Floats = np.maximum(gaps, LOWEST_LOG_PROBABILITY, out=gaps)
        return floored

    def answers(self) -> Answers:
        rows = self.logits.shape[0]
        predicted, confidence = np.empty(rows, np.intp), np.empty(rows)
        for span in spans(self.logits):
            block = self.logits[span]
            predicted[span] = block.argmax(axis=1)
            confidence[span] = block_confidence(block, self.temperature, span)
        return Answers(predicted, confidence)

    def losses(self, labels: Ints) -> Floats:
        return losses(self.logits, labels, self.temperature)

    def row_scores(self, labels: Ints, bins: int) -> RowScores:
        return score_rows(self.logits, labels, self.temperature, bins)
