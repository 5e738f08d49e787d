"""Numbers and users' names as text, for terminals, Markdown and spreadsheets."""

import math
import re
from collections.abc import Sequence

from demur.policy.budget import Budget
from demur.statistics.intervals import Estimate

PERCENT, COUNT, SCORE = ".2%", ".1f", ".4f"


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


def threshold_text(threshold: float) -> str:
    """With enough digits to tell it from 1."""
    if math.isinf(threshold):
        return "none (review everything)"
    return f"{threshold:.{4 if threshold >= 1 else max(4, 2 - int(math.log10(1 - threshold)))}f}"


def budget_text(budget: Budget) -> str:
    parts = []
    if budget.reviews_per_100 is not None:
        parts.append(f"{budget.reviews_per_100:g} reviews per 100 receipts")
    if budget.max_risk is not None:
        parts.append(f"{100 * budget.max_risk:g}% of the accepted answers wrong")
    for name, limit in (budget.class_max_risk or {}).items():
        parts.append(f"{100 * limit:g}% of the accepted '{shown(name)}' answers wrong")
    return "at most " + " and ".join(parts)


def shown(name: str) -> str:
    """A user's name for something, with no control characters to upset a terminal or an SVG."""
    return "".join(c if c.isprintable() else " " for c in name) or "(none)"


def markdown(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|$~&#@!])", r"\\\1", shown(text)) if text else ""
