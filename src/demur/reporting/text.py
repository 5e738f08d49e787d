"""Numbers and users' names as text, for terminals, Markdown and spreadsheets."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass

from demur.policy.budget import Budget
from demur.policy.promises import Promise
from demur.serving.contract import Contract
from demur.statistics.intervals import Estimate

PERCENT, COUNT, SCORE = ".2%", ".1f", ".4f"


@dataclass(frozen=True)
class Words:
    """What a model's rows and classes are called, in the singular but for `kinds`."""

    row: str = "image"
    kind: str = "class"
    kinds: str = "classes"

    @classmethod
    def of(cls, contract: Contract) -> "Words":
        return cls("field", "field", "fields") if contract.has_fields else cls()

    def unit(self, unit: str) -> str:
        """The noun for a policy's unit."""
        return self.row if unit == "image" else unit


def number(value: Estimate | float | None, style: str) -> str:
    if isinstance(value, Estimate):
        value = value.value
    return "undefined" if value is None else format(value, style)


def interval(estimate: Estimate | None, style: str) -> str:
    return f"{estimate.low:{style}} to {estimate.high:{style}}" if estimate else ""


def with_interval(estimate: Estimate | None, style: str) -> str:
    return f"{number(estimate, style)} ({interval(estimate, style)})" if estimate else "undefined"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def people(reviews: int, reviews_per_person: int) -> str:
    count = math.ceil(reviews / reviews_per_person)
    return f"{count:,} {'person' if count == 1 else 'people'}"


def in_words(items: Sequence[str]) -> str:
    """Such as "a, b and c"."""
    return " and ".join(filter(None, [", ".join(items[:-1]), items[-1]]))


def size(amount: float, style: str) -> str:
    """Of a difference. One between two percentages is in points."""
    return f"{100 * amount:.2f} points" if style == PERCENT else format(amount, style)


def gap(value: float, low: float, high: float, style: str) -> str:
    """A difference with its interval."""
    if style == PERCENT:
        return f"{100 * value:+.2f} points ({100 * low:+.2f} to {100 * high:+.2f})"
    return f"{value:+{style}} ({low:+{style}} to {high:+{style}})"


def threshold_decimals(threshold: float) -> int:
    """Enough to tell it from 1."""
    return 4 if threshold >= 1 else max(4, 2 - int(math.log10(1 - threshold)))


def threshold_text(threshold: float) -> str:
    if math.isinf(threshold):
        return "none (review everything)"
    return f"{threshold:.{threshold_decimals(threshold)}f}"


def budget_text(budget: Budget) -> str:
    parts = []
    if budget.reviews_per_100 is not None:
        parts.append(f"{budget.reviews_per_100:g} reviews per 100 receipts")
    if budget.max_risk is not None:
        parts.append(f"{100 * budget.max_risk:g}% of the accepted answers wrong")
    for name, limit in (budget.class_max_risk or {}).items():
        parts.append(f"{100 * limit:g}% of the accepted '{shown(name)}' answers wrong")
    return "at most " + " and ".join(parts)


def broken_text(promise: Promise, found: Estimate, unit: str, words: Words) -> str:
    limit = promise.limit or 0
    if promise.figure == "reviews":
        return f"there are {found.value:.1f} reviews per 100 receipts, on a budget of {limit:g}"
    which = f"{words.unit(unit)}s"
    if promise.predicted is not None:
        name = f"'{shown(promise.predicted)}'"
        which = f"{name} answers" if words.kind == "field" else f"{which} answered {name}"
    return f"{found.value:.1%} of the accepted {which} are wrong, on a budget of {100 * limit:g}%"


def shown(name: str) -> str:
    """A user's name for something, with no control characters to upset a terminal or an SVG."""
    return "".join(c if c.isprintable() else " " for c in name) or "(none)"


def markdown(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|$~&#@!])", r"\\\1", shown(text)) if text else ""
