"""From one confidence to the chance of being right: beta calibration (Kull et al., 2017)."""

import math
import warnings
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, ClassVar

import numpy as np
import scipy

from demur.errors import DemurWarning, InputError
from demur.statistics.agreement import BEYOND_DOUBT
from demur.statistics.arrays import (
    Array,
    Bools,
    Floats,
    as_column,
    as_numbers,
    as_outcomes,
    refuse_first,
    sum_by,
)
from demur.statistics.blocks import spans
from demur.statistics.runs import dot
from demur.statistics.stated import losses_of_being_right, rise_with_confidence

IDENTITY = np.array([1.0, 1.0, 0.0])
# A pull towards the identity, too weak to matter unless the data leave a parameter open.
RIDGE = 0.01
# The paper allows slopes of 0, at which answers of different confidence could tie.
LEAST_SLOPE = 0.001
# A whole level of tied answers may stand right on the threshold. Rounding keeps another
# processor's last bit from moving them all across it.
DECIMALS = 12
# This much of the confidence stays in its chance, or a steep curve would round many to 0 or 1.
TRACE = 1e-6
MOST_STEPS = 100
# Beyond this many different confidences, the fit takes neighbours together.
MOST_LEVELS = 10_000
# The curve is bent only where most answers share common levels, and a test rejects it.
COMMON_LEVEL, MISFIT = 0.01, 0.01
# A level's rate is pulled towards the curve as if by this many answers.
PRIOR_ANSWERS = 5
NO_ERRORS = (
    "Every answer in the calibration data is right, or every one is wrong, so the confidence is "
    "left as it is. Calibrate on more receipts, enough to include both."
)
FALLS = (
    "the higher the confidence, the more often the answer is wrong. If the column holds a doubt, "
    "a distance or a rank, turn it round, so that the surest answers have the highest number."
)


def on_unit_scale(confidence: Array, scale: float) -> Floats:
    """From 0 to 1. The 0.9 of a 32-bit column is the 0.9 of any other, or its ties would move."""
    given = confidence.astype(np.float64)
    with np.errstate(over="ignore", invalid="ignore"):
        short = np.round(share := given / scale, 6)
        return np.where((short * scale).astype(np.float32) == given, short, share)


@dataclass(frozen=True)
class ConfidenceMap:
    """The log-odds of being right are `a ln(p + low) - b ln(1 - p + high) + c`.

    p is the confidence over `scale`. The margins `low` and `high` keep exact 0 and 1 finite.
    Where a few levels of confidence do not lie on such a curve, it is bent through the `knots`:
    each is a level's chance on the curve, and the chance that it gets.
    """

    a: float
    b: float
    c: float
    low: float
    high: float
    scale: float = 1.0
    knots: tuple[tuple[float, float], ...] = ()

    def _terms(self, share: Floats) -> tuple[Floats, Floats]:
        return np.log(share + self.low), -np.log(1 - share + self.high)

    def _curve(self, share: Floats) -> Floats:
        rising, nearing = self._terms(share)
        return np.asarray(scipy.special.expit(self.a * rising + self.b * nearing + self.c))

    def chances(self, share: Floats) -> Floats:
        """From confidences that run from 0 to 1."""
        chances = np.empty(len(share))
        for span in spans(share[:, None]):
            bent = self._curve(share[span])
            if self.knots:
                bent = np.interp(bent, *np.array([(0, 0), *self.knots, (1, 1)]).T)
            chances[span] = np.round(bent + TRACE * (share[span] - bent), DECIMALS)
        return chances

    def apply(self, confidence: Any) -> Floats:
        """The chance that each answer is right, from confidences on the scale of the fit."""
        return self.chances(_shares(confidence, self.scale))

    def lowest_reaching(self, chance: float) -> float:
        """The least confidence, on the model's own scale, with this chance; infinity if none."""
        low, high = 0.0, 1.0
        lowest, highest = self.chances(np.array([low, high]))
        if not lowest < chance <= highest:
            return 0.0 if chance <= lowest else math.inf
        while low < (middle := (low + high) / 2) < high:
            reaches = self.chances(np.array([middle]))[0] >= chance
            low, high = (low, middle) if reaches else (middle, high)
        # Rounding gives neighbours one chance, and the shortest is what the model would write.
        short = np.array([round(high * self.scale, digits) for digits in range(17)])
        alike = self.chances(np.minimum(short / self.scale, 1)) == self.chances(np.array([high]))
        return float(short[alike.argmax() if alike.any() else -1])


@dataclass(frozen=True)
class ConfidenceFit:
    """`status` is "converged", or "separable" where the answers are all right or all wrong."""

    map: ConfidenceMap
    status: str
    nll_before: float
    nll_after: float

    correction: ClassVar[None] = None


def _shares(confidence: Any, scale: float) -> Floats:
    given = np.atleast_1d(as_numbers(confidence, "confidence"))
    share = on_unit_scale(given := as_column(given, "confidence", len(given)), scale)
    remedy = f"Give a number from 0 to {scale:g}, or another `scale`."
    refuse_first(~((share >= 0) & (share <= 1)), given, "confidence", remedy)
    return share


def _margin(distances: Floats) -> float:
    """Half the way from an end of the scale to the nearest confidence inside it."""
    return max(float(distances[distances > 0].min(initial=1.0)) / 2, 10.0**-DECIMALS)


def _logistic(terms: Floats, counts: Floats, hits: Floats, free: Bools) -> tuple[float, Floats]:
    """Newton's method, with the slopes that are not `free` held at their least."""

    def log_odds(weights: Floats) -> Floats:
        return np.asarray(np.einsum("j,ji->i", weights, terms))  # BLAS's last bits vary by threads

    def loss(weights: Floats) -> float:
        odds, away = log_odds(weights), weights - IDENTITY
        return dot(counts, np.logaddexp(0, odds)) - dot(hits, odds) + RIDGE / 2 * dot(away, away)

    weights = np.where(free, 0.0, LEAST_SLOPE)
    present = loss(weights)
    for _ in range(MOST_STEPS):
        chance = scipy.special.expit(log_odds(weights))
        gradient = np.einsum("ji,i->j", terms, counts * chance - hits) + RIDGE * (
            weights - IDENTITY
        )
        hessian = np.einsum("ji,ki->jk", terms * (counts * chance * (1 - chance)), terms)
        step = np.zeros(3)
        step[free] = np.linalg.solve((hessian + RIDGE * np.eye(3))[free][:, free], gradient[free])
        if dot(gradient, step) < 1e-12 * counts.sum():
            return present, weights - step
        while (after := loss(weights - step)) > present:
            step /= 2
        weights, present = weights - step, after
    return present, weights


def _knots(curve: Floats, counts: Floats, hits: Floats) -> tuple[tuple[float, float], ...]:
    """The levels' own rates, made to rise by isotonic regression, if Pearson's test asks."""
    common = counts >= COMMON_LEVEL * counts.sum()
    if counts[common].sum() < counts.sum() / 2:
        return ()
    # The rare levels between two common ones count as one.
    group = np.cumsum(np.r_[False, common[1:] | common[:-1]])
    expected, counts, hits = (sum_by(group, each) for each in (counts * curve, counts, hits))
    curve = expected / counts
    misfit = (np.square(hits - counts * curve) / (counts * curve * (1 - curve) + 0.5)).sum()
    if scipy.special.chdtrc(max(len(curve) - len(IDENTITY), 1), misfit) > MISFIT:
        return ()
    weights = counts + PRIOR_ANSWERS
    rates = (hits + PRIOR_ANSWERS * curve) / weights
    rising = scipy.optimize.isotonic_regression(rates, weights=weights).x
    # A trace of the curve keeps apart the levels that the regression has pooled.
    rising += LEAST_SLOPE * (curve - rising)
    return tuple(zip(curve.tolist(), rising.tolist(), strict=True))


def fit_map(share: Floats, right: Bools, scale: float) -> ConfidenceFit:
    """By maximum likelihood, among the maps that rise. `share` runs from 0 to 1."""
    levels, level = np.unique(share, return_inverse=True)
    fitted = ConfidenceMap(1.0, 1.0, 0.0, 10.0**-DECIMALS, 10.0**-DECIMALS, scale)
    before = float(losses_of_being_right(share, right).mean())
    if right.all() or not right.any():
        return ConfidenceFit(fitted, "separable", before, before)
    fitted = replace(fitted, low=_margin(levels), high=_margin(1 - levels))
    terms = np.stack([*fitted._terms(levels), np.ones(len(levels))])
    tallies, rising = (sum_by(level), sum_by(level, right)), []
    near = np.arange(len(levels)) // math.ceil(len(levels) / MOST_LEVELS)
    counts, hits = (sum_by(near, each) for each in tallies)
    terms = np.stack([sum_by(near, tallies[0] * each) / counts for each in terms])
    for free in np.array([[1, 1, 1], [1, 0, 1], [0, 1, 1], [0, 0, 1]], np.bool_):
        loss, weights = _logistic(terms, counts, hits, free)
        if weights[:2].min() >= LEAST_SLOPE:
            rising.append((loss, weights.tolist()))
            if free.all():
                break
    a, b, c = min(rising)[1]
    fitted = replace(fitted, a=a, b=b, c=c)
    fitted = replace(fitted, knots=_knots(fitted._curve(levels), *tallies))
    after = float(losses_of_being_right(fitted.chances(levels)[level], right).mean())
    return ConfidenceFit(fitted, "converged", before, after)


def calibrate_confidence(confidence: Any, correct: Any, *, scale: float = 1.0) -> ConfidenceMap:
    """Fit a rising map from a model's one confidence to the chance that its answer is right.

    `confidence` runs from 0 to `scale`, and `correct` says whether each answer was right. Pass
    other rows through the result's `apply`, and on to `choose_threshold`.
    """
    if not (isinstance(scale, Real) and 0 < scale < math.inf):
        raise InputError(
            f"scale is {scale!r}. Give what full confidence is written as, such as 100."
        )
    share, right = as_outcomes(_shares(confidence, scale), correct)
    if rise_with_confidence(share, right, np.arange(len(share))) < -BEYOND_DOUBT:
        raise InputError(f"confidence: {FALLS}")
    fitted = fit_map(share, right, float(scale))
    if fitted.status == "separable":
        warnings.warn(NO_ERRORS, DemurWarning, stacklevel=2)
    return fitted.map
