"""What should give a team lead pause. Each warning names its remedy."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from demur.calibration.temperature import CAVEATS
from demur.evaluation.figures import PolicyFigures
from demur.evaluation.findings import Findings
from demur.evaluation.gate import HIGH_RISK, fitness
from demur.evaluation.outputs import GUARD_SHARE
from demur.evaluation.slices import Slice
from demur.policy.promises import promise_on
from demur.reporting.advice import does_harm, setting
from demur.reporting.text import counted, number, shown

MOST_NAMED = 5
COLUMN_NAMES = {"label": "true class", "predicted": "predicted class"}


@dataclass(frozen=True)
class Concern:
    """`topic` is what the warning asks a decision about."""

    topic: str
    text: str


def slice_risk(part: Slice) -> float:
    return part.policy.selective_risk.value if part.policy.selective_risk else -1


def over_capacity(part: Slice, found: Findings) -> bool:
    """More receipts from such a source would take the whole over its capacity."""
    capacity = promise_on(found.bundle.policy, "reviews")
    return part.column == "source" and capacity.broken_by(part.policy.reviews_per_100)


def _named(items: Sequence[str]) -> str:
    more = f", and {len(items) - MOST_NAMED} more in the tables" * (len(items) > MOST_NAMED)
    return ", ".join(items[:MOST_NAMED]) + more


def _error_rate(found: Findings) -> Iterator[str]:
    unit, policy = found.bundle.policy.unit, found.scored.policy
    if not (risk := policy.selective_risk) or risk.value <= HIGH_RISK:
        return
    if fitness(found).wary:
        yield (
            f"{risk.value:.0%} of the accepted {unit}s are wrong, and no error "
            "budget says whether that is too many. State the most that you can bear as `max_risk` "
            "under policy."
        )
    images_wrong = 1 - policy.accuracy.value
    if unit == "receipt" and risk.value > 2 * images_wrong and policy.images > policy.receipts:
        yield (
            f"Only {images_wrong:.1%} of the images are wrong. But a receipt has "
            f"{policy.images / policy.receipts:.1f} of them on average, and counts as wrong if any "
            f"is. If each image is an answer of its own, put {setting('policy.unit', 'image')}."
        )


def _calibration(found: Findings) -> Iterator[str]:
    if (status := found.calibrated.overall.status) in CAVEATS:
        yield CAVEATS[status]
    if (ece := found.scored.after.scores.ece).low > 0.05:
        method = found.calibrated.method
        what = "A temperature" if method == "temperature" else "This calibrator"
        yield (
            f"After calibration, confidence is still {100 * ece.value:.0f} points away from "
            f"accuracy on average. {what} cannot mend this model's confidence, so do not read it "
            "as a probability." + f" Try {setting('use.calibrator', 'auto')}." * (method != "auto")
        )


def _slice_remedy(parts: Sequence[Slice], found: Findings) -> str:
    """If an option can act on these slices. A true class is unknown when deciding."""
    policy, column = found.bundle.policy, parts[0].column
    if column == "source" and (named := [part for part in parts if part.value]):
        held = [*policy.screening.sources.reviewed, *(part.value for part in named)]
        if does_harm(found, "policy.review_sources", held):
            return " Reviewing all of it would do more harm than good at this budget."
        by_image = found.bundle.policy.unit == "image"
        units = sum(part.policy.images if by_image else part.policy.receipts for part in named)
        return (
            f" To review all of it, {100 * units / found.scored.policy.receipts:.1f} per 100 "
            f"receipts, put {setting('policy.review_sources', held)}."
        )
    limits = policy.budget.class_max_risk or {}
    if column == "predicted" and (new := [part for part in parts if part.value not in limits]):
        halved = {
            part.value: float(f"{part.risk_by_unit.estimate().value / 2:.1g}") for part in new
        }
        added = {name: policy.budget.max_risk or limit for name, limit in halved.items()}
        return f" To limit it, put {setting('policy.class_max_risk', added | limits)}."
    return ""


def _slice_figures(part: Slice, unit: str) -> str:
    wrong, accepted, counted = part.policy.wrongly_accepted, part.policy.accepted, "image"
    if part.over_budget:
        wrong, accepted, counted = part.risk_by_unit.hits, part.risk_by_unit.total, unit
    return f"'{shown(part.value)}' ({wrong / accepted:.1%} of {accepted:,} accepted {counted}s)"


def _slices(found: Findings) -> Iterator[Concern]:
    """One warning a column, with the riskiest value first."""
    flagged = sorted((p for p in found.audit.slices if p.flagged), key=slice_risk, reverse=True)
    for column in dict.fromkeys(part.column for part in found.audit.slices):
        if parts := [part for part in flagged if part.column == column]:
            over, worse = any(p.over_budget for p in parts), any(p.worse_than_rest for p in parts)
            against = " or ".join(["the budget allows"] * over + ["elsewhere"] * worse)
            name = COLUMN_NAMES.get(column, shown(column))
            yield Concern(
                f"the errors by {name}",
                f"More answers are wrong than {against}, by more than chance explains, for the "
                f"{name} {_named([_slice_figures(p, found.bundle.policy.unit) for p in parts])}."
                + _slice_remedy(parts[:MOST_NAMED], found),
            )


def _busy_sources(found: Findings) -> Iterator[str]:
    held = found.bundle.policy.screening.sources.held_among([*found.bundle.calibrator.sources])
    busy = [p for p in found.audit.slices if over_capacity(p, found) and p.value not in held]
    if busy:
        busy.sort(key=lambda part: -part.policy.reviews_per_100.value)
        needs = [f"'{shown(part.value)}' needs {_workload(part.policy)}" for part in busy]
        yield (
            f"The source {_named(needs)}, which is over your capacity. Plan for more reviews if "
            "more of your receipts start to come from there."
        )


def _labels(found: Findings) -> Iterator[Concern]:
    if images := found.audit.to_relabel:
        yield Concern(
            "the images to relabel",
            f"{counted(len(images), 'image')} were labelled `none of these` when fewer classes "
            "were on offer than this model has. They count as wrong here, and this run gets no "
            "verdict against another, until you relabel them. tables/to_relabel.csv lists them.",
        )
    if (others := found.plan.unlabelled) and others.differs:
        yield Concern(
            "the unlabelled receipts",
            "The model's confidence on the unlabelled receipts differs from that on the labelled "
            f"ones, by more than chance explains: it averages {others.confidence:.1%} against "
            f"{others.labelled_confidence:.1%}. The number of reviews holds only if the unlabelled "
            "ones are a fair draw of your receipts, and the error rate only if the labelled ones "
            "are. Draw again whichever is not.",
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
    remedy = (
        f"The threshold does not catch such images: put {setting('policy.guard', GUARD_SHARE)}."
    )
    if found.bundle.policy.screening.guard:
        remedy = "These pass the guard too: raise its share, or screen them out before the model."
    return (
        f"The model stays confident and wrong under {', '.join(each.name for each in failing)}. "
        f"Under {worst.name}, {number(worst.policy.coverage, '.0%')} of the {unit}s are still "
        f"accepted and {number(worst.policy.selective_risk, '.0%')} of those are wrong, with "
        f"{_workload(worst.policy)}. {workload} {remedy}"
    )


def concerns(found: Findings) -> list[Concern]:
    fooled = any(each.confidently_wrong for each in found.stress.conditions)
    return [
        *(Concern("the inputs", text) for text in found.provenance.warnings),
        *(Concern("the error rate", text) for text in _error_rate(found)),
        *(Concern("the calibration", text) for text in _calibration(found)),
        *_labels(found),
        *_slices(found),
        *(Concern("the workload by source", text) for text in _busy_sources(found)),
        *([Concern("degraded images", degraded_text(found))] if fooled else []),
    ]
