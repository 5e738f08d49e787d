"""What to turn on: the table of options that were tried, and the line that sets each."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass

from demur.evaluation.findings import Findings
from demur.evaluation.outputs import Advice
from demur.reporting.grid import Cell, Grid, Row
from demur.reporting.text import shown
from demur.statistics.paired import Difference

PLAIN_NAME = re.compile(r"(?!(y|n|yes|no|on|off|true|false|null)$)[a-z_]\w*", re.I | re.A)
HARM = "does harm"
REMARKS = {
    "policy.fuse": "For fuse, both sides count one answer a receipt: unfused, its surest photo's.",
    "policy.guard": "For guard, this is the price on ordinary pictures. It pays on unusual ones.",
}


def _as_yaml(value: object) -> str:
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{_as_yaml(k)}: {_as_yaml(v)}" for k, v in value.items()) + "}"
    if isinstance(value, list):
        return f"[{', '.join(map(_as_yaml, value))}]"
    if isinstance(value, str) and PLAIN_NAME.fullmatch(value):
        return value
    return json.dumps(value, ensure_ascii=isinstance(value, str) and shown(value) != value)


def setting(key: str, value: object) -> str:
    """As it stands in params.yaml, such as "`guard: 0.015` under policy"."""
    section, name = key.split(".")
    return f"`{name}: {_as_yaml(value)}` under {section}"


@dataclass(frozen=True)
class OptionsTried:
    caption: str
    grid: Grid
    notes: list[str]


def _change(change: Difference, digits: int) -> Cell:
    ends = (f"{value:+.{digits}f}" for value in (change.low, change.high))
    said = f"from {change.a:.{digits}f} to {change.b:.{digits}f} ({' to '.join(ends)})"
    return Cell(said, style="words")


def _outcome(advice: Advice, met_now: bool, buys_reviews: bool) -> tuple[str, bool]:
    """Under a risk limit the threshold keeps the risk, so an option buys reviews instead."""
    if advice.budget_met != met_now:
        return ("meets the budget", True) if advice.budget_met else ("misses the budget", False)
    change = advice.reviews if buys_reviews else advice.wrong
    if change.high < 0 and buys_reviews and advice.key == "policy.fuse":
        return "saves reviews, partly by a laxer count", True
    if change.high < 0 and advice.wrong.low > 0:
        return "saves reviews, but more are wrong", True
    if change.high < 0:
        return "helps", True
    return HARM if change.low > 0 else "no clear change", False


def does_harm(found: Findings, key: str, value: object) -> bool:
    """Whether the table of options has tried this setting, and says so."""
    if not (trials := found.plan.trials):
        return False
    buys_reviews = found.bundle.policy.budget.risk_sets_threshold(trials.budget_met)
    tried = (each for each in trials.options if (each.key, each.value) == (key, value))
    return any(_outcome(each, trials.budget_met, buys_reviews)[0] == HARM for each in tried)


def advice_table(found: Findings) -> OptionsTried | None:
    trials, policy = found.plan.trials, found.bundle.policy
    if not (trials and trials.options):
        return None
    buys_reviews = policy.budget.risk_sets_threshold(trials.budget_met)
    rows = []
    for each in trials.options:
        outcome, helps = _outcome(each, trials.budget_met, buys_reviews)
        changes = _change(each.wrong, 2), _change(each.reviews, 1)
        rows.append(Row(setting(each.key, each.value), [*changes, outcome], style="chosen" * helps))
    sample = "a sample of " * (trials.receipts < found.split.sides["validation"].receipts)
    caption = (
        f"What each option would buy at this budget, per 100 receipts, on {sample}"
        f"{trials.receipts:,} validation receipts. The brackets hold the change's 95% interval."
    )
    header = ["in params.yaml", "cost of wrong accepts" if policy.costs else "wrong accepts"]
    notes = [REMARKS[each.key] for each in trials.options if each.key in REMARKS]
    return OptionsTried(caption, Grid([*header, "reviews", "verdict"], rows), notes)
