"""The adviser's findings in words: its offers, the table of options, and why a budget is missed."""

import shlex
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from demur.evaluation.compare import wrong_accepts
from demur.evaluation.findings import Findings
from demur.evaluation.outputs import Advice, Offer
from demur.policy.planning import WaysOut
from demur.reporting.grid import Cell, Grid, Row
from demur.reporting.option_notes import holds_text
from demur.reporting.settings import as_block, as_overrides, setting
from demur.reporting.text import Words, in_words, shown
from demur.statistics.intervals import ALPHA
from demur.statistics.paired import Difference

ACTIONS = {
    "use.calibrator": "let demur choose the calibrator",
    "calibrator.by_source": "calibrate each source on its own",
    "policy.fuse": "fuse each receipt's photos",
    "policy.unit": "review images, not whole receipts",
    "policy.class_max_risk": "loosen the limits on {0.kinds}",
    "policy.unseen_source": "stop holding new sources",
}
# These are not meant to lower the wrong accepts on ordinary receipts.
PRECAUTIONS = ("policy.guard", "policy.class_max_risk", "policy.unseen_source")
FUSING = "For fusing, both sides count one answer a receipt: unfused, its surest photo's."
CHOOSING = (
    "Each figure is from the validation labels, which also picked the best of these, so a gain "
    "can be a little smaller in use. The test split of the next run will confirm it."
)


def _action(key: str, value: Any, words: Words) -> str:
    if key == "policy.reviews_per_100":
        return f"raise the capacity to {10 * value:,.0f} reviews in every 1,000 receipts"
    if key == "policy.max_risk":
        return f"allow {100 * value:g}% of the accepted answers to be wrong"
    if key == "policy.guard":
        return "hold unusual pictures" if value else "turn the guard off"
    if key == "policy.review_sources":
        return f"review all from '{shown(value[-1])}'" if value else "stop holding sources"
    if key == "policy.unit" and words.row == "field":
        return "review single fields"
    return ACTIONS[key].format(words)


@dataclass(frozen=True)
class Suggestion:
    """An offer for people. `overrides` go after the user's own, and `block` into params.yaml."""

    offer: Offer
    text: str
    block: str
    overrides: list[str]

    @property
    def command(self) -> str:
        return shlex.join(self.overrides)


def _moves(change: Difference, digits: int) -> str:
    return f"from {change.a:.{digits}f} to {change.b:.{digits}f}"


def _suggestion(found: Findings, offer: Offer, gain: str = "") -> Suggestion:
    policy, settings = found.bundle.policy, offer.settings
    words = Words.of(found.bundle.contract)
    what = in_words([_action(*each, words) for each in settings.items()])
    unit = words.unit(policy.unit)
    wrong = "the cost of wrong accepts goes" if policy.costs else "wrong accepts go"
    figures = (
        f"On validation, per 100 receipts, {wrong} {_moves(offer.wrong, 2)}, and reviews "
        f"{_moves(offer.reviews, 1)}."
    )
    if "policy.unit" in settings:
        unit, named = (
            words.row,
            " (the unit 'image' is one field)" * found.bundle.contract.has_fields,
        )
        figures = (
            f"A receipt counts as wrong if any of its {unit}s is. If each {unit} is an answer of "
            f"its own, count {unit}s instead{named}. On validation, {offer.reviews.b:.1f} {unit}s "
            f"per 100 receipts are then reviewed, and a capacity counts {unit}s too."
        )
    risk, laxer = (
        offer.selective_risk,
        policy.budget.max_risk is not None and "policy.fuse" in settings,
    )
    reviews = offer.reviews.b if offer.all_reviews is None else offer.all_reviews
    capacity = settings.get("policy.reviews_per_100")
    idle = isinstance(capacity, float) and reviews < capacity / 2
    parts = bool(found.plan.ties) and "calibrator.by_source" in settings
    sentences = [
        f"{what[0].upper()}{what[1:]}{'' if policy.budget_met else ', which meets the budget'}.",
        gain,
        figures,
        f"With the unlabelled receipts, reviews are {reviews:.1f}."
        * (offer.all_reviews is not None),
        "So most of that capacity is only a margin for having few receipts." * idle,
        "" if risk is None else f"Then {risk:.1%} of the accepted {unit}s are wrong.",
        "That is partly since it parts the ties: each source gets its own threshold." * parts,
        "That is partly since a fused receipt is wrong only if its one answer is." * laxer,
    ]
    text = " ".join(filter(None, sentences))
    return Suggestion(offer, text, as_block(settings), as_overrides(settings))


def guard_gain(found: Findings) -> str:
    """On the degraded images where it prevents most, if that is more than chance explains."""
    policy, pairs = found.bundle.policy, []
    for each in found.stress.conditions[1:]:
        if each.other_guard:
            both = [wrong_accepts(side, policy.unit) for side in (each.policy, each.other_guard)]
            without, guarded = reversed(both) if policy.screening.guard else both
            if without.p_above_share(guarded) <= ALPHA / len(found.stress.conditions):
                pairs.append(
                    (without.hits / without.total, guarded.hits / guarded.total, each.name)
                )
    if not pairs:
        return ""
    before, after, name = max(pairs, key=lambda pair: pair[0] - pair[1])
    return (
        f"Under {name}, the guard takes wrong accepts from {100 * before:.1f} to {100 * after:.1f} "
        f"per 100 {policy.unit}s, by sending those pictures to review."
    )


def suggestions(found: Findings) -> list[Suggestion]:
    """The best first. A guard is a precaution, so it comes after what gains on ordinary days."""
    if not (trials := found.plan.trials):
        return []
    made = [_suggestion(found, offer) for offer in trials.offers]
    fooled = any(each.confidently_wrong for each in found.stress.conditions)
    if trials.guard and fooled and (gain := guard_gain(found)):
        made.append(_suggestion(found, trials.guard, f"{gain} Ordinary pictures pay for it."))
    return made


def as_data(found: Findings, suggested: list[Suggestion]) -> list[dict[str, Any]]:
    """advice.json. `validation` is what a run with the overrides will have in its metrics.json."""
    wrong = "cost_per_100" if found.bundle.policy.costs else "wrong_accepts_per_100"
    return [
        {
            "overrides": each.overrides,
            "params": each.block,
            "text": each.text,
            "budget_met": True,
            "validation": {
                "selective_risk": each.offer.selective_risk,
                "reviews_per_100": each.offer.reviews.b,
                wrong: each.offer.wrong.b,
            },
            "before": {"reviews_per_100": each.offer.reviews.a, wrong: each.offer.wrong.a},
        }
        for each in suggested
    ]


def _why(found: Findings, part: str, ways: WaysOut) -> str:
    sides = found.split.sides
    receipts = sides["validation"].receipts
    if ways.out_of_reach:
        return (
            f"{part} cannot be reached with these settings, and more labels would not change that."
        )
    said = (
        f"{part} cannot be shown with these {receipts:,} validation receipts, though it may hold."
    )
    if not (more := ways.more_validation_receipts):
        return f"{said} It is too close a call for any practical number of labels."
    if part == "The budget" and found.bundle.policy.budget.max_risk is None:
        return f"{said} It would take at least about {more:,} more receipts, which need no labels."
    in_all = float(f"{more * sum(each.receipts for each in sides.values()) / receipts:.2g}")
    return (
        f"{said} It would take at least about {in_all:,.0f} more labelled receipts, of which "
        f"{more:,} go to validation, and they may yet show that it does not."
    )


def why_missed(found: Findings) -> Iterator[str]:
    ways, ties = found.plan.ways_out, found.plan.ties
    if ways and not (ties and ties.miss_the_budget):
        yield _why(found, "The budget", ways)
    for name, own in found.plan.missed_classes.items():
        if own.reviews_per_100_needed and not own.out_of_reach:
            yield f"The limit on '{shown(name)}' needs more reviews than the capacity has."
        else:
            yield _why(found, f"The limit on '{shown(name)}'", own)
    if ways and any(found.plan.holds.values()):
        which = "validation and unlabelled" if found.plan.unlabelled else "validation"
        yield f"Per 100 {which} receipts, the holds are {holds_text(found, found.plan.holds)}."


@dataclass(frozen=True)
class OptionsTried:
    caption: str
    grid: Grid
    notes: list[str]


def _change(change: Difference, digits: int) -> Cell:
    ends = (f"{value:+.{digits}f}" for value in (change.low, change.high))
    return Cell(f"{_moves(change, digits)} ({' to '.join(ends)})", style="words")


def _outcome(row: Advice, met_now: bool, buys_reviews: bool) -> tuple[str, bool]:
    """Under a risk limit the threshold keeps the risk, so an option buys reviews instead."""
    met, met_without = (met_now, row.budget_met) if row.on else (row.budget_met, met_now)
    if met != met_without:
        return ("meets the budget", True) if met else ("misses the budget", False)
    change = row.wrong if row.key == "policy.costs" or not buys_reviews else row.reviews
    if row.key in PRECAUTIONS and change.high >= 0:
        return "this is its price", False
    if change.high < 0 and buys_reviews and row.key == "policy.fuse":
        return "saves reviews, but is counted more leniently", True
    if change.high < 0 and row.wrong.low > 0:
        return "saves reviews, but more are wrong", True
    if change.high < 0:
        return "helps", True
    return "does harm" if change.low > 0 else "no clear change", False


def advice_table(found: Findings) -> OptionsTried | None:
    trials, policy = found.plan.trials, found.bundle.policy
    if not (trials and trials.options):
        return None
    buys_reviews, rows = policy.budget.risk_sets_threshold(trials.budget_met), []
    for each in trials.options:
        outcome, helps = _outcome(each, trials.budget_met, buys_reviews)
        changes = [_change(part, 2) for part in (each.wrong, each.errors) if part]
        cells = [*changes, _change(each.reviews, 1), f"on: {outcome}" if each.on else outcome]
        rows.append(Row(setting(each.key, each.value), cells, style="chosen" * helps))
    sample = "a sample of " * (trials.receipts < found.split.sides["validation"].receipts)
    caption = (
        f"Each option, from without it to with it, per 100 receipts, on {sample}"
        f"{trials.receipts:,} validation receipts. The brackets hold the change's 95% interval."
    )
    priced = ["cost of wrong accepts"] * any(each.errors for each in trials.options)
    keys = {each.key for each in trials.options}
    notes = [FUSING] * ("policy.fuse" in keys)
    if "policy.guard" in keys:
        notes.append(guard_gain(found) or "A guard pays only on unusual pictures.")
    headings = ["in params.yaml", *priced, "wrong accepts", "reviews", "verdict"]
    return OptionsTried(caption, Grid(headings, rows), [*notes, CHOOSING])
