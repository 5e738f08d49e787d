"""What would meet a budget that is not met."""

from collections.abc import Iterator
from dataclasses import dataclass

from demur.evaluation.findings import Findings
from demur.reporting.advice import setting
from demur.reporting.option_notes import holds_text
from demur.reporting.text import shown


@dataclass(frozen=True)
class Remedies:
    """`lead` says whether one of the `steps` is enough. `in_vain` is what would not help."""

    lead: str
    steps: list[str]
    in_vain: list[str]


def _reviewers(found: Findings, needed: float | None, steps: list[str], in_vain: list[str]) -> None:
    policy, validation = found.bundle.policy, found.split.sides["validation"]
    if (capacity := policy.budget.reviews_per_100) is None:
        return
    everything = 100 * (validation.images / validation.receipts if policy.unit == "image" else 1)
    if needed is None or needed >= 0.99 * everything:
        risk = policy.budget.max_risk
        in_vain.append(
            f"With {validation.receipts:,} validation receipts, no number of reviews can be shown "
            f"to reach {'this budget' if risk is None else f'{100 * risk:g}%'}, short of reviewing "
            f"every {policy.unit}."
        )
        return
    steps.append(
        f"Add reviewers: this needs {needed:g} reviews per 100 receipts. That is "
        f"{10 * needed:,.0f} reviews in every 1,000 receipts, where you now allow "
        f"{10 * capacity:,.0f}. Put {setting('policy.reviews_per_100', needed)}."
    )


def _labels(found: Findings, more: int | None, steps: list[str], in_vain: list[str]) -> None:
    budget, sides = found.bundle.policy.budget, found.split.sides
    if more:
        total = sum(count.receipts for count in sides.values())
        in_all = float(f"{more * total / sides['validation'].receipts:.2g}")
        steps.append(
            f"Label more: at least about {in_all:,.0f} more receipts, of which {more:,} go to "
            "validation. This one is not certain: they may show that the budget cannot be met."
        )
    elif budget.assurance is not None and budget.max_risk is not None:
        in_vain.append(
            "More labels are unlikely to help: at no useful threshold is the error rate seen so "
            "far clearly below the budget."
        )


def _for_classes(found: Findings) -> Iterator[str]:
    missed = found.plan.missed_classes
    for name, ways in missed.items():
        which = f"the class '{shown(name)}'"
        if needed := ways.reviews_per_100_needed:
            yield f"Add reviewers: with {which}, this needs {needed:g} reviews per 100 receipts."
        if more := ways.more_validation_receipts:
            yield f"Label more: {which} needs at least about {more:,} more validation receipts."
        if ways.risk_within_reach is None:
            yield f"For {which}, no looser limit would be enough by itself."
    if looser := {name: w.risk_within_reach for name, w in missed.items() if w.risk_within_reach}:
        limits = (found.bundle.policy.budget.class_max_risk or {}) | looser
        yield f"Accept more risk: put {setting('policy.class_max_risk', limits)}."


def remedies(found: Findings) -> Remedies:
    ways, steps, in_vain = found.plan.ways_out, list[str](), list[str]()
    unit = found.bundle.policy.unit
    if ways:
        _reviewers(found, ways.reviews_per_100_needed, steps, in_vain)
        if (risk := ways.risk_within_reach) is not None:
            steps.append(
                f"Accept more risk: allow {100 * risk:g}% of the accepted {unit}s to "
                f"be wrong, or about {max(1000 * risk, 1):,.0f} in every 1,000. Put "
                f"{setting('policy.max_risk', risk)}."
            )
        _labels(found, ways.more_validation_receipts, steps, in_vain)
        if any(found.plan.holds.values()):
            in_vain.append(
                "Holding less would free reviewers. Per 100 validation receipts, the holds are "
                f"{holds_text(found, found.plan.holds)}."
            )
    lead = "Any one of these is enough by itself:" if len(steps) > 1 else "This would be enough:"
    if found.plan.missed_classes:
        lead = "Each part of the budget that is missed needs one remedy of its own:"
    steps += _for_classes(found)
    return Remedies(lead if steps else "", steps, in_vain)
