"""What each option that is off would buy at the same budget, on validation data alone.

Every option is fitted on calibration and given its own threshold, as a real run would do it, but
on samples of bounded size.
"""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from demur.calibration.calibrator import Calibrator
from demur.calibration.choice import choose_correction
from demur.errors import InputError
from demur.evaluation.outputs import GUARD_SHARE, Advice, Calibrated, Trials, Value
from demur.inputs.dataset import Dataset
from demur.policy.costs import class_costs
from demur.policy.fusing import odd_ones
from demur.policy.screening import Screening
from demur.policy.wrong import are_wrong, one_answer
from demur.statistics.intervals import ALPHA, Share
from demur.statistics.outcomes import Outcomes
from demur.statistics.paired import Linearised, cost_ratio, difference, ratio
from demur.statistics.scaled import Answers
from demur.statistics.splitting import evenly_spread
from demur.steps.applying import fit_screening, screen, selector_of
from demur.steps.calibrate import fold_draws
from demur.steps.config import PolicyConfig

# The most rows, and the most logits, of the calibration and of the validation sample.
FITTING, JUDGING = (5_000, 500_000), (25_000, 2_000_000)


def _sample(data: Dataset, most_rows: int, most_values: int) -> Dataset:
    """Whole clusters."""
    share = min(most_rows, most_values / data.logits.shape[1]) / len(data)
    more = data.unlabelled and _sample(data.unlabelled, most_rows, most_values)
    if share < 1:
        data = data.take(np.flatnonzero(evenly_spread(data.grouping.cluster) < share))
    return data if more is data.unlabelled else replace(data, unlabelled=more)


@dataclass(frozen=True)
class _Tried:
    answers: Answers
    outcomes: Outcomes
    budget_met: bool


@dataclass(frozen=True)
class _Study:
    config: PolicyConfig
    fitted: Calibrated
    calibrator: Calibrator
    screening: Screening
    calibration: Dataset
    validation: Dataset

    def tried(self) -> _Tried:
        screened = screen(self.calibrator, self.screening, self.validation.traffic)
        selector = selector_of(self.config, screened, self.validation)
        choice = selector.select(self.config.budget).choice
        labelled = slice(len(self.validation))
        answers = Answers(
            screened.answers.predicted[labelled], screened.answers.confidence[labelled]
        )
        return _Tried(answers, selector.outcomes(choice), choice.budget_met)

    def _refitted(self, calibrator: Calibrator, **options: Value) -> Screening:
        config = self.config.model_copy(update={"guard": None} | options)
        new = fit_screening(config, self.screening.sources, calibrator, self.calibration)
        return replace(new, guard=new.guard or self.screening.guard)

    def _calibrated(self, calibrator: Calibrator) -> "_Study":
        return replace(self, calibrator=calibrator, screening=self._refitted(calibrator))

    def with_auto(self) -> "_Study":
        data = self.calibration.in_classes
        tempered = self.calibrator.scale(data.logits, data.sources)
        correction, _ = choose_correction(tempered, data.labels, fold_draws(data), "auto")
        corrected = replace(self.calibrator, correction=correction)
        return self._calibrated(corrected) if correction else self

    def with_own_temperatures(self) -> "_Study":
        return self._calibrated(replace(self.fitted, by_source=True).calibrator())

    def with_option(self, name: str, value: Value) -> "_Study":
        return replace(self, screening=self._refitted(self.calibrator, **{name: value}))

    def with_source_held(self, name: str) -> "_Study":
        rule = replace(self.screening.sources, reviewed=(name,))
        return replace(self, screening=replace(self.screening, sources=rule))

    def worst_source(self) -> str | None:
        """On calibration: the one most surely worse than the rest, if the capacity can take it."""
        data, capacity = self.calibration, self.config.budget.reviews_per_100
        if not data.sources or len(data.sources.names) < 2:
            return None
        answers = screen(self.calibrator, self.screening, data).answers
        wrong = are_wrong(answers.predicted, data.labels)
        outcomes, p_values = Outcomes(wrong, np.ones(len(wrong), np.bool_), data.grouping), {}
        whole = outcomes.tally(self.config.unit)
        names, rows, runs = data.sources.in_runs()
        risks = outcomes.take(rows, runs).tally(self.config.unit).risks
        for name, own in zip(names, risks, strict=True):
            rest = Share(
                whole.risk.hits - own.hits, whole.risk.total - own.total, whole.risk.effect
            )
            fits = capacity is None or 100 * own.total / whole.receipts.sum() < capacity
            if name and fits and 0 <= rest.hits < rest.total:
                p_values[name] = own.p_above_share(rest) * len(data.sources.names)
        return min(
            (n for n in p_values if p_values[n] <= ALPHA), key=p_values.__getitem__, default=None
        )


def _can_fuse(data: Dataset) -> bool:
    receipt = data.grouping.receipt
    return receipt.max() + 1 < len(receipt) and not odd_ones(receipt, data.labels).any()


def _alternatives(study: _Study) -> Iterator[tuple[str, Value, _Study]]:
    config, fitted = study.config, study.fitted
    if fitted.method == "temperature" and fitted.overall.status != "separable":
        yield "use.calibrator", "auto", study.with_auto()
        own = sum(fit.temperature is not None for fit in fitted.sources.values())
        if own and len(fitted.sources) > 1 and not fitted.by_source:
            yield "use.calibrator", "by_source", study.with_own_temperatures()
    if config.unit == "receipt" and not config.fuse and _can_fuse(study.validation):
        with suppress(InputError):
            yield "policy.fuse", True, study.with_option("fuse", True)
    measured = study.validation.traffic.quality.values()
    if not config.guard and measured and all(np.isfinite(each).all() for each in measured):
        with suppress(InputError):
            yield "policy.guard", GUARD_SHARE, study.with_option("guard", GUARD_SHARE)
    if not config.review_sources and (name := study.worst_source()):
        yield "policy.review_sources", [name], study.with_source_held(name)


def _figures(study: _Study, tried: _Tried, as_one: bool) -> list[Linearised | None]:
    """Wrong accepts, or their cost, and reviews."""
    unit, data, answers = study.config.unit, study.validation, tried.answers
    predicted, costs = answers.predicted, class_costs(study.config.costs, data.signature.classes)
    if as_one:
        predicted = one_answer(answers, data.grouping.receipt)
    outcomes = replace(tried.outcomes, wrong=are_wrong(predicted, data.labels))
    tally = outcomes.tally(unit)
    wrong = cost_ratio(outcomes, costs[predicted], float(costs.max()), unit)
    return [wrong, ratio(tally.reviewed, tally.receipts, 100)]


def _advice(study: _Study, key: str, value: Value, now: _Tried, then: _Tried) -> Advice:
    # Counting one answer in place of every photo's is no gain, so for fusing both sides count so.
    before, after = (_figures(study, each, key == "policy.fuse") for each in (now, then))
    wrong, reviews = filter(None, map(difference, before, after))
    return Advice(key, value, wrong, reviews, then.budget_met)


def try_options(
    config: PolicyConfig,
    fitted: Calibrated,
    calibrator: Calibrator,
    screening: Screening,
    calibration: Dataset,
    validation: Dataset,
) -> Trials | None:
    samples = _sample(calibration, *FITTING), _sample(validation, *JUDGING)
    if not all(len(each.in_classes) for each in samples):
        return None
    study, options = _Study(config, fitted, calibrator, screening, *samples), []
    now = study.tried()
    # A sample can be too poor for a fit that the whole split allowed. Advice must not stop a run.
    with suppress(InputError):
        for key, value, other in _alternatives(study):
            options.append(
                _advice(study, key, value, now, now if other is study else other.tried())
            )
    return Trials(len(study.validation.grouping.cluster_of_receipt), now.budget_met, options)
