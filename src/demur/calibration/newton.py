"""The default solver: safeguarded, curvature-corrected Newton steps on log T.

With b = 1/T the NLL is convex in b. Its slope is the mean of E_p[z] - z_y, and the next two
derivatives are the mean second and third cumulants of z under p, so one pass gives all three.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from demur.statistics.arrays import Array, Ints
from demur.statistics.blocks import Logits, gaps, require_finite, spans

SMALL = 1 << 19  # values; up to here a pass is too cheap to economise on
LONGEST_STEP = 3.0
MOST_PASSES = 300


@dataclass(frozen=True)
class Survey:
    """What decides whether a finite optimum exists. Gaps are logits less their row's largest."""

    mean_gap: float
    true_gap: float
    nll_at_one: float

    @property
    def no_better_than_chance(self) -> bool:
        """The slope is not negative at b = 0, so the best temperature is infinite."""
        return self.true_gap <= self.mean_gap * (1 - 1e-7)

    @property
    def separable(self) -> bool:
        """Every label has its row's largest logit, so the NLL falls all the way to T = 0."""
        return self.true_gap == 0


def _precision(logits: Logits) -> type[np.floating[Any]]:
    narrow = logits.dtype.kind == "f" and logits.dtype.itemsize <= 4
    return np.float32 if narrow and math.prod(logits.shape) > SMALL else np.float64


def _weights(scaled: Array) -> Array:
    # Clipped, since subnormal results are slow and an overflowed gap would give 0 * inf.
    floor = -60.0 if scaled.dtype == np.float32 else -600.0
    weights: Array = np.exp(np.maximum(scaled, floor, out=scaled))
    return weights


def _class_sum(values: Array) -> Array:
    sums: Array = np.ones(len(values), values.dtype) @ values
    return sums


def _class_dot(left: Array, right: Array) -> Array:
    if left.flags.c_contiguous:
        dots: Array = np.einsum("ki,ki->i", left, right)
    else:
        dots = np.vecdot(left.T, right.T)
    return dots


@np.errstate(over="ignore", invalid="ignore")
def survey(logits: Logits, labels: Ints) -> Survey:
    """One pass, which also refuses logits that are not finite."""
    dtype = _precision(logits)
    total = true = log_norm = 0.0
    for span in spans(logits, np.dtype(dtype).itemsize):
        block = logits[span]
        shifted = gaps(block, dtype)
        block_total = float(_class_sum(shifted).sum(dtype=np.float64))
        if not math.isfinite(block_total):
            require_finite(block, span)
            block_total = float(gaps(block).sum())
        total += block_total
        true += float(shifted[labels[span], np.arange(len(block))].sum(dtype=np.float64))
        log_norm += float(np.log(_class_sum(_weights(shifted))).sum(dtype=np.float64))
    rows, classes = logits.shape
    return Survey(total / rows / classes, true / rows, (log_norm - true) / rows)


@np.errstate(over="ignore")
def _cumulants(logits: Logits, inverse: float) -> list[float]:
    """The mean log-normaliser and the first three mean cumulants of the gaps times `inverse`."""
    dtype = _precision(logits)
    totals = np.zeros(4)
    for span in spans(logits, np.dtype(dtype).itemsize):
        scaled = gaps(logits[span], dtype)
        scaled *= inverse
        weights = _weights(scaled)
        norm = _class_sum(weights)
        weights *= scaled
        first = _class_sum(weights) / norm
        second = _class_dot(weights, scaled) / norm
        weights *= scaled
        third = _class_dot(weights, scaled) / norm
        variance = second - first * first
        third -= first * (2 * variance + second)
        totals += [part.sum(dtype=np.float64) for part in (np.log(norm), first, variance, third)]
    return [float(total) / logits.shape[0] for total in totals]


def _start(logits: Logits, labels: Ints, found: Survey) -> float:
    """1/T from a fit on every few rows, or else from the scale of the logits."""
    rows, classes = logits.shape
    if rows * classes > SMALL and rows > 256:
        stride = max(24, rows * classes // (4 * SMALL))
        sample, sample_labels = np.ascontiguousarray(logits[::stride]), labels[::stride]
        seen = survey(sample, sample_labels)
        if not (seen.separable or seen.no_better_than_chance):
            return 1 / solve(sample, sample_labels, seen, tolerance=0.1)[0]
    # Masked classes can make the mean gap vast, so the labels' own gaps cap the scale.
    return 3 / min(-found.mean_gap, -100 * found.true_gap)


def solve(
    logits: Logits, labels: Ints, found: Survey, tolerance: float | None = None
) -> tuple[float, float, bool]:
    """The best temperature, its NLL, and whether the steps converged.

    The last step is taken without another pass: its error is about `tolerance` cubed.
    """
    tolerance = tolerance or (4e-3 if math.prod(logits.shape) > SMALL else 1e-5)
    position, low, high = math.log(_start(logits, labels, found)), -math.inf, math.inf
    for _ in range(MOST_PASSES):
        inverse = float(_precision(logits)(math.exp(position)))
        position = math.log(inverse)
        log_norm, mean, variance, third = _cumulants(logits, inverse)
        loss, slope = log_norm - inverse * found.true_gap, mean - inverse * found.true_gap
        low, high = (low, position) if slope > 0 else (position, high)
        step = -math.copysign(LONGEST_STEP, slope)
        if abs(slope) < LONGEST_STEP * variance:
            bend = 1 + third / variance
            step = -slope / variance
            step /= min(max(1 + step * bend / 2, 0.5), 2)  # Halley's correction
            if abs(step) * max(1, abs(bend)) < tolerance:
                change = math.expm1(step)
                loss += change * (slope + change * (variance / 2 + change * third / 6))
                return math.exp(-position - step), loss, True
        if high - low < 1e-6 * tolerance:
            return 1 / inverse, loss, True
        # A step that ends at the bracket's other edge would bounce between the two for ever.
        edge = (
            (high - low) / 100 if math.isfinite(high - low) and abs(step) > (high - low) / 2 else 0
        )
        inside = low + edge < position + step < high - edge
        position = position + step if inside else (low + high) / 2
    return 1 / inverse, loss, False
