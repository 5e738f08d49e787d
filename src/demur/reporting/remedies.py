"""What would meet a budget that is not met."""

from dataclasses import dataclass

from demur.reporting.advice import setting
from demur.reporting.findings import Findings
from demur.reporting.option_notes import class_ways_out, holds_text


@dataclass(frozen=True)
class Remedies:
    """`lead` says whether one of the `steps` is enough. `in_vain` is what would not help."""

    lead: str
    steps: list[str]
    in_vain: list[str]


def _reviewers(found: Findings, needed: float | None, steps: list[str], in_vain: list[str]) -> None:
    bundle, validation = found.bundle, found.split.sides["validation"]
    if (capacity := bundle.policy.budget.reviews_per_100) is None:
        return
    everything = 100 * (
        validation.images / validation.receipts if bundle.policy.unit == "image" else 1
    )
    if needed is None or needed >= 0.99 * everything:
        in_vain.append(
            f"More reviewers would not do, short of reviewing every {bundle.policy.unit}."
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
                f"{holds_text(found.plan.holds)}."
            )
    lead = "Any one of these is enough by itself:" if len(steps) > 1 else "This would be enough:"
    if found.plan.missed_classes:
        lead = "Each part of the budget that is missed needs one remedy of its own:"
    steps += class_ways_out(found)
    return Remedies(lead if steps else "", steps, in_vain)
