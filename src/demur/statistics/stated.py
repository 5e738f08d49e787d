"""Answers that come with one confidence each, in place of a score for every class."""

from dataclasses import dataclass

import numpy as np

from demur.statistics.arrays import Array, Bools, Floats, Ints, recode, sum_by
from demur.statistics.scaled import Answers
from demur.statistics.softmax import RowScores

# The NLL of an outcome that was called impossible is infinite, so it counts as this unlikely.
LEAST_LIKELY = 1e-6
MOST_RANKED = 50_000


def paired(answers: Answers) -> Floats:
    """The form in which these answers stand where logits would: a class and a confidence a row."""
    return np.column_stack([answers.predicted, answers.confidence])


def unpaired(scores: Array) -> Answers:
    return Answers(scores[:, 0].astype(np.intp), scores[:, 1].copy())


def losses_of_being_right(confidence: Floats, right: Bools) -> Floats:
    return -np.log(np.maximum(np.where(right, confidence, 1 - confidence), LEAST_LIKELY))


@dataclass(frozen=True)
class Confidences:
    """What `Scaled` is for logits. All that can be scored is whether an answer is right."""

    given: Answers

    def answers(self) -> Answers:
        return self.given

    def losses(self, labels: Ints) -> Floats:
        return losses_of_being_right(self.given.confidence, self.given.predicted == labels)

    def row_scores(self, labels: Ints, bins: int) -> RowScores:
        """This Brier score runs from 0 to 1."""
        confidence, right = self.given.confidence, self.given.predicted == labels
        return RowScores(confidence, self.losses(labels), np.square(confidence - right), None)


def rise_with_confidence(confidence: Floats, right: Bools, cluster: Ints) -> float:
    """About standard normal if being right owes nothing to confidence, and positive if it rises.

    It is Mann and Whitney's statistic, with the variance of its sums over clusters.
    """
    rows = slice(None, None, len(right) // MOST_RANKED + 1 | 1)
    _, level, counts = np.unique(confidence[rows], return_inverse=True, return_counts=True)
    rank = (np.cumsum(counts) - counts / 2)[level]
    rank, outcome = rank - rank.mean(), right[rows] - right[rows].mean()
    totals = sum_by(recode(cluster[rows]), rank * outcome)
    # Where errors are few, the variance under permutation is the steadier of the two.
    variance = max(totals @ totals, (rank @ rank) * (outcome @ outcome) / len(rank))
    return float(totals.sum() / np.sqrt(variance)) if variance else 0.0
