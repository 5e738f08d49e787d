"""Calibrated probabilities, kept as logits so that no (rows, classes) array need be made."""

from dataclasses import dataclass

import numpy as np

from demur.statistics.arrays import Floats, Ints
from demur.statistics.blocks import Logits, spans
from demur.statistics.softmax import Temperatures, block_confidence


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

    def answers(self) -> Answers:
        rows = self.logits.shape[0]
        predicted, confidence = np.empty(rows, np.intp), np.empty(rows)
        for span in spans(self.logits):
            block = self.logits[span]
            predicted[span] = block.argmax(axis=1)
            confidence[span] = block_confidence(block, self.temperature, span)
        return Answers(predicted, confidence)
