"""Structured scaling (Berta et al., 2026): three calibrators, each adding a term to the last.

From log-probabilities x, and c which is x clipped at CLIP, the new logits are
`scale * x + bias + slopes * c + matrix @ c`.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, Self

import numpy as np

from demur import limits
from demur.calibration.correction import Correction
from demur.calibration.structured_fit import CLIP, fit_terms, held_out_losses
from demur.statistics.arrays import Array, Floats, Ints
from demur.statistics.scaled import Scaled

FEATURE_STEP = 2.0**-16


@dataclass(frozen=True)
class Bias(Correction):
    """Bundles store all four fields for each of the three, and no `form`."""

    form = "bias"
    description = "a bias for each class"
    auto_classes = limits.CLASSES
    terms: ClassVar[int] = 1

    scale: float
    bias: list[float]
    slopes: list[float] | None = None
    matrix: list[list[float]] | None = None

    @classmethod
    def fit(cls, scaled: Scaled, labels: Ints) -> Self:
        scale, bias, slopes, matrix = fit_terms(scaled, labels, cls.terms)
        return cls(scale, bias.tolist(), slopes.tolist() or None, matrix.tolist() or None)

    @classmethod
    def held_out_losses(cls, scaled: Scaled, labels: Ints, folds: Sequence[Ints]) -> list[Array]:
        return held_out_losses(scaled, labels, folds, cls.terms)

    @property
    def classes(self) -> int:
        return len(self.bias)

    def apply(self, log_probabilities: Floats) -> Floats:
        logits = self.scale * log_probabilities
        logits += np.array(self.bias)[:, None]
        return logits


@dataclass(frozen=True)
class Vector(Bias):
    form = "vector"
    description = "a bias and a slope for each class"
    terms = 2

    def apply(self, log_probabilities: Floats) -> Floats:
        logits = super().apply(log_probabilities)
        logits += np.array(self.slopes)[:, None] * np.maximum(log_probabilities, CLIP)
        return logits


@dataclass(frozen=True)
class Matrix(Vector):
    form = "matrix"
    description = "a bias for each class and a full matrix"
    # It has classes² numbers, in memory many times over during the fit and once in the bundle.
    auto_classes, most_classes = 200, 1000
    terms = 3

    @cached_property
    def _rounded(self) -> Floats:
        """In steps so coarse that its product with rounded features is exact in float64.

        An exact sum is the same in any order, so a row gets the same bits in any batch.
        """
        matrix: Floats = np.array(self.matrix)
        largest = (np.abs(matrix).sum(axis=1).max() + 1) * -CLIP / FEATURE_STEP
        step = 2.0 ** (math.ceil(math.log2(largest)) - 52)
        return np.rint(matrix / step) * step

    def apply(self, log_probabilities: Floats) -> Floats:
        logits, clipped = super().apply(log_probabilities), np.maximum(log_probabilities, CLIP)
        logits += self._rounded @ (np.rint(clipped / FEATURE_STEP) * FEATURE_STEP)
        return logits
