"""A comparison as text for a terminal, or as Markdown for a pull request."""

from demur.evaluation.compare import Comparison, Contender
from demur.reporting import text
from demur.statistics.paired import Difference

FIGURES = {
    "cost_per_100": ("cost per 100", text.COUNT),
    "selective_risk": ("selective risk", text.PERCENT),
    "coverage": ("coverage", text.PERCENT),
    "reviews_per_100": ("reviews per 100", text.COUNT),
    "accuracy": ("accuracy", text.PERCENT),
    "nll": ("NLL", text.SCORE),
    "aurc": ("AURC", text.SCORE),
}
MOST_SLICES = 40
MOST_RECEIPTS = 20
Block = str | list[list[str]]


def _change(change: Difference | None, style: str) -> str:
    if change is None:
        return "undefined"
    return f"{change.change:+{style}} ({change.low:+{style}} to {change.high:+{style}})"


def _who(role: str, contender: Contender) -> list[str]:
    bundle = contender.bundle
    assurance = "no" if bundle.budget.assurance is None else f"{100 * bundle.budget.assurance:g}%"
    budget = f"{text.budget_text(bundle.budget)}, by {bundle.unit}, {assurance} assurance"
    return [role, contender.name, budget, "yes" if bundle.budget_met else "NO"]


def conclusion(result: Comparison) -> str:
    name, style = FIGURES[result.deciding]
    missed = "" if result.challenger.bundle.budget_met else "The challenger misses its budget. "
    if result.verdict is None:
        return f"{missed}No verdict: the runs were held to different budgets or units."
    change = _change(result.figures[result.deciding], style)
    return f"{missed}The challenger's change in {name} is {change}. Verdict: {result.verdict}"


def _slices(result: Comparison, most: int | None) -> list[Block]:
    ordered = sorted(result.slices, key=lambda part: part.verdict == "cannot tell")[:most]
    if not ordered or result.verdict is None:
        return []
    shown = {key: FIGURES[key] for key in result.figures}
    rows = [["slice", "receipts", *(name for name, _ in shown.values()), "advice"]]
    for part in ordered:
        changes = (_change(part.figures[key], style) for key, (_, style) in shown.items())
        name = f"{part.column}: {text.shown(part.value)}"
        rows.append([name, f"{part.receipts:,}", *changes, part.verdict])
    return [
        f"Changes in {len(ordered)} of {len(result.slices)} slices, over images. The advice is on "
        f"{FIGURES[result.deciding][0]}, Holm-adjusted, and does not affect the verdict.",
        rows,
    ]


def _regressions(result: Comparison, most: int | None) -> list[Block]:
    listed = result.regressions[:most]
    line = f"{len(result.regressions):,} receipts went from right or reviewed to wrongly accepted."
    if len(listed) < len(result.regressions):
        line += f" These are the {len(listed)} most confident; --all lists every one."
    rows = [
        [r.receipt_id, r.was, r.label, r.predicted, text.threshold_text(r.confidence)]
        for r in listed
    ]
    return (
        [line, [["receipt", "was", "label", "predicted", "confidence"], *rows]] if rows else [line]
    )


def render(result: Comparison, *, markdown: bool, everything: bool) -> str:
    paired = result.verdict is not None
    overall = [["figure", "champion", "challenger", "change (95% interval)" if paired else ""]]
    for key in result.figures:
        name, style = FIGURES[key]
        values = (text.number(value, style) for value in result.alone[key])
        overall.append([name, *values, _change(result.figures[key], style) if paired else ""])
    blocks: list[Block] = [
        [
            ["", "run", "budget", "met"],
            _who("champion", result.champion),
            _who("challenger", result.challenger),
        ],
        *result.notes,
        f"On the same {result.receipts:,} {result.split} receipts:",
        overall,
        *_slices(result, None if everything else MOST_SLICES),
        *_regressions(result, None if everything else MOST_RECEIPTS),
        conclusion(result),
    ]
    line, table = (text.markdown, text.markdown_grid) if markdown else (text.shown, text.grid)
    return "\n\n".join(line(b) if isinstance(b, str) else table(b) for b in blocks) + "\n"
