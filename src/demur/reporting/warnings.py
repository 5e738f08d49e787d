"""What should give a team lead pause. A warning asks for something, and a note does not.

Neither prescribes a setting: only the adviser does, after trying it.
"""

from collections.abc import Iterator, Sequence

from demur.calibration.beta import NO_ERRORS
from demur.calibration.temperature import CAVEATS
from demur.evaluation.figures import PolicyFigures
from demur.evaluation.findings import Findings
from demur.evaluation.gate import Question
from demur.evaluation.slices import Slice
from demur.policy.promises import promise_on
from demur.reporting.text import Words, counted, number, shown

MOST_NAMED = 5
COLUMN_NAMES = {"label": "true class", "predicted": "predicted class"}


def unit_of(found: Findings) -> str:
    return Words.of(found.bundle.contract).unit(found.bundle.policy.unit)


def column_name(column: str, found: Findings) -> str:
    return column if found.bundle.contract.has_fields else COLUMN_NAMES.get(column, column)


def slice_risk(part: Slice) -> float:
    return part.policy.selective_risk.value if part.policy.selective_risk else -1


def over_capacity(part: Slice, found: Findings) -> bool:
    """More receipts from such a source would take the whole over its capacity."""
    capacity = promise_on(found.bundle.policy, "reviews")
    return part.column == "source" and capacity.broken_by(part.policy.reviews_per_100)


def _named(items: Sequence[str]) -> str:
    more = f", and {len(items) - MOST_NAMED} more in the tables" * (len(items) > MOST_NAMED)
    return ", ".join(items[:MOST_NAMED]) + more


def _error_rate(found: Findings) -> str:
    lapses = " State your capacity too, since the default one lapses once any budget is set."
    return (
        f"{number(found.scored.policy.selective_risk, '.0%')} of the accepted "
        f"{unit_of(found)}s are wrong, and no error budget says whether that is too "
        "many. State the most that you can bear as `max_risk` under policy."
    ) + lapses * found.plan.default_budget


def _confidence(found: Findings) -> Iterator[str]:
    if (ece := found.scored.after.scores.ece).low > 0.05:
        yield (
            f"After calibration, confidence is still {100 * ece.value:.0f} points away from "
            "accuracy on average, so it cannot be read as a probability."
        )


def _slice_figures(part: Slice, found: Findings) -> str:
    wrong, accepted = part.policy.wrongly_accepted, part.policy.accepted
    counted = Words.of(found.bundle.contract).row
    if part.over_budget:
        wrong, accepted, counted = part.risk_by_unit.hits, part.risk_by_unit.total, unit_of(found)
    return f"'{shown(part.value)}' ({wrong / accepted:.1%} of {accepted:,} accepted {counted}s)"


def _slices(found: Findings) -> Iterator[str]:
    """One note a column, with the riskiest value first."""
    flagged = sorted((p for p in found.audit.slices if p.flagged), key=slice_risk, reverse=True)
    for column in dict.fromkeys(part.column for part in found.audit.slices):
        if parts := [part for part in flagged if part.column == column]:
            over, worse = any(p.over_budget for p in parts), any(p.worse_than_rest for p in parts)
            against = " or ".join(["the budget allows"] * over + ["elsewhere"] * worse)
            name = shown(column_name(column, found))
            yield (
                f"More answers are wrong than {against}, by more than chance explains, for the "
                f"{name} {_named([_slice_figures(p, found) for p in parts])}."
            )


def _busy_sources(found: Findings) -> Iterator[str]:
    held = found.bundle.policy.screening.sources.held_among([*found.bundle.calibrator.sources])
    busy = [p for p in found.audit.slices if over_capacity(p, found) and p.value not in held]
    if busy:
        busy.sort(key=lambda part: -part.policy.reviews_per_100.value)
        needs = [f"'{shown(part.value)}' needs {_workload(part.policy)}" for part in busy]
        yield (
            f"The source {_named(needs)}, which is over your capacity. More receipts from there "
            "would mean more reviews."
        )


def _labels(found: Findings) -> Iterator[str]:
    if images := found.audit.to_relabel:
        yield (
            f"{counted(len(images), 'image')} were labelled `none of these` when fewer classes "
            "were on offer than this model has. They count as wrong here, and this run gets no "
            "verdict against another, until you relabel them. tables/to_relabel.csv lists them."
        )
    if (others := found.plan.unlabelled) and others.differs:
        yield (
            "The model's confidence on the unlabelled receipts differs from that on the labelled "
            f"ones, by more than chance explains: it averages {others.confidence:.1%} against "
            f"{others.labelled_confidence:.1%}. The number of reviews holds only if the unlabelled "
            "ones are a fair draw of your receipts, and the error rate only if the labelled ones "
            "are. Draw again whichever is not."
        )


def _workload(policy: PolicyFigures) -> str:
    return f"{counted(round(policy.reviews_per_100.value), 'review')} per 100 receipts"


def degraded_text(found: Findings) -> str:
    if found.stress.skipped:
        return f"Degraded images were not tested: {found.stress.skipped}."
    conditions, unit = found.stress.conditions[1:], found.bundle.policy.unit
    busiest = max(conditions, key=lambda each: each.policy.reviews_per_100.value)
    workload = f"The workload is highest under {busiest.name}, at {_workload(busiest.policy)}."
    if not (failing := [each for each in conditions if each.confidently_wrong]):
        promised = promise_on(found.bundle.policy, "risk").limit is not None
        limit = "the budget" if promised else "that on clean images"
        return f"No tested degradation took the error rate clearly above {limit}. {workload}"
    worst = max(failing, key=lambda each: each.policy.wrongly_accepted)
    remedy = " These pass the guard too, so screen them out before the model."
    return (
        f"The model stays confident and wrong under {', '.join(each.name for each in failing)}. "
        f"Under {worst.name}, {number(worst.policy.coverage, '.0%')} of the {unit}s are still "
        f"accepted and {number(worst.policy.selective_risk, '.0%')} of those are wrong, with "
        f"{_workload(worst.policy)}. {workload}"
    ) + remedy * bool(found.bundle.policy.screening.guard)


def warnings(found: Findings, questions: Sequence[Question]) -> list[str]:
    lines = [_error_rate(found)] if Question.ERROR_RATE in questions else []
    lines += [*found.provenance.warnings, *_labels(found)]
    caveats = {"separable": NO_ERRORS} if found.bundle.contract.stated else CAVEATS
    return [*lines, *filter(None, [caveats.get(found.calibrated.overall.status)])]


def weaknesses(found: Findings) -> list[str]:
    """Where the policy does worse than its headline. They ask for nothing, so they are notes."""
    fooled = any(each.confidently_wrong for each in found.stress.conditions)
    degraded = [degraded_text(found)] if fooled else []
    return [*_slices(found), *_busy_sources(found), *_confidence(found), *degraded]
