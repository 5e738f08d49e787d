"""The figures of a policy on a set of labelled images, each with a receipt-level interval."""

import math
from dataclasses import dataclass

import numpy as np

from demur.statistics.arrays import Floats, Ints, sum_by
from demur.statistics.clumping import TAIL, dot, student
from demur.statistics.intervals import Estimate, Mean, Share
from demur.statistics.outcomes import Outcomes
from demur.statistics.reliability import Bin, bin_index, reliability
from demur.statistics.risk_coverage import CurvePoint, aurc_influence
from demur.statistics.softmax import RowScores
from demur.statistics.units import Units

# The mean size of a standard normal value, and the standard deviation of that size, 0.6028
# (the half-normal distribution; Leone, Nelson and Nottingham, 1961). The second is rounded, so
# that the intervals of stored runs stay comparable.
HALF_NORMAL_MEAN = math.sqrt(2 / math.pi)
HALF_NORMAL_SPREAD = round(math.sqrt(1 - 2 / math.pi), 1)


@dataclass(frozen=True)
class PolicyFigures:
    """`accepted` and `wrongly_accepted` are the counts behind `selective_risk`."""

    images: int
    receipts: int
    accuracy: Estimate
    coverage: Estimate
    accepted: int
    wrongly_accepted: int
    selective_risk: Estimate | None
    reviews_per_100: Estimate


def policy_figures(outcomes: Outcomes, unit: str, *, counting: str | None = None) -> PolicyFigures:
    """Reviews are counted in `unit`; coverage and risk in `counting`, by default the same."""
    reviews = outcomes.tally(unit)
    tally = reviews if counting in (None, unit) else outcomes.tally(str(counting))
    risk = tally.risk
    return PolicyFigures(
        images=len(outcomes.wrong),
        receipts=int(tally.receipts.sum()),
        accuracy=Share.of(outcomes.per_cluster(~outcomes.wrong), outcomes.per_cluster()).estimate(),
        coverage=Share.of(tally.accepted, tally.units).estimate(),
        accepted=risk.total,
        wrongly_accepted=risk.hits,
        selective_risk=risk.estimate() if risk.total else None,
        reviews_per_100=reviews.reviews.estimate().times(100),
    )


def cost_mean(outcomes: Outcomes, costs: Floats, dearest: float, unit: str) -> Mean:
    """Of the wrong accepts in a receipt. The bound allows for an unseen one of the dearest."""
    tally, (amounts, squares) = outcomes.tally(unit), outcomes.wrong_costs(costs, unit)
    return Mean.of_values(amounts, squares, tally.units, tally.receipts, dearest)


def cost_per_100(outcomes: Outcomes, costs: Floats, predicted: Ints, unit: str) -> Estimate:
    return cost_mean(outcomes, costs[predicted], float(costs.max()), unit).estimate().times(100)


def ece_interval(value: float, bin_errors: Floats, margin: float) -> Estimate:
    """Noise only ever inflates the ECE (Kumar et al., 2019), so the interval is wider below.

    By the triangle inequality the true value is at least the observed one less the summed size
    of the bins' noise. Each size is half-normal, with the bin's standard error for its scale.
    """
    noise = HALF_NORMAL_MEAN * float(bin_errors.sum()) + HALF_NORMAL_SPREAD * margin
    return Estimate(value, max(value - max(noise, margin), 0), min(value + margin, 1))


def _bin_variances(centred: Floats, index: Ints, cluster: Ints) -> Floats:
    """For each bin, the sum over clusters of the squared total of their rows in it."""
    if (cluster[1:] >= cluster[:-1]).all():  # the usual order, which allows a radix sort
        order = np.argsort(index.astype(np.uint16), kind="stable")
    else:
        order = np.argsort(index * len(cluster) + cluster, kind="stable")
    index, cluster = index[order], cluster[order]
    starts = np.r_[True, (index[1:] != index[:-1]) | (cluster[1:] != cluster[:-1])]
    totals = sum_by(np.cumsum(starts) - 1, centred[order])
    return sum_by(index[starts], totals * totals)


def ece_estimate(confidence: Floats, outcomes: Outcomes, bins: int) -> Estimate:
    rows, gap = len(confidence), ~outcomes.wrong - confidence
    index, clusters = bin_index(confidence, bins), len(outcomes.grouping.sizes)
    gaps = sum_by(index, gap)
    centred = gap - (gaps / np.maximum(sum_by(index), 1))[index]
    if clusters == rows:
        variance, across_bins = sum_by(index, np.square(centred)), 0.0
    else:
        variance = _bin_variances(centred, index, outcomes.grouping.cluster)
        in_cluster = outcomes.per_cluster(centred)
        across_bins = dot(in_cluster, in_cluster)
    # A bin without errors shows no variance; calibration itself implies this much.
    variance = np.maximum(variance, sum_by(index, confidence * (1 - confidence)))
    # The 1 is the variance of one imaginary confident error.
    margin = float(student(clusters)) * math.sqrt(max(across_bins, variance.sum()) + 1) / rows
    return ece_interval(float(np.abs(gaps).sum() / rows), np.sqrt(variance) / rows, margin)


@dataclass(frozen=True)
class ProperScores:
    nll: Estimate
    brier: Estimate
    ece: Estimate


def proper_scores(
    scores: RowScores, rows: Ints | slice, outcomes: Outcomes, bins: int
) -> ProperScores:
    """`outcomes` holds just the chosen `rows` of `scores`."""
    sizes = outcomes.per_cluster()

    def mean(values: Floats) -> Estimate:
        amounts, squares = outcomes.per_cluster(values), outcomes.per_cluster(values * values)
        return Mean.of_values(amounts, squares, sizes, sizes).estimate()

    error = ece_estimate(scores.confidence[rows], outcomes, bins)
    return ProperScores(mean(scores.nll[rows]), mean(scores.brier[rows]), error)


@dataclass(frozen=True)
class ConfidenceAudit:
    """How good the confidences are, whatever the threshold. The curve is in the policy's unit."""

    scores: ProperScores
    adaptive_ece: float
    classwise_ece: float
    aurc: Estimate
    augrc: float
    fixed_bins: list[Bin]
    adaptive_bins: list[Bin]
    curve: list[CurvePoint]


def confident_error_area(units: int) -> float:
    """What one more error among the most confident few adds to the AURC, times `units`.

    An error at rank r adds 1/r + ... + 1/n, about log(n / r); this takes r = sqrt(n).
    """
    return math.log1p(units) / 2


def _aurc_estimate(units: Units) -> Estimate:
    """Gamma bounds (Fay and Feuer, 1997) on the linearised variance (Deville, 1999)."""
    count, value = len(units.confidence), units.curve.aurc
    influence = sum_by(units.cluster, aurc_influence(units.curve, units.confidence, units.wrong))
    jump = max(float(influence.max()), confident_error_area(count) / len(influence))
    mean = Mean(value, 1, float(np.square(influence).sum()), jump, len(influence))
    return Estimate(value, min(mean.lower(TAIL), value), min(mean.upper(TAIL), 1))


def audit_confidence(
    scores: RowScores, outcomes: Outcomes, unit: str, bins: int
) -> ConfidenceAudit:
    correct = ~outcomes.wrong
    units = Units.of(scores.confidence, outcomes.wrong, outcomes.grouping, unit)
    adaptive = reliability(scores.confidence, correct, bins, adaptive=True)
    return ConfidenceAudit(
        scores=proper_scores(scores, slice(None), outcomes, bins),
        adaptive_ece=sum(b.count * abs(b.accuracy - b.confidence) for b in adaptive) / len(correct),
        classwise_ece=scores.classwise_ece,
        aurc=_aurc_estimate(units),
        augrc=units.curve.augrc,
        fixed_bins=reliability(scores.confidence, correct, bins, adaptive=False),
        adaptive_bins=adaptive,
        curve=units.curve.points(),
    )
