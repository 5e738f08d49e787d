"""The verdict in plain words, shared by the terminal summary and the report."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from textwrap import indent

from demur.errors import listing
from demur.evaluation.findings import Findings
from demur.evaluation.gate import Fitness, Question, Standing, standing
from demur.reporting.advice import Suggestion, advice_table, suggestions, why_missed
from demur.reporting.comparison import no_better_than_commonest
from demur.reporting.grid import Grid
from demur.reporting.near_misses import matching
from demur.reporting.option_notes import option_notes
from demur.reporting.own_scale import Thresholds, level_table
from demur.reporting.settings import setting
from demur.reporting.text import (
    COUNT,
    PERCENT,
    Words,
    broken_text,
    budget_text,
    in_words,
    people,
    shown,
    with_interval,
)
from demur.reporting.ties import ties_text
from demur.reporting.warnings import degraded_text, unit_of, warnings, weaknesses

MOST_CLASSES = 8
MOST_FORGONE = 0.2


QUESTIONS = {
    Question.ERROR_RATE: "whether so many wrong answers are bearable",
    Question.INPUTS: "whether the inputs are right",
    Question.RELABELLING: "what the images labelled `none of these` are",
    Question.UNFAIR_DRAW: "whether the unlabelled receipts are a fair draw",
    Question.UNTESTED: "whether to score this policy on the test split",
}
STATES = {"Ready": "met", "Needs a decision": "wary", "Do not use": "missed"}


@dataclass(frozen=True)
class Verdict:
    """`headline` starts with the gate's `word`. `causes` say why a budget is missed."""

    word: str
    state: str
    headline: str
    budget: str
    causes: list[str]
    outcome: str
    staffing: str
    suggestions: list[Suggestion]
    guarantee: str
    warnings: list[str]
    weaknesses: list[str]
    notes: list[str]


def _headline(found: Findings, ruled: Standing, reviews_per_person: int) -> str:
    own, unit, risk = ruled.own, unit_of(found), found.scored.policy.selective_risk
    rate = f"{risk.value:.1%} of the accepted {unit}s are wrong" if risk else "nothing is accepted"
    if own.missed or own.broken:
        why = (
            "the budget is not met"
            if own.missed
            else f"the {found.audit.scored} split breaks the budget"
        )
        return f"{ruled.word}: {why}. {rate.capitalize()}."
    if own.mostly_wrong:
        return f"{ruled.word}: most accepted answers are wrong. {rate}."
    if own.useless:
        return f"{ruled.word}: {rate}, {no_better_than_commonest(found)}."
    if ruled.questions:
        which = in_words([QUESTIONS[each] for each in ruled.questions])
        return f"{ruled.word}: {which}. {rate.capitalize()}."
    team = people(found.plan.staff_for, reviews_per_person)
    return f"{ruled.word}: {rate}, and the reviews take {team}."


def _budget(found: Findings, own: Fitness) -> str:
    policy = found.bundle.policy
    if own.missed:
        return f"BUDGET NOT MET. {found.plan.reason}"
    words = Words.of(found.bundle.contract)
    if broken := [broken_text(*each, policy.unit, words) for each in own.broken]:
        return (
            f"BUDGET BROKEN on the {found.audit.scored} split: {'; '.join(broken)}. Validation met "
            "it, and the gap is more than chance explains. Find out how the two splits differ."
        )
    if (assurance := policy.budget.assurance) is None:
        return (
            f"Budget met on the validation data, with no guarantee: {budget_text(policy.budget)}."
        )
    return f"Budget met: {budget_text(policy.budget)}, at {100 * assurance:g}% assurance."


def _outcome(found: Findings) -> str:
    policy, unit = found.scored.policy, unit_of(found)
    units = policy.receipts if unit == "receipt" else policy.images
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
    plan, measured = (
        found.plan,
        found.scored.policy.reviews_per_100.times(found.plan.batch_receipts / 100),
    )
    checks = f", about {plan.spot_checks:,} of them spot checks" if plan.spot_checks else ""
    said = (
        f"Staff for {plan.staff_for:,} reviews in a batch of {plan.batch_receipts:,} receipts"
        f"{checks}: there is a 95% chance that it needs no more. That takes "
        f"{people(plan.staff_for, reviews_per_person)}, if one person does {reviews_per_person:,} "
        "reviews while a batch comes in (`reviews_per_person` under report)."
    )
    if round(measured.value) <= (planned := plan.staff_for - plan.spot_checks):
        return said
    why = "chance explains that" if measured.low <= planned else "that is more than chance explains"
    return (
        f"{said} The {found.audit.scored} split ran at {measured.value:,.0f} a batch. On its "
        f"{found.scored.policy.receipts:,} receipts {why}: the rate could be {measured.low:,.0f} "
        f"to {measured.high:,.0f}."
    )


def _guarantee(found: Findings) -> str:
    policy, group = found.bundle.policy, found.split.group
    words = Words.of(found.bundle.contract)
    if policy.guarantee == "none":
        return (
            "No guarantee: the empirical rule fits the validation split exactly, so the true rate "
            "passes the budget about half of the time."
        )
    if policy.guarantee == "exact":
        kind = "exact"
    elif policy.budget.class_max_risk:
        kind = f"approximate, since a {words.kind}'s threshold is chosen on the same labels"
    elif group != "receipt_id":
        kind = f"approximate, since it clusters on {shown(group)}"
    elif policy.unit == "image":
        kind = f"approximate, since a receipt can have several {words.row}s, which are dependent"
    else:
        kind = "approximate, since receipts that share an image are clustered"
    if policy.guarantee == "exact" and policy.unit == "image" and policy.max_images:
        kind += f" while no receipt has more than {policy.max_images} {words.row}s"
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
    tied = found.plan.ties and found.plan.ties.are_costly
    if (forgone := found.plan.forgone) > MOST_FORGONE and not tied:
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
            f"{gain.a:.3f} to {gain.b:.3f}."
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
            f"A rare receipt with far more {unit_of(found)}s than these can break the budget. To "
            "allow for that, state the most that one can have as `max_images` under policy."
        )
    read = [*found.provenance.notes, *found.split.notes]
    untested = found.stress.skipped and not found.bundle.contract.stated
    skipped = [degraded_text(found)] if untested else []
    return [*option_notes(found), *_label_notes(found), *lines, *skipped, *read]


def verdict(found: Findings, reviews_per_person: int) -> Verdict:
    ruled, ties = standing(found), [*filter(None, [ties_text(found)])]
    missed = bool(found.plan.ways_out)
    return Verdict(
        word=ruled.word,
        state=STATES[ruled.word],
        headline=_headline(found, ruled, reviews_per_person),
        budget=_budget(found, ruled.own),
        causes=[*ties * missed, *why_missed(found)],
        outcome=_outcome(found),
        staffing=_staffing(found, reviews_per_person),
        suggestions=suggestions(found),
        guarantee=_guarantee(found),
        warnings=warnings(found, ruled.questions),
        weaknesses=[*ties * (not missed), *weaknesses(found)],
        notes=_notes(found),
    )


def _suggested(found: Findings, lead: str, each: Suggestion) -> str:
    lines = [f"{lead} {each.text}", "In params.yaml, set:", indent(each.block, "    ")]
    typed = [f"With demur audit, add: {each.command}"] * (not found.provenance.from_images)
    return "\n".join(lines + typed)


def summary(found: Findings, said: Verdict) -> str:
    """The short form for a terminal."""
    bundle, policy = found.bundle, found.scored.policy
    own = sum(source.own for source in bundle.calibrator.sources.values())
    unit, temperature = unit_of(found), bundle.calibrator.temperature
    scale, kind = Thresholds.of(found), Words.of(bundle.contract).kind
    accepted = f"{policy.wrongly_accepted:,} wrong of {policy.accepted:,} accepted {unit}s"
    others = f" ({own} sources have their own)" * bool(own)
    figures = [
        *([("temperature", f"{temperature:#.4g}{others}")] if temperature else []),
        ("threshold", scale.both(bundle.policy.threshold)),
        ("scored on", f"{policy.receipts:,} {found.audit.scored} receipts, with 95% intervals"),
        ("coverage", f"{with_interval(policy.coverage, PERCENT)}, the share accepted"),
        ("selective risk", f"{with_interval(policy.selective_risk, PERCENT)}, {accepted}"),
        ("reviews per 100", with_interval(policy.reviews_per_100, COUNT)),
    ]
    if cost := found.scored.cost_per_100:
        figures.append(("cost per 100", f"{with_interval(cost, COUNT)}, of wrong accepts"))
    for each in found.audit.classes[:MOST_CLASSES]:
        risk = f"{with_interval(each.selective_risk, PERCENT)} of {each.accepted:,} accepted"
        limit = scale.both(each.threshold)
        figures.append((f"{kind} {each.name}", f"threshold {limit}, risk {risk}"))
    table, notes = advice_table(found), [*said.weaknesses, *said.notes]
    levels, match = level_table(found), matching(found)
    blocks = [
        "\n".join([said.headline, said.budget, *said.causes]),
        *(_suggested(found, "Advice:", each) for each in said.suggestions[:1]),
        Grid.of((), figures).as_text(),
        levels.as_text() if levels else "",
        f"{said.staffing}\n{said.guarantee}",
        "\n".join([*(f"Warning: {w}" for w in said.warnings), *(f"Note: {n}" for n in notes)]),
        "\n".join([match.rule, *match.findings, *match.examples]) if match else "",
        *(_suggested(found, "Or:", each) for each in said.suggestions[1:]),
        "\n".join([table.caption, table.grid.as_text(), *table.notes]) if table else "",
    ]
    return "\n\n".join(filter(None, blocks)) + "\n"
