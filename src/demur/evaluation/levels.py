"""The confidences that a model states again and again, and where a threshold stands among them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from demur.calibration.beta import ConfidenceMap
from demur.evaluation.figures import sliced_figures
from demur.serving.stated import Stated
from demur.statistics.arrays import Floats
from demur.statistics.intervals import Estimate
from demur.statistics.outcomes import Outcomes
from demur.statistics.runs import Runs

# Every twentieth from 0 to 1. A model with more confidences has a level only at a common one.
FEW_LEVELS, COMMON = 21, 0.005


@dataclass(frozen=True)
class Level:
    """The `count` rows with one `confidence`, which is on the model's own scale."""

    confidence: float
    count: int
    accuracy: Estimate
    coverage: float


def levels(stated: Stated, share: Floats, outcomes: Outcomes) -> list[Level]:
    """The highest first. `share` is each row's confidence, from 0 to 1."""
    values, counts = np.unique(share, return_counts=True)
    kept = counts >= (max(COMMON * len(share), 2) if len(values) > FEW_LEVELS else 0)
    if not len(values := values[kept][::-1]):
        return []
    rows = [np.flatnonzero(share == value) for value in values]
    parts = outcomes.take(np.concatenate(rows), Runs(np.cumsum([0, *map(len, rows[:-1])])))
    found = zip(
        stated.written(values).tolist(), sliced_figures(parts, "image", "image"), strict=True
    )
    return [Level(value, each.images, each.accuracy, each.coverage.value) for value, each in found]


def raw_threshold(fitted: ConfidenceMap, threshold: float, known: Sequence[Level]) -> float:
    """On the model's own scale. It is never a last digit above a level that is accepted."""
    written = np.array([level.confidence for level in known])
    accepted = written[fitted.chances(np.minimum(written / fitted.scale, 1)) >= threshold]
    return float(accepted.min(initial=fitted.lowest_reaching(threshold)))
