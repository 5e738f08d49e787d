"""Whether an answer is wrong. Every figure, test and alarm asks here."""

import numpy as np

from demur.statistics.arrays import Bools, Ints
from demur.statistics.scaled import Answers


def are_wrong(predicted: Ints, labels: Ints) -> Bools:
    """Both number the same classes. A fused receipt's photos all carry its one answer."""
    return np.asarray(predicted != labels)


def one_answer(answers: Answers, receipt: Ints) -> Ints:
    """For each photo, the class of its receipt's surest one: how unfused meets fused."""
    order = np.lexsort((answers.confidence, receipt))
    return answers.predicted[order[np.cumsum(np.bincount(receipt)) - 1][receipt]]
