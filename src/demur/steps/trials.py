"""Try other settings on the validation split, by the code that a real run would use."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from demur.errors import InputError
from demur.evaluation.effects import against_commonest
from demur.evaluation.gate import is_mostly_wrong, is_useless
from demur.evaluation.outputs import Calibrated, Offer, Settings
from demur.inputs.dataset import Dataset
from demur.policy.costs import class_costs
from demur.policy.wrong import are_wrong, one_answer
from demur.statistics.outcomes import Outcomes
from demur.statistics.paired import Difference, Linearised, cost_ratio, difference, ratio
from demur.statistics.scaled import Answers
from demur.statistics.splitting import evenly_spread
from demur.steps.calibrate import recalibrated
from demur.steps.choosing import Chosen, choose

# The most rows, and the most logits, of a calibration and of a validation sample.
FITTING, JUDGING = (5_000, 500_000), (25_000, 2_000_000)


def _sample(data: Dataset, most_rows: int, most_values: int) -> Dataset:
    """Whole clusters."""
    share = min(most_rows, most_values / data.scores.shape[1]) / len(data)
    more = data.unlabelled and _sample(data.unlabelled, most_rows, most_values)
    if share < 1:
        data = data.take(np.flatnonzero(evenly_spread(data.grouping.cluster) < share))
    return data if more is data.unlabelled else replace(data, unlabelled=more)


@dataclass(frozen=True)
class Trial:
    """What a policy does to the labelled validation images."""

    chosen: Chosen
    data: Dataset

    @property
    def met(self) -> bool:
        return self.chosen.selection.choice.budget_met

    @cached_property
    def outcomes(self) -> Outcomes:
        return self.chosen.selector.outcomes(self.chosen.selection.choice)

    @property
    def risk(self) -> float | None:
        risk = self.outcomes.tally(self.chosen.config.unit).risk
        return risk.hits / risk.total if risk.total else None

    @property
    def usable(self) -> bool:
        """As far as validation can tell, the gate would let it pass."""
        risk, known = self.risk, (self.outcomes, self.data.labels, self.chosen.config.unit)
        fields = self.data.signature.has_fields
        useless = is_useless(risk, lambda: against_commonest(*known), fields)
        return self.met and not (is_mostly_wrong(risk) or useless)

    def reviews(self) -> Linearised | None:
        tally = self.outcomes.tally(self.chosen.config.unit)
        return ratio(tally.reviewed, tally.receipts, 100)

    def wrong(self, costs: dict[str, float] | None, as_one: bool) -> Linearised | None:
        """Wrong accepts per 100 receipts, at these costs. `as_one` counts one answer a receipt."""
        data, answers = self.data, self.chosen.screened.answers
        predicted, prices = (
            answers.predicted[: len(data)],
            class_costs(costs, data.signature.classes),
        )
        if as_one:
            own = Answers(predicted, answers.confidence[: len(data)])
            predicted = one_answer(own, data.grouping.receipt)
        outcomes = replace(self.outcomes, wrong=are_wrong(predicted, data.labels))
        return cost_ratio(outcomes, prices[predicted], float(prices.max()), self.chosen.config.unit)


@dataclass(frozen=True)
class Change:
    """From one trial to another, per 100 receipts. `wrong` is priced, and `errors` is not."""

    wrong: Difference
    errors: Difference
    reviews: Difference


@dataclass(frozen=True)
class Study:
    """The present policy with the data behind it. Each trial changes some of its settings."""

    present: Chosen
    fitted: Calibrated
    calibration: Dataset
    validation: Dataset
    _trials: dict[str, Trial | None] = field(default_factory=dict, init=False)
    _fits: dict[tuple[str, bool], Calibrated] = field(default_factory=dict, init=False)

    @cached_property
    def now(self) -> Trial:
        return Trial(self.present, self.validation)

    def sampled(self) -> "Study":
        """Of bounded size, unless a sample is too poor for what the whole splits allowed."""
        parts = _sample(self.calibration, *FITTING), _sample(self.validation, *JUDGING)
        whole = parts[0] is self.calibration and parts[1] is self.validation
        if whole or not all(len(part.in_classes) for part in parts):
            return self
        try:
            return Study(choose(self.present.config, self.fitted, *parts), self.fitted, *parts)
        except InputError:
            return self

    def _fitted(self, settings: Settings) -> Calibrated:
        now = self.fitted.method, self.fitted.by_source
        method = settings.get("use.calibrator", settings.get("calibrator.method", now[0]))
        if (key := (str(method), bool(settings.get("calibrator.by_source", now[1])))) == now:
            return self.fitted
        if key not in self._fits:
            self._fits[key] = recalibrated(self.fitted, self.calibration.in_classes, *key)
        return self._fits[key]

    def trial(self, settings: Settings) -> Trial | None:
        """None where a run with these settings would be refused."""
        if not settings:
            return self.now
        if (key := repr(sorted(settings.items()))) not in self._trials:
            own = {k.removeprefix("policy."): v for k, v in settings.items() if "policy." in k}
            config, parts = self.present.config.model_copy(update=own), self.calibration
            try:
                chosen = choose(config, self._fitted(settings), parts, self.validation)
                self._trials[key] = Trial(chosen, self.validation)
            except InputError:
                self._trials[key] = None
        return self._trials[key]

    def change(self, before: Trial, after: Trial) -> Change:
        """Counting one answer in place of every photo's is no gain, so both sides count alike."""
        configs, costs = (before.chosen.config, after.chosen.config), self.present.config.costs
        as_one = configs[0].fuse != configs[1].fuse
        errors = difference(before.wrong(None, as_one), after.wrong(None, as_one))
        wrong = (
            difference(before.wrong(costs, as_one), after.wrong(costs, as_one)) if costs else errors
        )
        reviews = difference(before.reviews(), after.reviews())
        assert wrong and errors and reviews  # validation is never empty
        return Change(wrong, errors, reviews)

    def offer(self, settings: Settings) -> Offer | None:
        """None unless they meet the budget."""
        if not ((trial := self.trial(settings)) and trial.usable):
            return None
        change = self.change(self.now, trial)
        chooser, score = trial.chosen.selection.chooser, trial.chosen.selection.score
        reviews = 100 * chooser.load.reviewed(score) / chooser.traffic.receipts
        every = reviews if self.validation.unlabelled else None
        return Offer(settings, change.wrong, change.reviews, trial.risk, every)
