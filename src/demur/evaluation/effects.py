"""What a policy did to the model's answers: which it changed, held, and confused."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from demur.policy.policy import Policy, Threshold
from demur.policy.screening import Screened
from demur.policy.wrong import are_wrong
from demur.statistics.arrays import Bools, Ints
from demur.statistics.intervals import Estimate, Share
from demur.statistics.outcomes import Outcomes
from demur.statistics.paired import Difference, difference, ratio
from demur.statistics.units import Grouping


@dataclass(frozen=True)
class Changes:
    """Images whose class the calibrator changed. The rest of them were wrong both times."""

    changed: int
    to_right: int
    to_wrong: int


@dataclass(frozen=True)
class Confusion:
    label: str
    predicted: str
    accepted: int


@dataclass(frozen=True)
class ClassFigures:
    """Of a predicted class with a cost or a limit, in the policy's unit."""

    name: str
    cost: float
    max_risk: float | None
    threshold: Threshold
    accepted: int
    wrongly_accepted: int
    selective_risk: Estimate | None


def class_figures(
    policy: Policy, classes: Sequence[str], predicted: Ints, outcomes: Outcomes
) -> Iterator[ClassFigures]:
    costs, limits = policy.costs or {}, policy.budget.class_max_risk or {}
    for name in sorted({*costs, *limits}, key=classes.index):
        rows = np.flatnonzero(predicted == classes.index(name))
        risk = outcomes.take(rows).tally(policy.unit).risk if len(rows) else Share(0, 0, 1)
        yield ClassFigures(
            name=name,
            cost=costs.get(name, 1.0),
            max_risk=limits.get(name),
            threshold=(policy.class_thresholds or {}).get(name, policy.threshold),
            accepted=risk.total,
            wrongly_accepted=risk.hits,
            selective_risk=risk.estimate() if risk.total else None,
        )


def changes(raw: Ints, calibrated: Ints, labels: Ints) -> Changes:
    changed = raw != calibrated
    counts = (changed, changed & ~are_wrong(calibrated, labels), changed & ~are_wrong(raw, labels))
    return Changes(*(int(np.count_nonzero(each)) for each in counts))


def against_commonest(outcomes: Outcomes, labels: Ints, unit: str) -> Difference | None:
    """From the risk of accepting the commonest class for every unit, to the policy's."""
    always = np.full(len(labels), np.bincount(labels).argmax())
    constant = Outcomes(
        are_wrong(always, labels), np.ones(len(labels), np.bool_), outcomes.grouping
    )
    tallies = constant.tally(unit), outcomes.tally(unit)
    usual, own = (ratio(each.wrongly_accepted, each.accepted) for each in tallies)
    return difference(usual, own)


def held_units(screened: Screened, grouping: Grouping, unit: str) -> dict[str, int]:
    """For each of the policy's holds. A unit can be under several."""
    return {
        hold.reason: int(np.count_nonzero(held if unit == "image" else grouping.any(held)))
        for hold, held in screened.holds
    }


def confusions(
    labels: Ints, predicted: Ints, counted: Bools, classes: Sequence[str]
) -> list[Confusion]:
    """The cells of the confusion matrix that are not empty."""
    cells, counts = np.unique((labels * len(classes) + predicted)[counted], return_counts=True)
    return [
        Confusion(classes[cell // len(classes)], classes[cell % len(classes)], count)
        for cell, count in zip(cells.tolist(), counts.tolist(), strict=True)
    ]
