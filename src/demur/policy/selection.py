"""Choose every class's threshold at once, under all the budgets, holds and costs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal

import numpy as np

from demur.errors import InputError, listing
from demur.policy.budget import Budget
from demur.policy.chooser import Chooser, ThresholdChoice
from demur.policy.class_limits import SafeThresholds
from demur.policy.costs import class_costs, lowest_confidence, scores
from demur.policy.policy import below_threshold
from demur.statistics.arrays import Bools, Floats, Ints
from demur.statistics.outcomes import Outcomes
from demur.statistics.scaled import Answers
from demur.statistics.units import HELD, Grouping, Units

Limits = dict[str, SafeThresholds]
MOST_TRIES = 3


def require_classes(
    option: str, names: Mapping[str, float] | None, classes: Sequence[str], fields: bool = False
) -> None:
    one, many = ("field", "fields") if fields else ("class", "classes")
    for name in names or ():
        if name not in classes:
            raise InputError(
                f"{option} names the {one} {name!r}, but the {many} are {listing(classes, 20)}."
            )


@dataclass(frozen=True)
class Selection:
    """`choice` holds confidences. `chooser` ranked the units by score, and stopped at `score`.

    Of the classes with a limit, those `unproven` have no safe threshold, and those `dropped` have
    none within the capacity. `selector` tested them.
    """

    choice: ThresholdChoice
    chooser: Chooser
    score: float
    unproven: list[str]
    dropped: list[str]
    selector: "Selector"


@dataclass(frozen=True)
class Selector:
    """The validation images as a policy sees them. `held` is None if it has no holds.

    `wrong` is of the labelled images, which come first. Any after them only count as work.

    A class's limit is tested without the receipts that have a `doubtful` image of another class.
    Those in `failed` passed that test, but not on the answers that were accepted in the end.
    """

    answers: Answers
    wrong: Bools
    held: Bools | None
    grouping: Grouping
    unit: str
    classes: Sequence[str]
    costs: Mapping[str, float] | None = None
    max_images: int | None = None
    doubtful: Bools | None = None
    failed: tuple[str, ...] = ()
    kind: Literal["class", "field"] = "class"
    names_ties: bool = True
    _class_choosers: dict[str, Chooser | None] = field(default_factory=dict, init=False)

    @cached_property
    def _weights(self) -> Floats:
        """Each class's cost over the highest, and last that of a class that costs 1."""
        costs: Floats = np.append(class_costs(self.costs, self.classes), 1)
        return costs / float(costs.max())

    @cached_property
    def _scores(self) -> Floats:
        score = self.answers.confidence
        if self.costs:
            score = scores(score, self._weights[self.answers.predicted])
        return score if self.held is None else np.where(self._whole(self.held), HELD, score)

    def _whole(self, flags: Bools) -> Bools:
        """Under unit `receipt`, what befalls one image befalls them all."""
        return flags if self.unit == "image" else self.grouping.any(flags)[self.grouping.receipt]

    @cached_property
    def _labelled(self) -> Grouping:
        whole = len(self.wrong) == len(self.grouping.receipt)
        return self.grouping if whole else self.grouping.take(np.arange(len(self.wrong)))

    def _units(self, score: Floats, wrong: Bools, grouping: Grouping, can_hold: bool) -> Units:
        return replace(
            Units.of(score, wrong, grouping, self.unit),
            can_hold=can_hold,
            most_in_receipt=self.max_images
            if self.unit == "image" and self.max_images != 1
            else None,
            any_number_in_receipt=self.unit == "image" and self.max_images is None,
        )

    def _chooser(self, score: Floats, can_hold: bool) -> Chooser:
        units = self._units(score[: len(self.wrong)], self.wrong, self._labelled, can_hold)
        if len(score) == len(self.wrong):
            return Chooser(units)
        unknown = np.zeros(len(score), np.bool_)
        return Chooser(units, self._units(score, unknown, self.grouping, can_hold))

    @cached_property
    def _unlimited(self) -> Chooser:
        return self._chooser(self._scores, self.held is not None)

    def rows_of(self, name: str, *, labelled: bool = False) -> Ints:
        predicted = self.answers.predicted[: len(self.wrong) if labelled else None]
        return np.flatnonzero(predicted == self.classes.index(name))

    def class_chooser(self, name: str) -> Chooser | None:
        """Of the labelled answers of one class alone; None if there are none."""
        if name not in self._class_choosers:
            rows, score, chooser = self.rows_of(name, labelled=True), self._scores, None
            if self.doubtful is not None:
                others = self.answers.predicted != self.classes.index(name)
                score = np.where(self._whole(self.doubtful & others), HELD, score)
            if len(rows):
                part = score[rows], self.wrong[rows], self.grouping.take(rows)
                chooser = Chooser(self._units(*part, can_hold=True))
            self._class_choosers[name] = chooser
        return self._class_choosers[name]

    def safe_thresholds(self, budget: Budget) -> Limits:
        return {
            name: SafeThresholds(
                chooser.safe(limit, budget.delta)
                if name not in self.failed and (chooser := self.class_chooser(name))
                else np.empty(0)
            )
            for name, limit in (budget.class_max_risk or {}).items()
        }

    def limited(self, limits: Limits) -> Chooser:
        if not limits:
            return self._unlimited
        score = self._scores.copy()
        for name, safe in limits.items():
            rows = self.rows_of(name)
            score[rows] = safe.ranked(score[rows])
        can_hold = self.held is not None or any(safe.at(0) > 0 for safe in limits.values())
        return self._chooser(score, can_hold)

    def base_threshold(self, score: float) -> float:
        """The confidence at which a class that costs 1 reaches this score."""
        if not self.costs:
            return score
        return float(lowest_confidence(np.array([score]), self._weights[-1:])[0])

    def _class_thresholds(self, score: float, limits: Limits) -> dict[str, float] | None:
        names = sorted({*(self.costs or ()), *limits}, key=self.classes.index)
        wanted = np.array([limits[name].at(score) if name in limits else score for name in names])
        weights = self._weights[[self.classes.index(name) for name in names]]
        return dict(zip(names, lowest_confidence(wanted, weights).tolist(), strict=True)) or None

    def _affordable(self, limits: Limits, budget: Budget) -> tuple[Limits, Chooser]:
        """Capacity comes first: class limits are given up, the dearest first, until it holds."""

        def reviews(name: str) -> int:
            return int(np.count_nonzero(self._scores[self.rows_of(name)] < limits[name].at(0)))

        kept = {name: limits[name] for name in sorted(sorted(limits), key=reviews)}
        while (chooser := self.limited(kept)).ceiling(budget) is None and kept:
            kept.popitem()
        return kept, chooser

    def _select(self, budget: Budget) -> Selection:
        limits, asked = self.safe_thresholds(budget), budget.class_max_risk or {}
        kept, chooser = self._affordable(limits, budget)
        choice = chooser.choose(budget)
        quiet = choice.budget_met or not self.names_ties
        reasons = [choice.reason, "" if quiet else self._unlimited.ties(budget)]
        unproven = [name for name in limits if not len(limits[name].scores)]
        dropped = [name for name in limits if name not in kept and name not in unproven]
        for name in (*unproven, *dropped):
            within = f" on {budget.reviews_per_100:g} reviews per 100" if name in dropped else ""
            outcome = "all its answers are sent to review" if name in kept else "it is not promised"
            reasons.append(
                f"The risk of the {self.kind} {name!r} cannot be shown to stay within "
                f"{100 * asked[name]:g}%{within}, so {outcome}."
            )
        served = replace(
            choice,
            threshold=self.base_threshold(choice.threshold),
            budget_met=choice.budget_met and not (unproven or dropped),
            reason=" ".join(filter(None, reasons)),
            class_thresholds=self._class_thresholds(choice.threshold, kept),
        )
        return Selection(served, chooser, choice.threshold, unproven, dropped, self)

    def _over_limit(self, selection: Selection, budget: Budget) -> list[str]:
        """The promised classes whose limit is not shown on the answers that are accepted."""
        outcomes, over = self.outcomes(selection.choice), []
        for name, limit in (budget.class_max_risk or {}).items():
            if name in (*selection.unproven, *selection.dropped):
                continue
            rows, delta = self.rows_of(name, labelled=True), budget.delta
            risk = outcomes.take(rows).tally(self.unit).risk
            if risk.total and (risk.upper(delta) if delta else risk.hits / risk.total) > limit:
                over.append(name)
        return over

    def select(self, budget: Budget) -> Selection:
        by_receipt = budget.class_max_risk and self.unit == "receipt"
        if not (by_receipt and self.grouping.varies(self.answers.predicted)):
            return self._select(budget)
        # What one class accepts depends on the others' thresholds, and those on its own.
        selector = replace(self, doubtful=self._scores < self._unlimited.choose(budget).threshold)
        selection, tries = selector._select(budget), 1
        while over := self._over_limit(selection, budget):
            failed = (*selector.failed, *over) if tries >= MOST_TRIES else ()
            selector = replace(self, doubtful=self._below(selection.choice), failed=failed)
            selection, tries = selector._select(budget), tries + 1
        return selection

    def _below(self, choice: ThresholdChoice) -> Bools:
        """By the comparison that serving makes."""
        return below_threshold(
            self.answers, choice.threshold, choice.class_thresholds, self.classes
        )

    def accepted(self, choice: ThresholdChoice) -> Bools:
        low = self._below(choice)
        return ~self._whole(low if self.held is None else low | self.held)

    def outcomes(self, choice: ThresholdChoice) -> Outcomes:
        """Of the labelled images."""
        return Outcomes(self.wrong, self.accepted(choice)[: len(self.wrong)], self._labelled)
