"""A correction to calibrated log-probabilities, which can change the predicted class."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np

from demur.statistics.arrays import Floats, Ints
from demur.statistics.blocks import Rows
from demur.statistics.scaled import Scaled

Form = Literal["bias", "vector", "matrix"]
# Slopes and the matrix read no log-probability below this: so far out, its size means nothing.
CLIP = -30.0
FEATURE_STEP = 2.0**-16


@dataclass(frozen=True)
class Correction:
    """New logits `scale * x + bias + slopes * c + matrix @ c` from log-probabilities x.

    c is x clipped at CLIP. This is structured scaling (Berta et al., 2026).
    """

    scale: float
    bias: list[float]
    slopes: list[float] | None = None
    matrix: list[list[float]] | None = None

    @property
    def form(self) -> Form:
        return "matrix" if self.matrix else "vector" if self.slopes else "bias"

    @cached_property
    def _columns(self) -> tuple[Floats, Floats]:
        return np.array(self.bias)[:, None], np.array(self.slopes or [0.0])[:, None]

    @cached_property
    def _rounded_matrix(self) -> Floats:
        """In steps so coarse that its product with rounded features is exact in float64.

        An exact sum is the same in any order, so a row gets the same bits in any batch.
        """
        matrix: Floats = np.array(self.matrix)
        largest = (np.abs(matrix).sum(axis=1).max() + 1) * -CLIP / FEATURE_STEP
        step = 2.0 ** (math.ceil(math.log2(largest)) - 52)
        return np.rint(matrix / step) * step

    def apply(self, log_probabilities: Floats) -> Floats:
        """Both arrays have the shape (classes, rows)."""
        bias, slopes = self._columns
        logits = self.scale * log_probabilities
        logits += bias
        if self.slopes:
            clipped = np.maximum(log_probabilities, CLIP)
            logits += slopes * clipped
            if self.matrix:
                logits += self._rounded_matrix @ (np.rint(clipped / FEATURE_STEP) * FEATURE_STEP)
        return logits


@dataclass(frozen=True)
class _Corrected:
    """Logits that are corrected only when read. Row i takes `corrections[which[i]]`, if any."""

    base: Scaled
    corrections: Mapping[int, Correction]
    which: Ints | None

    @property
    def shape(self) -> tuple[int, ...]:
        return self.base.logits.shape

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(np.float64)

    def __getitem__(self, rows: Rows, /) -> Floats:
        logits = self.base.log_probabilities(rows)
        if self.which is None:
            return self.corrections[0].apply(logits).T
        which = self.which[rows]
        for code in self.corrections.keys() & np.unique(which).tolist():
            own = which == code
            logits[:, own] = self.corrections[code].apply(logits[:, own])
        return logits.T


def corrected(scaled: Scaled, correction: Correction | None) -> Scaled:
    return Scaled(_Corrected(scaled, {0: correction}, None), 1.0) if correction else scaled


def corrected_by_group(
    scaled: Scaled, corrections: Mapping[int, Correction], group: Ints
) -> Scaled:
    return Scaled(_Corrected(scaled, corrections, group), 1.0)
