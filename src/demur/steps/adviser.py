"""The one adviser. It offers a setting only after trying it with the user's other settings."""

from collections.abc import Iterator

import numpy as np

from demur.evaluation.gate import HALF, HIGH_RISK
from demur.evaluation.outputs import BETA, GUARD_SHARE, Advice, Offer, Settings, Trials, Value
from demur.inputs.quality import MEASURES
from demur.policy.planning import capacity_for
from demur.policy.wrong import are_wrong
from demur.statistics.intervals import ALPHA, Share
from demur.statistics.outcomes import Outcomes
from demur.steps.applying import screen
from demur.steps.trials import Study, Trial

Option = tuple[str, Value]
GUARD = "policy.guard"
# What turns each hold off. That can free enough reviews to meet a budget.
HOLDS_OFF: Settings = {GUARD: None, "policy.review_sources": [], "policy.unseen_source": "global"}
OFF: Settings = {
    "calibrator.method": "temperature",
    "calibrator.by_source": False,
    "policy.fuse": False,
    "policy.costs": None,
    "policy.class_max_risk": None,
    **HOLDS_OFF,
}


def _worst_source(study: Study) -> str | None:
    """On calibration: the one most surely worse than the rest, if the capacity can take it."""
    data, present = study.calibration, study.present
    unit, capacity = present.config.unit, present.config.budget.reviews_per_100
    if not data.sources or len(data.sources.names) < 2:
        return None
    wrong = are_wrong(
        screen(present.calibrator, present.screening, data).answers.predicted, data.labels
    )
    outcomes, p_values = Outcomes(wrong, np.ones(len(wrong), np.bool_), data.grouping), {}
    whole, (names, rows, runs) = outcomes.tally(unit), data.sources.in_runs()
    for name, own in zip(names, outcomes.take(rows, runs).tally(unit).risks, strict=True):
        rest = Share(whole.risk.hits - own.hits, whole.risk.total - own.total, whole.risk.effect)
        fits = capacity is None or 100 * own.total / whole.receipts.sum() < capacity
        if (
            name
            and fits
            and 0 <= rest.hits < rest.total
            and name not in present.config.review_sources
        ):
            p_values[name] = own.p_above_share(rest) * len(names)
    return min(
        (n for n in p_values if p_values[n] <= ALPHA), key=p_values.__getitem__, default=None
    )


def _options_off(study: Study) -> Iterator[Option]:
    """Those that could apply. Costs and class limits are not among them: only the user knows."""
    config, fitted, grouping = study.present.config, study.fitted, study.validation.grouping
    if fitted.overall.status != "separable":
        if fitted.method == "temperature":
            yield "use.calibrator", "auto"
        own = any(fit.has_own for fit in fitted.sources.values())
        if own and len(fitted.sources) > 1 and not fitted.by_source:
            yield "calibrator.by_source", True
    several = len(grouping.cluster_of_receipt) < len(grouping.receipt)
    if config.unit == "receipt" and several and not (config.fuse or fitted.method == BETA):
        yield "policy.fuse", True
    if study.validation.quality and not config.guard:
        yield GUARD, GUARD_SHARE
    if name := _worst_source(study):
        yield "policy.review_sources", [*config.review_sources, name]


def _options_on(study: Study) -> Iterator[Option]:
    values = {f"policy.{name}": value for name, value in study.present.config}
    values |= {
        f"calibrator.{name}": getattr(study.fitted, name) for name in ("method", "by_source")
    }
    return ((key, values[key]) for key, off in OFF.items() if values[key] not in (off, BETA))


def _row(study: Study, key: str, value: Value, *, on: bool) -> Advice | None:
    if not (other := study.trial({key: OFF[key] if on else value})):
        return None
    change = study.change(other, study.now) if on else study.change(study.now, other)
    errors = change.errors if study.present.config.costs else None
    return Advice(key, value, change.wrong, change.reviews, other.met, on, errors)


def _gain(study: Study, before: Trial, after: Trial | None) -> float:
    """By how much `after` is better, or 0 unless that is more than chance explains."""
    if not after or after.met < before.met:
        return 0.0
    change, budget = study.change(before, after), study.present.config.budget
    deciding = change.reviews if budget.risk_sets_threshold(after.met) else change.wrong
    if after.met > before.met:
        return 1e6 - deciding.b  # meeting the budget comes before any other gain
    return -deciding.change if deciding.high < 0 else 0.0


def _blocks(study: Study, options: list[Option]) -> list[Settings]:
    """The options that help: first together, as far as each adds to the others, and then alone."""
    gains = {key: _gain(study, study.now, study.trial({key: value})) for key, value in options}
    helpful = sorted((each for each in options if gains[each[0]]), key=lambda each: -gains[each[0]])
    block: Settings = {}
    for key, value in helpful:
        before, both = study.trial(block), block | {key: value}
        block = both if before and _gain(study, before, study.trial(both)) else block
    return [block] * (len(block) > 1) + [{key: value} for key, value in helpful]


def _with_looser_limits(study: Study, settings: Settings) -> Settings:
    if not (trial := study.trial(settings)) or trial.met:
        return settings
    missed, limits = trial.chosen.missed_classes(), study.present.config.class_max_risk or {}
    looser = {
        name: ways.risk_within_reach for name, ways in missed.items() if ways.risk_within_reach
    }
    return settings | {"policy.class_max_risk": limits | looser} if looser else settings


def _looser_budgets(study: Study, base: Settings) -> Iterator[Settings]:
    """More reviewers first, since that keeps the promise on errors."""
    if not (trial := study.trial(base)) or trial.met:
        return
    chooser, budget = trial.chosen.selection.chooser, trial.chosen.config.budget
    ways, units = trial.chosen.ways_out(), chooser.traffic
    parts = [*filter(None, [ways]), *trial.chosen.missed_classes().values()]
    needed = max((each.reviews_per_100_needed or 0 for each in parts), default=0)
    if 0 < needed < 99 * len(units.confidence) / units.receipts:
        yield _with_looser_limits(study, base | {"policy.reviews_per_100": needed})
    on = dict(_options_on(study))
    yield from (base | {key: off} for key, off in HOLDS_OFF.items() if key in on)
    if chooser.ceiling(budget) is None:  # no looser risk would help until the capacity holds
        base = base | {"policy.reviews_per_100": capacity_for(chooser, budget, 0.0)}
        ways = trial.chosen.ways_out() if (trial := study.trial(base)) else None
    risk = ways and ways.risk_within_reach
    yield _with_looser_limits(study, base | {"policy.max_risk": risk} if risk else base)


def _by_image(study: Study) -> list[Settings]:
    """Where the error rate is high only because a receipt counts as wrong if any image is."""
    risk, config = study.now.risk or 0, study.present.config
    outcomes = study.now.outcomes
    inflated = risk > max(HIGH_RISK, 2 * float(outcomes.wrong.mean()))
    if study.validation.signature.has_fields:  # a policy that accepts no receipt has no risk
        inflated |= outcomes.grouping.any(outcomes.wrong).mean() > max(HALF, outcomes.wrong.mean())
    return (
        [{"policy.unit": "image"}]
        if inflated and config.unit == "receipt" and not config.fuse
        else []
    )


def _candidates(study: Study, options: list[Option]) -> list[Settings]:
    blocks = _blocks(study, options)
    if study.now.met:
        return [*_by_image(study), *blocks]
    # Options that each fall short may still meet the budget together.
    together = dict(options)
    if not any(map(study.offer, blocks)) and len(together) > 1 and study.offer(together):
        blocks = [together, *blocks]
    if not any(map(study.offer, blocks)):
        bases = [blocks[0] if blocks else {}, *_by_image(study)]
        bases = bases[::-1] if study.validation.signature.has_fields else bases
        return [each for base in bases for each in (base, *_looser_budgets(study, base))]
    # Nobody should be told to bear more errors where an option meets the budget as it is.
    return [
        *blocks,
        *(each for each in _looser_budgets(study, {}) if "policy.max_risk" not in each),
    ]


def _typed(study: Study, settings: Settings) -> Settings:
    """As the user must give them: choosing a calibrator anew would reset `by_source`."""
    keeps = "use.calibrator" in settings and study.fitted.by_source
    return settings | {"calibrator.by_source": True} if keeps else settings


def advise(whole: Study) -> Trials:
    """Options are sought on a sample, but offered only once they have held on the whole split."""
    study = whole.sampled()
    study = study if whole.now.met and study.now.met else whole
    off, guarded = [*_options_off(study)], bool(whole.present.config.guard)
    rows = [_row(study, *each, on=True) for each in _options_on(study)]
    rows += [_row(study, *each, on=False) for each in off]
    candidates = _candidates(study, [o for o in off if o[0] != GUARD])
    distinct = [each for at, each in enumerate(candidates) if each and each not in candidates[:at]]
    offers: list[Offer | None] = [whole.offer(_typed(whole, each)) for each in distinct]
    toggled: Settings = {GUARD: None if guarded else GUARD_SHARE}
    other = whole.trial(toggled) if {*MEASURES} <= {*whole.validation.quality} else None
    return Trials(
        receipts=len(study.validation.grouping.cluster_of_receipt),
        budget_met=study.now.met,
        options=[*filter(None, rows)],
        offers=[*filter(None, offers)],
        other_guard=other.chosen.policy if other else None,
        guard=whole.offer(toggled) if other and not guarded else None,
    )
