"""The verdict in plain words, shared by the terminal summary and the report."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from demur.errors import listing
from demur.evaluation.findings import Findings
from demur.evaluation.gate import Fitness, fitness
from demur.reporting.advice import advice_table, setting
from demur.reporting.grid import Grid
from demur.reporting.option_notes import option_notes
from demur.reporting.remedies import Remedies, remedies
from demur.reporting.text import (
    COUNT,
    PERCENT,
    broken_text,
    budget_text,
    in_words,
    shown,
    threshold_text,
    with_interval,
)
from demur.reporting.warnings import Concern, concerns, degraded_text

MOST_CLASSES = 8
MOST_FORGONE = 0.2


@dataclass(frozen=True)
class Verdict:
    """`warnings` are what should give a team lead pause; `notes` are facts about the run."""

    state: Literal["met", "wary", "missed"]
    headline: str
    outcome: str
    staffing: str
    decision: str
    remedies: Remedies
    guarantee: str
    warnings: list[str]
    notes: list[str]


def _headline(found: Findings, own: Fitness) -> str:
    bundle, risk = found.bundle, found.scored.policy.selective_risk
    budget, unit = budget_text(bundle.policy.budget), bundle.policy.unit
    rate = f" {risk.value:.1%} of the accepted {unit}s are wrong." if risk else ""
    if own.missed:
        return f"BUDGET NOT MET. {found.plan.reason}{rate}"
    if broken := [broken_text(*each, unit) for each in own.broken]:
        return f"BUDGET BROKEN on the {found.audit.scored} split: {'; '.join(broken)}."
    if own.mostly_wrong:
        return f"MOST ACCEPTED ANSWERS ARE WRONG.{rate} Only the budget is met: {budget}."
    if (assurance := bundle.policy.budget.assurance) is None:
        return f"Budget met on the validation data, with no guarantee: {budget}.{rate}"
    return f"Budget met: {budget}, at {100 * assurance:g}% assurance.{rate}"


def _outcome(found: Findings) -> str:
    policy, unit = found.scored.policy, found.bundle.policy.unit
    units = policy.images if unit == "image" else policy.receipts
    tried = f"Of {units:,} {found.audit.scored} {unit}s"
    if not (risk := policy.selective_risk):
        return f"{tried}, every one went to a person."
    return (
        f"{tried}, {units - policy.accepted:,} went to a person and {policy.accepted:,} were "
        f"accepted, {policy.wrongly_accepted:,} of them wrongly. In the long run, expect "
        f"{math.floor(1000 * risk.low):,} to {math.ceil(1000 * risk.high):,} wrong in every 1,000 "
        "that are accepted."
    )


def _staffing(found: Findings, reviews_per_person: int) -> str:
    plan = found.plan
    checks = f", about {plan.spot_checks:,} of them spot checks" if plan.spot_checks else ""
    people = math.ceil(plan.staff_for / reviews_per_person)
    return (
        f"Staff for {plan.staff_for:,} reviews in a batch of {plan.batch_receipts:,} receipts"
        f"{checks}: there is a 95% chance that it needs no more. That takes {people:,} "
        f"{'person' if people == 1 else 'people'}, if one person does {reviews_per_person:,} "
        "reviews while a batch comes in (`reviews_per_person` under report)."
    )


def _decision(own: Fitness, warned: list[Concern]) -> str:
    if own.missed:
        return "This needs a decision."
    if own.broken:
        return (
            "This needs a decision. Validation met the budget, but the test split misses it by "
            "more than chance explains. Find out how the two differ before you use this policy."
        )
    if own.mostly_wrong:
        return "This needs a decision. Do not use this policy as it is."
    if topics := [*dict.fromkeys(each.topic for each in warned)]:
        return f"Decide what to do about {in_words(topics)}, as the warnings explain."
    return "Nothing needs a decision."


def _guarantee(found: Findings) -> str:
    policy, group = found.bundle.policy, found.split.group
    if policy.guarantee == "none":
        return (
            "No guarantee: the empirical rule fits the validation split exactly, so the true rate "
            "passes the budget about half of the time."
        )
    if policy.guarantee == "exact":
        kind = "exact"
    elif policy.budget.class_max_risk:
        kind = "approximate, since a class's threshold is chosen on the same labels"
    elif group != "receipt_id":
        kind = f"approximate, since it clusters on {shown(group)}"
    elif policy.unit == "image":
        kind = "approximate, since a receipt can have several images, which are dependent"
    else:
        kind = "approximate, since receipts that share an image are clustered"
    if policy.guarantee == "exact" and policy.unit == "image" and policy.max_images:
        kind += f" while no receipt has more than {policy.max_images} images"
    subject = "The guarantee" if policy.budget_met else "The test of the budget"
    return (
        f"{subject} is {kind}. It is about the long-run rate on receipts like these: a new device "
        "or a changed mix of receipts voids it."
    )


def _label_notes(found: Findings) -> Iterator[str]:
    if lacking := found.audit.lacking:
        share = sum(lacking.values()) / found.scored.policy.images
        yield (
            f"{share:.1%} of the {found.audit.scored} images are of a class that the model lacks: "
            f"{listing(sorted(lacking, key=lacking.__getitem__, reverse=True))}. Every answer to "
            "them counts as wrong."
        )
    if others := found.split.unlabelled.receipts:
        yield f"{others:,} unlabelled receipts count towards the number of reviews alone."
    if (forgone := found.plan.forgone) > MOST_FORGONE:
        more = "more unlabelled receipts" if others else "receipts with a blank label"
        yield (
            f"{forgone:.0%} of your review capacity is left unused, as a margin for having so few "
            f"receipts. Using it needs no labels: add {more} from the same traffic, with "
            f"{setting('inputs.unlabelled', True)} (inputs.unlabelled=true)."
        )


def _notes(found: Findings) -> list[str]:
    policy, lines = found.bundle.policy, []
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
    if share := policy.spot_checks.share:
        lines.append(
            f"Spot checks of {100 * share:g}% of accepted receipts come on top "
            "of the reviews counted here. The number to staff for includes them."
        )
    if policy.unit == "image" and policy.guarantee == "approximate" and not policy.max_images:
        lines.append(
            "A rare receipt with far more images than these can break the budget. To allow for "
            "that, state the most that one can have as `max_images` under policy."
        )
    if found.stress.skipped:
        lines.append(degraded_text(found))
    read = [*found.provenance.notes, *found.split.notes]
    return [*option_notes(found), *_label_notes(found), *lines, *read]


def verdict(found: Findings, reviews_per_person: int) -> Verdict:
    own, warned = fitness(found), concerns(found)
    return Verdict(
        state="missed" if not own.fit else "wary" if own.wary else "met",
        headline=_headline(found, own),
        outcome=_outcome(found),
        staffing=_staffing(found, reviews_per_person),
        decision=_decision(own, warned),
        remedies=remedies(found),
        guarantee=_guarantee(found),
        warnings=[each.text for each in warned],
        notes=_notes(found),
    )


def summary(found: Findings, said: Verdict) -> str:
    """The short form for a terminal."""
    bundle, policy, remedy = found.bundle, found.scored.policy, said.remedies
    own = sum(source.own for source in bundle.calibrator.sources.values())
    unit, temperature = bundle.policy.unit, f"{bundle.calibrator.temperature:#.4g}"
    accepted = f"{policy.wrongly_accepted:,} wrong of {policy.accepted:,} accepted {unit}s"
    figures = [
        ("temperature", temperature + f" ({own} sources have their own)" * bool(own)),
        ("threshold", threshold_text(bundle.policy.threshold)),
        ("scored on", f"{policy.receipts:,} {found.audit.scored} receipts, with 95% intervals"),
        ("coverage", f"{with_interval(policy.coverage, PERCENT)}, the share accepted"),
        ("selective risk", f"{with_interval(policy.selective_risk, PERCENT)}, {accepted}"),
        ("reviews per 100", with_interval(policy.reviews_per_100, COUNT)),
    ]
    if cost := found.scored.cost_per_100:
        figures.append(("cost per 100", f"{with_interval(cost, COUNT)}, of wrong accepts"))
    for each in found.audit.classes[:MOST_CLASSES]:
        risk = f"{with_interval(each.selective_risk, PERCENT)} of {each.accepted:,} accepted"
        figures.append(
            (f"class {each.name}", f"threshold {threshold_text(each.threshold)}, risk {risk}")
        )
    table = advice_table(found)
    steps = [*(f"- {step}" for step in remedy.steps), *remedy.in_vain]
    blocks = [
        "\n".join([said.headline, f"{said.decision} {remedy.lead}".strip(), *steps]),
        Grid.of((), figures).as_text(),
        f"{said.staffing}\n{said.guarantee}",
        "\n".join([*(f"Warning: {w}" for w in said.warnings), *(f"Note: {n}" for n in said.notes)]),
        "\n".join([table.caption, table.grid.as_text(), *table.notes]) if table else "",
    ]
    return "\n\n".join(filter(None, blocks)) + "\n"
