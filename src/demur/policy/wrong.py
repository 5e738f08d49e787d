"""Whether an answer is wrong. Every figure, test and alarm asks here."""

import unicodedata
from typing import Literal

import numpy as np

from demur.statistics.arrays import Bools, Ints
from demur.statistics.scaled import Answers

# A label is a place among the model's classes. Past their end it is a true class that the model
# lacks, so that every answer to it is wrong. NONE_OF_THESE is such a class without a name.
UNLABELLED = -1
NONE_OF_THESE, UNSURE = "none of these", "unsure"
# The study's column that says, as a JSON list, which classes a NONE_OF_THESE was none of.
OFFERED = "offered_classes"
# Where a blank cell means that nobody has answered, this is how people write an empty value.
EMPTY = "(empty)"
Match = Literal["loose", "exact"]


def are_wrong(predicted: Ints, labels: Ints) -> Bools:
    """Of labelled rows. A fused receipt's photos all carry its one answer."""
    return np.asarray(predicted != labels)


def in_classes(labels: Ints, classes: int) -> Bools:
    """The rows whose true class is one of the model's. Only those have a likelihood."""
    return (labels >= 0) & (labels < classes)


def one_answer(answers: Answers, receipt: Ints) -> Ints:
    """For each photo, the class of its receipt's surest one: how unfused meets fused."""
    order = np.lexsort((answers.confidence, receipt))
    return answers.predicted[order[np.cumsum(np.bincount(receipt)) - 1][receipt]]


def compared_as(text: str, match: Match) -> str:
    if match == "exact":
        return text
    # Folding the case can undo the normal form.
    folded = unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", text).casefold())
    return "".join(folded.split())


def is_same_text(answer: str, label: str, match: Match) -> bool:
    return answer == label or compared_as(answer, match) == compared_as(label, match)


def field_labels(field: Ints, right: Bools, fields: int) -> Ints:
    """A field stands where the predicted class does, so a wrong value's label is past their end."""
    return np.where(right, field, fields)
