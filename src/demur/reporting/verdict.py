"""The verdict in plain words, shared by the terminal summary and the report."""

from dataclasses import dataclass

from demur.calibration.temperature import CAVEATS
from demur.errors import listing
from demur.evaluation.slices import Slice
from demur.reporting.advice import advice_table, setting
from demur.reporting.findings import Findings
from demur.reporting.options import class_ways_out, holds_text, option_notes
from demur.reporting.text import (
    COUNT,
    PERCENT,
    budget_text,
    grid,
    number,
    shown,
    threshold_text,
    with_interval,
)
from demur.steps.advice import GUARD_SHARE

MOST_FLAGS = 8
COLUMN_NAMES = {"label": "true class", "predicted": "predicted class"}


@dataclass(frozen=True)
class Verdict:
    """`warnings` are what should give a team lead pause; `notes` are facts about the run."""

    headline: str
    ways_out: list[str]
    guarantee: str
    staffing: str
    warnings: list[str]
    notes: list[str]


def _headline(found: Findings) -> str:
    bundle = found.bundle
    if not bundle.budget_met:
        return f"BUDGET NOT MET. {found.plan.reason}"
    if (assurance := bundle.budget.assurance) is None:
        return (
            f"Budget met on the validation data, with no guarantee: {budget_text(bundle.budget)}."
        )
    return f"Budget met: {budget_text(bundle.budget)}, at {100 * assurance:g}% assurance."


def _ways_out(found: Findings) -> list[str]:
    ways, budget, lines = found.plan.ways_out, found.bundle.budget, []
    if ways is None:
        return []
    if any(found.plan.holds.values()):
        lines.append(
            f"Hold less: per 100 validation receipts, the holds are {holds_text(found.plan.holds)}."
        )
    if ways.reviews_per_100_needed is not None:
        lines.append(
            f"Add reviewers: this needs {ways.reviews_per_100_needed:g} reviews per 100 receipts."
        )
    elif budget.reviews_per_100 is not None:
        lines.append(
            "Adding reviewers would not do: this risk is shown at no capacity short of all."
        )
    if ways.risk_within_reach is not None:
        scope = "these data support" if budget.reviews_per_100 is None else "this capacity buys"
        lines.append(f"Accept more risk: {scope} a max_risk of {ways.risk_within_reach:g}.")
    if more := ways.more_validation_receipts:
        total = sum(count.receipts for count in found.split.sides.values())
        in_all = float(f"{more * total / found.split.sides['validation'].receipts:.2g}")
        lines.append(
            f"Label more: at least about {more:,} more validation receipts ({in_all:,.0f} in all "
            "at these split shares), if the observed rates hold. They may instead show that the "
            "budget cannot be met."
        )
    elif budget.assurance is not None and budget.max_risk is not None:
        lines.append(
            "Labelling more is unlikely to help: at no useful threshold is the observed risk "
            "clearly below the budget."
        )
    return lines


def _guarantee(found: Findings) -> str:
    bundle, group = found.bundle, found.split.group
    if bundle.guarantee == "none":
        return (
            "No guarantee: the empirical rule fits the validation split exactly, so the true rate "
            "passes the budget about half of the time."
        )
    if bundle.guarantee == "exact":
        kind = "exact"
    elif bundle.budget.class_max_risk:
        kind = "approximate, since a class's threshold is chosen on the same labels"
    elif group != "receipt_id":
        kind = f"approximate, since it clusters on {shown(group)}"
    elif bundle.unit == "image":
        kind = "approximate, since the images of a receipt are dependent"
    else:
        kind = "approximate, since receipts that share an image are clustered"
    if bundle.guarantee == "exact" and bundle.unit == "image" and bundle.policy.max_images:
        kind += f" while no receipt has more than {bundle.policy.max_images} images"
    subject = "The guarantee" if bundle.budget_met else "The test of the budget"
    return (
        f"{subject} is {kind}. It is about the long-run rate on receipts like these: a new device "
        "or a changed mix of receipts voids it."
    )


def flag_text(part: Slice, unit: str) -> str:
    against = ["the budget"] * part.over_budget + ["the whole"] * part.worse_than_rest
    policy = part.policy
    wrong, accepted, counted = policy.wrongly_accepted, policy.accepted, "image"
    if part.over_budget:
        wrong, accepted, counted = part.risk_by_unit.hits, part.risk_by_unit.total, unit
    return (
        f"The {COLUMN_NAMES.get(part.column, shown(part.column))} '{shown(part.value)}' is "
        f"credibly riskier than {' and '.join(against)}: {wrong / accepted:.2%} of {accepted:,} "
        f"accepted {counted}s are wrong, at {number(policy.coverage, '.1%')} coverage."
    )


def _remedy(part: Slice, found: Findings) -> str:
    """Of a flagged slice, if an option can act on it. A true class is unknown when deciding."""
    policy = found.bundle.policy
    if part.column == "source" and part.value:
        held = [*policy.screening.sources.reviewed, part.value]
        units = part.policy.images if found.bundle.unit == "image" else part.policy.receipts
        return (
            f" To review all of it, {100 * units / found.scored.policy.receipts:.1f} per 100 "
            f"receipts, put {setting('policy.review_sources', held)}."
        )
    if part.column == "predicted" and part.value not in (policy.budget.class_max_risk or ()):
        limit = policy.budget.max_risk or float(f"{part.risk_by_unit.estimate().value / 2:.1g}")
        limits = {part.value: limit} | (policy.budget.class_max_risk or {})
        return f" To limit it, put {setting('policy.class_max_risk', limits)}."
    return ""


def operating_limit(found: Findings) -> str:
    if found.stress.skipped:
        return f"The operating limit was not tested: {found.stress.skipped}."
    failing = [each for each in found.stress.conditions if each.confidently_wrong]
    if not failing:
        budgeted = found.bundle.budget_met and found.bundle.budget.max_risk is not None
        limit = "the budget" if budgeted else "that of the clean images"
        return f"Under no tested degradation was the selective risk credibly above {limit}."
    worst = max(failing, key=lambda each: each.policy.wrongly_accepted)
    remedy = (
        f"The threshold does not catch such images: put {setting('policy.guard', GUARD_SHARE)}."
    )
    if found.bundle.policy.screening.guard:
        remedy = "These pass the guard too: raise its share, or screen them out before the model."
    return (
        f"The model stays confident and wrong under {', '.join(each.name for each in failing)}. "
        f"At {worst.name}, {number(worst.policy.coverage, '.0%')} are still accepted and "
        f"{number(worst.policy.selective_risk, '.0%')} of those {worst.policy.accepted:,} are "
        f"wrong. {remedy}"
    )


def _warnings(found: Findings) -> list[str]:
    bundle, policy, name = found.bundle, found.scored.policy, found.audit.scored
    lines = [CAVEATS[status]] if (status := found.calibrated.overall.status) in CAVEATS else []
    lines += found.provenance.warnings
    for what, estimate, limit in (
        ("reviews per 100 are", policy.reviews_per_100, bundle.budget.reviews_per_100),
        ("selective risk is", policy.selective_risk, bundle.budget.max_risk),
    ):
        if bundle.budget_met and estimate and limit is not None and estimate.low > limit:
            lines.append(
                f"On the {name} split, {what} credibly above the budget. Check whether it "
                "differs from the validation split before you rely on this policy."
            )
    for each in found.audit.classes:
        promised = each.max_risk is not None and each.name not in found.plan.missed_classes
        if promised and each.selective_risk and each.selective_risk.low > (each.max_risk or 0):
            lines.append(
                f"On the {name} split, the risk of the class '{shown(each.name)}' is credibly "
                "above its limit. Check whether that split differs from the validation split."
            )
    if (ece := found.scored.after.scores.ece).low > 0.05:
        plain = found.calibrated.method == "temperature"
        lines.append(
            f"After scaling the ECE is still {ece.value:.1%}: "
            f"{'a temperature' if plain else 'this calibrator'} cannot mend this model's "
            "confidence, so do not read it as a probability."
            + f" Try {setting('use.calibrator', 'auto')}."
            * (found.calibrated.method != "auto")
        )
    flagged = [part for part in found.audit.slices if part.flagged]
    flagged.sort(key=lambda part: -part.policy.wrongly_accepted)
    lines += [flag_text(part, bundle.unit) + _remedy(part, found) for part in flagged[:MOST_FLAGS]]
    if len(flagged) > MOST_FLAGS:
        lines.append(f"{len(flagged) - MOST_FLAGS} more slices are flagged in the tables.")
    if any(each.confidently_wrong for each in found.stress.conditions):
        lines.append(operating_limit(found))
    return lines


def _notes(found: Findings) -> list[str]:
    bundle, lines = found.bundle, []
    if found.plan.default_budget:
        lines.append("No budget was given, so the default of 10 reviews per 100 receipts applies.")
    if found.audit.scored != "test":
        lines.append(
            "The test split is untouched. These figures are from validation, where the threshold "
            "was chosen, so they are a little optimistic."
        )
    for name, gain in found.plan.would_gain.items():
        lines.append(
            f"The source '{shown(name)}' would gain from its own temperature "
            f"({found.calibrated.sources[name].temperature:.2f}): its validation NLL falls from "
            f"{gain.a:.3f} to {gain.b:.3f}. Put {setting('calibrator.by_source', True)}."
        )
    if unseen := found.audit.unseen_sources:
        lines.append(f"Sources seen only in the test split: {listing(unseen)}.")
    if bundle.spot_check_share:
        lines.append(
            f"Spot checks of {100 * bundle.spot_check_share:g}% of accepted receipts come on top "
            "of the reviews counted here. The number to staff for includes them."
        )
    if (
        bundle.unit == "image"
        and bundle.guarantee == "approximate"
        and not bundle.policy.max_images
    ):
        lines.append(
            "A rare receipt with far more images than these can break the budget. To allow for "
            "that, state the most that one can have as `max_images` under policy."
        )
    if found.stress.skipped:
        lines.append(operating_limit(found))
    return [*option_notes(found), *lines, *found.provenance.notes, *found.split.notes]


def verdict(found: Findings) -> Verdict:
    plan = found.plan
    checks = f", about {plan.spot_checks:,} of them spot checks" if plan.spot_checks else ""
    staffing = (
        f"Staff for {plan.staff_for:,} reviews in a batch of {plan.batch_receipts:,} receipts"
        f"{checks}: there is a 95% chance that it needs no more."
    )
    return Verdict(
        _headline(found),
        [*_ways_out(found), *class_ways_out(found)],
        _guarantee(found),
        staffing,
        _warnings(found),
        _notes(found),
    )


def summary(found: Findings) -> str:
    """The short form for a terminal."""
    said, bundle, policy = verdict(found), found.bundle, found.scored.policy
    own = sum(source.own for source in bundle.sources.values())
    accepted = f"{policy.wrongly_accepted:,} wrong of {policy.accepted:,} accepted {bundle.unit}s"
    figures = [
        (
            "temperature",
            f"{bundle.temperature:#.4g}" + (f" ({own} sources have their own)" if own else ""),
        ),
        ("threshold", threshold_text(bundle.threshold)),
        ("scored on", f"{policy.receipts:,} {found.audit.scored} receipts, with 95% intervals"),
        ("coverage", with_interval(policy.coverage, PERCENT)),
        ("selective risk", f"{with_interval(policy.selective_risk, PERCENT)}, {accepted}"),
        ("reviews per 100", with_interval(policy.reviews_per_100, COUNT)),
    ]
    if cost := found.scored.cost_per_100:
        figures.append(("cost per 100", f"{with_interval(cost, COUNT)}, of wrong accepts"))
    for each in found.audit.classes[:MOST_FLAGS]:
        risk = f"{with_interval(each.selective_risk, PERCENT)} of {each.accepted:,} accepted"
        figures.append(
            (f"class {each.name}", f"threshold {threshold_text(each.threshold)}, risk {risk}")
        )
    table = advice_table(found)
    blocks = [
        "\n".join([said.headline, *(f"- {way}" for way in said.ways_out)]),
        grid(figures),
        f"{said.staffing}\n{said.guarantee}",
        "\n".join([*(f"Warning: {w}" for w in said.warnings), *(f"Note: {n}" for n in said.notes)]),
        "\n".join([table.caption, grid(table.cells), *table.notes]) if table else "",
    ]
    return "\n\n".join(filter(None, blocks)) + "\n"
