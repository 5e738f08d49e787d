"""The figures of a policy on a set of labelled images, each with a receipt-level interval."""

import math
from dataclasses import dataclass

import numpy as np

from demur.statistics.arrays import Floats, Ints, sum_by
from demur.statistics.clumping import TAIL, student
from demur.statistics.intervals import Estimate, Mean
from demur.statistics.outcomes import Outcomes
from demur.statistics.reliability import Bin, bin_index, reliability
from demur.statistics.risk_coverage import CurvePoint, aurc_influence
from demur.statistics.runs import WHOLE, Runs, by_run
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


def sliced_figures(outcomes: Outcomes, unit: str, counting: str) -> list[PolicyFigures]:
    """Of each slice. Reviews are counted in `unit`, and coverage and risk in `counting`."""
    tally, sizes = outcomes.tally(counting), outcomes.per_cluster()
    columns = (
        tally.runs.sum(tally.receipts).tolist(),
        tally.shares(outcomes.per_cluster(~outcomes.wrong), sizes),
        tally.shares(tally.accepted, tally.units),
        tally.risks,
        outcomes.tally(unit).reviews,
    )
    return [
        PolicyFigures(
            images=accuracy.total,
            receipts=int(receipts),
            accuracy=accuracy.estimate(),
            coverage=coverage.estimate(),
            accepted=risk.total,
            wrongly_accepted=risk.hits,
            selective_risk=risk.estimate() if risk.total else None,
            reviews_per_100=reviews.estimate().times(100),
        )
        for receipts, accuracy, coverage, risk, reviews in zip(*columns, strict=True)
    ]


def policy_figures(outcomes: Outcomes, unit: str) -> PolicyFigures:
    return sliced_figures(outcomes, unit, unit)[0]


def cost_mean(outcomes: Outcomes, costs: Floats, dearest: float, unit: str) -> Mean:
    """Of the wrong accepts in a receipt. The bound allows for an unseen one of the dearest."""
    tally, (amounts, squares) = outcomes.tally(unit), outcomes.wrong_costs(costs, unit)
    return Mean.of_values(amounts, squares, tally.units, tally.receipts, dearest)[0]


def cost_per_100(outcomes: Outcomes, costs: Floats, predicted: Ints, unit: str) -> Estimate:
    return cost_mean(outcomes, costs[predicted], float(costs.max()), unit).estimate().times(100)


def ece_interval(value: float, bin_errors: float, margin: float) -> Estimate:
    """Noise only ever inflates the ECE (Kumar et al., 2019), so the interval is wider below.

    By the triangle inequality the true value is at least the observed one less the summed size
    of the bins' noise. Each size is half-normal, with the bin's standard error for its scale.
    `bin_errors` is the sum of those.
    """
    noise = HALF_NORMAL_MEAN * bin_errors + HALF_NORMAL_SPREAD * margin
    return Estimate(value, max(value - max(noise, margin), 0), min(value + margin, 1))


def _bin_variances(centred: Floats, index: Ints, cluster: Ints) -> Floats:
    """For each bin, the sum over clusters of the squared total of their rows in it."""
    if (cluster[1:] >= cluster[:-1]).all():  # the usual order, which allows a radix sort
        order = np.argsort(index.astype(np.min_scalar_type(index.max())), kind="stable")
    else:
        order = np.argsort(index * len(cluster) + cluster, kind="stable")
    index, cluster = index[order], cluster[order]
    starts = np.r_[True, (index[1:] != index[:-1]) | (cluster[1:] != cluster[:-1])]
    totals = sum_by(np.cumsum(starts) - 1, centred[order])
    return sum_by(index[starts], totals * totals)


def ece_estimates(confidence: Floats, outcomes: Outcomes, bins: int, runs: Runs) -> list[Estimate]:
    """Of each slice. `runs` are those of the rows."""
    rows, gap, grouping = (
        runs.lengths(len(confidence)),
        ~outcomes.wrong - confidence,
        outcomes.grouping,
    )
    index, of_bins = runs.recode(bin_index(confidence, bins))
    gaps = sum_by(index, gap)
    centred, sizes = gap - (gaps / sum_by(index))[index], of_bins.sum(np.abs(gaps))
    # Where gaps are large, it also matters how many rows happen to fall in each bin.
    influence = outcomes.per_cluster(np.sign(gaps)[index] * gap)
    influence -= grouping.sizes * (sizes / rows)[grouping.runs.owners(len(influence))]
    across_bins = grouping.runs.dot(influence, influence)
    if len(grouping.sizes) == len(confidence):
        variance = sum_by(index, np.square(centred))
    else:
        variance = _bin_variances(centred, index, grouping.cluster)
        in_cluster = outcomes.per_cluster(centred)
        across_bins = np.maximum(across_bins, grouping.runs.dot(in_cluster, in_cluster))
    # A bin without errors shows no variance; calibration itself implies this much.
    variance = np.maximum(variance, sum_by(index, confidence * (1 - confidence)))
    # One imaginary receipt of the usual size is confident and wrong throughout.
    imaginary = np.square(rows / grouping.runs.lengths(len(grouping.sizes)))
    error = np.sqrt(np.maximum(across_bins, of_bins.sum(variance)) + imaginary)
    margin = student(grouping.runs.lengths(len(grouping.sizes))) * error
    totals = sizes, of_bins.sum(np.sqrt(variance)), margin
    return [ece_interval(*each) for each in by_run(*(total / rows for total in totals))]


@dataclass(frozen=True)
class ProperScores:
    """There is no `nll` where no row is of a class that the model has."""

    nll: Estimate | None
    brier: Estimate
    ece: Estimate


def proper_scores(
    scores: RowScores, rows: Ints | slice, outcomes: Outcomes, bins: int, runs: Runs = WHOLE
) -> list[ProperScores]:
    """Of each slice. `outcomes` holds just the chosen `rows` of `scores`, which stand in `runs`."""

    def means(values: Floats) -> list[Mean]:
        unknown = np.isnan(values)
        sizes = outcomes.per_cluster(~unknown if unknown.any() else None)
        values = np.where(unknown, 0, values)
        amounts, squares = outcomes.per_cluster(values), outcomes.per_cluster(values * values)
        with np.errstate(invalid="ignore", divide="ignore"):  # a slice may have no values
            return Mean.of_values(amounts, squares, sizes, sizes, runs=outcomes.grouping.runs)

    errors = ece_estimates(scores.confidence[rows], outcomes, bins, runs)
    return [
        ProperScores(nll.estimate() if nll.total else None, brier.estimate(), ece)
        for nll, brier, ece in zip(
            means(scores.nll[rows]), means(scores.brier[rows]), errors, strict=True
        )
    ]


@dataclass(frozen=True)
class ConfidenceAudit:
    """How good the confidences are, whatever the threshold. The curve is in the policy's unit."""

    scores: ProperScores
    adaptive_ece: float
    classwise_ece: float | None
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
        scores=proper_scores(scores, slice(None), outcomes, bins)[0],
        adaptive_ece=sum(b.count * abs(b.accuracy - b.confidence) for b in adaptive) / len(correct),
        classwise_ece=scores.classwise_ece,
        aurc=_aurc_estimate(units),
        augrc=units.curve.augrc,
        fixed_bins=reliability(scores.confidence, correct, bins, adaptive=False),
        adaptive_bins=adaptive,
        curve=units.curve.points(),
    )
