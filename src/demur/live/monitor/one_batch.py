"""Test a batch of live decisions against the bundle's budget and validation figures."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from demur.errors import InputError
from demur.policy.wrong import are_wrong
from demur.serving.bundle import Bundle
from demur.serving.decisions import Decisions
from demur.statistics.arrays import Bools, Ints, recode, sum_by
from demur.statistics.categories import Categories
from demur.statistics.intervals import Estimate, Mean, Share
from demur.statistics.outcomes import Outcomes
from demur.statistics.profile import Profile, profile
from demur.statistics.units import Grouping

# The chance of a false alarm, 5% in all: for the batch's reviews, for each of its three other
# tests, and for all the sources' tests together.
REVIEWS_LEVEL, OTHER_LEVEL, SOURCES_LEVEL = 0.02, 0.005, 0.015
TOLERATED_SHARE = 0.01
KINDS = ("reviews", "confidence", "classes", "risk")
BLIND_SPOT = (
    "Unlabelled data cannot reveal answers that are confident and wrong: risk can rise while "
    "reviews, confidence and the mix of classes stay the same. Only labelled spot checks show that."
)


@dataclass(frozen=True)
class Alarm:
    """`source` is None for the whole batch."""

    kind: str
    source: str | None
    message: str


@dataclass(frozen=True)
class LiveFigures:
    """`labelled` counts the accepted units behind `selective_risk`."""

    source: str | None
    records: int
    receipts: int
    reject_rate: float
    reviews_per_100: Estimate | None = None
    validation_reviews_per_100: float | None = None
    coverage: float | None = None
    mean_confidence: float | None = None
    validation_mean_confidence: float | None = None
    labelled: int = 0
    selective_risk: Estimate | None = None


@dataclass(frozen=True)
class Monitoring:
    alarms: list[Alarm]
    reviews_per_100_budget: float | None
    max_risk: float | None
    overall: LiveFigures
    by_source: list[LiveFigures]
    new_sources: list[str]
    reject_reasons: dict[str, int]
    notes: list[str]
    unknown_labels: dict[str, int]


@dataclass(frozen=True)
class LiveBatch:
    """Decisions with each row's receipt, source and true class index (-1 for none).

    `unknown_labels` counts the answers that name no class, such as `unsure`.
    """

    decisions: Decisions
    receipt: Ints
    sources: Categories | None
    label: Ints
    unknown_labels: dict[str, int] = field(default_factory=dict)
    notes: Sequence[str] = ()


def _p_above(live: Share | Mean, known: Share | Mean) -> float:
    if isinstance(live, Share) and isinstance(known, Share):
        return live.p_above_share(known)
    assert isinstance(live, Mean) and isinstance(known, Mean)  # both follow the bundle's unit
    return live.p_above_mean(known)


def _largest_shift(pairs: Sequence[tuple[Share, Share]]) -> tuple[float, int]:
    """The Bonferroni p-value that any of the shares moved either way, and the clearest one."""
    ordered = (sorted(pair, key=lambda share: share.hits / share.total) for pair in pairs)
    p_values = [higher.p_above_share(lower) for lower, higher in ordered]
    clearest = int(np.argmin(p_values))
    return 2 * len(pairs) * p_values[clearest], clearest


def _moved(live: Share, known: Share) -> str:
    return f"{live.hits / live.total:.1%} of images, against {known.hits / known.total:.1%}"


def _tests(
    bundle: Bundle, edges: list[float], live: Profile, known: Profile, risk: Share, overall: bool
) -> list[tuple[str, float, str]]:
    """Each kind of alarm with its p-value and what it would say.

    A poor device is always above the overall budget, so a source is held to its own past.
    """
    budget, tests = bundle.policy.budget, []
    reviews = f"{100 * live.reviews.estimate().value:.1f} reviews per 100 is above"
    if overall and budget.reviews_per_100 is not None:
        limit = budget.reviews_per_100
        tests.append((live.reviews.p_above(limit / 100), f"{reviews} the budget of {limit:g}"))
    else:
        past = f"{reviews} validation's {100 * known.reviews.estimate().value:.1f}"
        tests.append((_p_above(live.reviews, known.reviews), past))
    p_value, at = _largest_shift(list(zip(live.below, known.below, strict=True)))
    moved = _moved(live.below[at], known.below[at])
    tests.append((p_value, f"confidence is below {edges[at]:.4f} for {moved} in validation"))
    classes = sorted({*live.predicted, *known.predicted})
    pairs = [(live.predicted_share(index), known.predicted_share(index)) for index in classes]
    p_value, at = _largest_shift(pairs)
    name = bundle.contract.classes[classes[at]]
    tests.append((p_value, f"{name!r} is predicted for {_moved(*pairs[at])} in validation"))
    wrong = f"{risk.hits} of {risk.total} labelled accepts are wrong, which is above"
    if risk.total and overall and budget.max_risk is not None and bundle.policy.budget_met:
        tests.append(
            (risk.p_above(budget.max_risk), f"{wrong} the budget of {budget.max_risk:.2%}")
        )
    elif risk.total and known.risk.total:
        past = f"{wrong} validation's {known.risk.hits / known.risk.total:.2%}"
        tests.append((risk.p_above_share(known.risk), past))
    return [(kind, *test) for kind, test in zip(KINDS, tests, strict=False)]


def _risk_sample(bundle: Bundle, batch: LiveBatch) -> tuple[Bools, list[str]]:
    """The accepted rows whose labels measure risk without bias, and any caveats."""
    decisions, labelled, notes = batch.decisions, batch.label >= 0, []
    if bundle.policy.unit == "receipt":
        labelled = (sum_by(batch.receipt, ~labelled) == 0)[batch.receipt]
    sample = decisions.accepted & labelled
    if unused := int((decisions.accepted & (batch.label >= 0) & ~labelled).sum()):
        notes.append(f"{unused} labels were not used: other images of their receipts have none.")
    if not sample.any():
        notes.append("No accepted record has a label, so the real selective risk is unknown.")
    elif np.array_equal(sample, decisions.accepted):
        pass
    elif bundle.policy.spot_checks.share:
        if extra := int((sample & ~decisions.spot_check).sum()):
            notes.append(
                f"{extra} labels outside the spot checks were not used: they may be biased."
            )
        if missing := int((decisions.spot_check & ~sample).sum()):
            notes.append(f"{missing} spot-check records have no usable label, which may bias risk.")
        sample &= decisions.spot_check
    else:
        notes.append(
            "The bundle marks no spot checks, so the risk shown is unbiased only if the labelled "
            "receipts were picked at random."
        )
    return sample, notes


def _outcomes(batch: LiveBatch, rows: Ints) -> Outcomes:
    receipt, decisions = recode(batch.receipt[rows]), batch.decisions
    wrong = are_wrong(decisions.predicted_index[rows], batch.label[rows])
    return Outcomes(wrong, decisions.accepted[rows], Grouping(receipt, receipt))


def _class_alarms(bundle: Bundle, batch: LiveBatch, sample: Bools, level: float) -> Iterator[Alarm]:
    for name, limit in _class_limits(bundle).items():
        answered = batch.decisions.predicted_index == bundle.contract.classes.index(name)
        if len(rows := np.flatnonzero(sample & answered)):
            risk = _outcomes(batch, rows).tally(bundle.policy.unit).risk
            if risk.p_above(limit) <= level:
                wrong = f"{risk.hits} of {risk.total} labelled accepts of {name!r} are wrong"
                yield Alarm("risk", None, f"{wrong}, which is above its limit of {limit:.2%}")


def _class_limits(bundle: Bundle) -> dict[str, float]:
    return (bundle.policy.budget.class_max_risk or {}) if bundle.policy.budget_met else {}


def monitor(
    bundle: Bundle, batch: LiveBatch, tolerated_share: float = TOLERATED_SHARE
) -> Monitoring:
    """If nothing has changed, the chance of any statistical alarm is at most 5%.

    Rejects and new sources need no test: they alarm above `tolerated_share` of the records.
    """
    past, decisions = bundle.baseline, batch.decisions
    if past is None or not len(decisions):
        raise InputError("There is nothing to monitor. Give records, and a bundle from a full run.")
    sample, notes = _risk_sample(bundle, batch)
    parts: list[tuple[str | None, Ints]] = [(None, np.arange(len(decisions)))]
    parts += batch.sources.groups() if batch.sources else []
    tested = sum(name in past.by_source for name, _ in parts)
    risk_level = OTHER_LEVEL / (1 + len(_class_limits(bundle)))
    alarms, figures = [*_class_alarms(bundle, batch, sample, risk_level)], []
    for source, rows in parts:
        valid, checked = rows[~decisions.rejected[rows]], rows[sample[rows]]
        counts = (
            source,
            len(rows),
            len(np.unique(batch.receipt[rows])),
            1 - len(valid) / len(rows),
        )
        if not len(valid):
            figures.append(LiveFigures(*counts))
            continue
        outcomes, predicted = _outcomes(batch, valid), decisions.predicted_index[valid]
        live = profile(
            outcomes, decisions.confidence[valid], predicted, past.edges, bundle.policy.unit
        )
        risk = (
            _outcomes(batch, checked).tally(bundle.policy.unit).risk
            if len(checked)
            else Share(0, 0, 1)
        )
        known = past.overall if source is None else past.by_source.get(source)
        tally = outcomes.tally(bundle.policy.unit)
        figures.append(
            LiveFigures(
                *counts,
                reviews_per_100=live.reviews.estimate().times(100),
                validation_reviews_per_100=100 * known.reviews.estimate().value if known else None,
                coverage=float(tally.accepted.sum() / tally.units.sum()),
                mean_confidence=live.mean_confidence,
                validation_mean_confidence=known.mean_confidence if known else None,
                labelled=risk.total,
                selective_risk=risk.estimate() if risk.total else None,
            )
        )
        if known:
            for kind, p_value, text in _tests(
                bundle, past.edges, live, known, risk, source is None
            ):
                level = {"reviews": REVIEWS_LEVEL, "risk": risk_level}.get(kind, OTHER_LEVEL)
                if p_value <= (level if source is None else SOURCES_LEVEL / len(KINDS) / tested):
                    alarms.append(Alarm(kind, source, text))
    new = [
        each for each in figures[1:] if each.source and each.source not in bundle.calibrator.sources
    ]
    new = new if bundle.calibrator.sources else []
    if sum(each.records for each in new) > tolerated_share * len(decisions):
        text = "{:,} records come from a source that needs a calibration study"
        alarms += [Alarm("new_source", each.source, text.format(each.records)) for each in new]
    if (rate := figures[0].reject_rate) > tolerated_share:
        alarms.append(Alarm("rejects", None, f"{rate:.1%} of the records were rejected"))
    rejects = (str(rejection.fault) for _, rejection in sorted(decisions.rejections.items()))
    return Monitoring(
        alarms=alarms,
        reviews_per_100_budget=bundle.policy.budget.reviews_per_100,
        max_risk=bundle.policy.budget.max_risk,
        overall=figures[0],
        by_source=figures[1:],
        new_sources=[str(each.source) for each in new],
        reject_reasons=dict(Counter(rejects)),
        notes=[*batch.notes, *notes, BLIND_SPOT],
        unknown_labels=batch.unknown_labels,
    )
