"""Structured scaling (Berta et al., 2026): three calibrators, each adding a term to the last.

From log-probabilities x, and c which is x clipped at CLIP, the new logits are `scale * x + bias +
slopes * c + matrix @ c`. The loss is the summed NLL with a ridge that pulls each part towards no
correction, harder the more numbers it has. It is convex. After a first fit the ridges are adapted
to the data once.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any, ClassVar, Self

import numpy as np

from demur import limits
from demur.calibration.correction import Correction
from demur.calibration.lbfgs import minimise
from demur.statistics.arrays import Array, Floats, Ints
from demur.statistics.scaled import Scaled

# Slopes and the matrix read no log-probability below this: so far out, its size means nothing.
CLIP = -30.0
FEATURE_STEP = 2.0**-16
BLOCK_VALUES, BLOCK_ROWS = 1 << 16, 128
# Up to this many values are fitted in float64 and to the last digits; more, in float32.
SMALL = 1 << 18
# Up to this many values are kept between passes; more are read again, so memory stays flat.
KEPT = 1 << 23
# The shared scale is all but free. Its ridge only keeps it finite when no error is left.
SCALE_RIDGE = 1e-3
# The data may make each ridge this many times weaker or stronger than the usual one.
RIDGE_RANGE = 8
# A fit in float32 stops when less than this is left to win on the mean NLL.
ROW_GAIN = 2e-5


@dataclass(frozen=True)
class Block:
    """Log-probabilities of shape (classes, rows), and where the true ones lie when flattened."""

    whole: Array
    clipped: Array
    true: Ints


@dataclass(frozen=True)
class Blocks:
    scaled: Scaled
    labels: Ints
    dtype: type[np.floating[Any]]

    def __iter__(self) -> Iterator[Block]:
        step = max(BLOCK_VALUES // self.scaled.logits.shape[1], BLOCK_ROWS)
        for start in range(0, len(self.labels), step):
            labels = self.labels[start : start + step]
            whole = self.scaled.log_probabilities(slice(start, start + len(labels)))
            whole = np.ascontiguousarray(whole, self.dtype)
            clipped = whole if whole.min() >= CLIP else np.maximum(whole, CLIP)
            yield Block(whole, clipped, labels * len(labels) + np.arange(len(labels)))


def _exp(values: Array) -> Array:
    # Subnormal numbers are slow, in products too.
    weights: Array = np.exp(np.maximum(values, -40, out=values), out=values)
    return weights


class _Problem:
    """The parameters are one vector: the change of scale, the bias, the slopes, the matrix.

    Slopes and the matrix act on centred features, which leaves the parts nearly independent. The
    curvature of each part at the start is then a good guess at the Hessian.
    """

    def __init__(self, blocks: Iterable[Block], classes: int, terms: int) -> None:
        self._blocks, self._classes = blocks, classes
        self._vector, self._matrix = terms > 1, terms > 2
        self._sizes = [1, classes, classes * self._vector, classes**2 * self._matrix]
        self._ridge = np.repeat(
            [SCALE_RIDGE, classes / 4, 2 * classes, 2 * classes**2], self._sizes
        )
        self._information = self._survey()
        self._curvature = 2 * self._ridge + self._information

    def _survey(self) -> Floats:
        """Find the features' centres, and return the curvature of the NLL in each parameter."""
        of_scale, (weight, first, second, row_first) = 0.0, np.zeros((4, self._classes))
        row_second = np.zeros((self._classes * self._matrix,) * 2)
        for block in self._blocks:
            features, chance = block.clipped, _exp(block.clipped.copy())
            weighted = chance * features
            of_scale += float((weighted * features).sum() - np.square(weighted.sum(axis=0)).sum())
            chance *= 1 - chance
            weight += chance.sum(axis=1)
            if self._vector:
                first += np.einsum("ki,ki->k", chance, features)
                second += np.einsum("ki,ki->k", chance * features, features)
            if self._matrix:
                weighted = features * chance.sum(axis=0)
                row_first += weighted.sum(axis=1)
                row_second += weighted @ features.T
        # One imaginary row at 0 keeps the centre of a class that is never in question near 0.
        self._own_centre, self._centre = first / (weight + 1), row_first / (weight.sum() + 1)
        parts = [np.array([max(of_scale, 0)]), weight]
        if self._vector:
            parts.append(np.maximum(second - first * self._own_centre, 0))
        if self._matrix:
            covariance = row_second / (weight.sum() + 1) - np.outer(self._centre, self._centre)
            variances, self._axes = np.linalg.eigh(covariance)
            parts.append(np.outer(weight, np.maximum(variances, 0)).ravel())
        return np.concatenate(parts)

    def guess(self, gradient: Floats) -> Floats:
        step: Floats = gradient / self._curvature
        if self._matrix:
            last, square = slice(-self._sizes[3], None), self._axes.shape
            along = gradient[last].reshape(square) @ self._axes
            step[last] = (along / self._curvature[last].reshape(square) @ self._axes.T).ravel()
        return step

    def uncentred(self, point: Floats) -> tuple[float, Floats, Floats, Floats]:
        change, bias, slopes, matrix = np.split(point, np.cumsum(self._sizes[:-1]))
        if self._vector:
            bias = bias - slopes * self._own_centre
        if self._matrix:
            matrix = matrix.reshape(self._axes.shape)
            bias = bias - matrix @ self._centre
        return 1 + float(change[0]), bias, slopes, matrix

    def passes(
        self, point: Floats, blocks: Iterable[Block]
    ) -> Iterator[tuple[Block, Array, Array]]:
        """Each block with its rows' NLL and their corrected probabilities."""
        scale, bias, slopes, matrix = self.uncentred(point)
        weights = matrix + np.diag(slopes) if self._matrix else slopes[:, None]
        for block in blocks:
            logits = scale * block.whole
            weights = weights.astype(logits.dtype, copy=False)
            logits += bias.astype(logits.dtype)[:, None]
            if self._vector:
                logits += weights @ block.clipped if self._matrix else weights * block.clipped
            logits -= logits.max(axis=0)
            true = logits.ravel()[block.true]
            norm = _exp(logits).sum(axis=0)
            logits /= norm
            yield block, np.log(norm) - true, logits

    def objective(self, point: Floats) -> tuple[float, Floats]:
        gradient = 2 * self._ridge * point
        loss = float((self._ridge * point * point).sum())
        of_scale, of_bias, of_slopes, of_matrix = np.split(gradient, np.cumsum(self._sizes[:-1]))
        for block, losses, errors in self.passes(point, self._blocks):
            loss += float(losses.sum(dtype=np.float64))
            errors.ravel()[block.true] -= 1
            totals, own = errors.sum(axis=1), np.einsum("ki,ki->k", errors, block.whole)
            of_scale += own.sum()
            of_bias += totals
            if self._vector:
                if block.clipped is not block.whole:
                    own = np.einsum("ki,ki->k", errors, block.clipped)
                of_slopes += own - totals * self._own_centre
            if self._matrix:
                of_matrix += (errors @ block.clipped.T - np.outer(totals, self._centre)).ravel()
        return loss, gradient

    def _dispersion(self, point: Floats) -> float:
        """How much more the rows scatter than the fit says they should (Wedderburn, 1974).

        It is far above 1 if a few true classes have tiny probabilities, as wrong labels do.
        """
        seen = expected = 0.0
        for block, _, chance in self.passes(point, self._blocks):
            centred = block.clipped - np.einsum("ki,ki->i", chance, block.clipped)
            squares = np.square(centred, out=centred)
            seen += float(squares.ravel()[block.true].sum())
            expected += float(np.einsum("ki,ki->", chance, squares))
        return max(seen / (expected + 1e-12), 1)

    def _adapt_ridges(self, point: Floats) -> None:
        """One step towards the ridges that the data favour (MacKay, 1992), within bounds.

        A part's ridge becomes its number of well-determined parameters over twice its squared
        size, and grows with the dispersion where it multiplies log-probabilities.
        """
        dispersion = self._dispersion(point) if self._vector else 1.0
        ends = np.cumsum(self._sizes).tolist()
        for (start, end), noise in zip(pairwise(ends), (1, dispersion, dispersion), strict=True):
            part = slice(start, end)
            determined = (self._information[part] / self._curvature[part]).sum()
            favoured = noise * determined / (2 * np.square(point[part]).sum() + 1e-12)
            usual = self._ridge[part]
            self._ridge[part] = np.clip(favoured, usual / RIDGE_RANGE, usual * RIDGE_RANGE)
        self._curvature = 2 * self._ridge + self._information

    def solve(self, gain: float) -> Floats:
        """Until less than `gain` of the summed NLL is left to win."""
        rough = minimise(self.objective, np.zeros(sum(self._sizes)), self.guess, 50 * gain)
        self._adapt_ridges(rough)
        return minimise(self.objective, rough, self.guess, gain)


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
        values = math.prod(scaled.logits.shape)
        blocks = Blocks(scaled, labels, np.float64 if values <= SMALL else np.float32)
        problem = _Problem(
            [*blocks] if values <= KEPT else blocks, scaled.logits.shape[1], cls.terms
        )
        point = problem.solve(1e-9 if values <= SMALL else ROW_GAIN * len(labels))
        scale, bias, slopes, matrix = problem.uncentred(point)
        return cls(scale, bias.tolist(), slopes.tolist() or None, matrix.tolist() or None)

    @classmethod
    def held_out_losses(cls, scaled: Scaled, labels: Ints, folds: Sequence[Ints]) -> list[Array]:
        """Under fits that are only as exact as a comparison needs."""
        parts = [[*Blocks(scaled.take(rows), labels[rows], np.float32)] for rows in folds]
        found = []
        for held_out in parts:
            fitting = [block for part in parts if part is not held_out for block in part]
            problem = _Problem(fitting, scaled.logits.shape[1], cls.terms)
            rows = sum(len(block.true) for block in fitting)
            passes = problem.passes(problem.solve(max(0.02, ROW_GAIN * rows)), held_out)
            found.append(np.concatenate([losses for _, losses, _ in passes]))
        return found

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
