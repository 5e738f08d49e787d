"""A ranking as text for a terminal, or as Markdown."""

from demur.evaluation.rank import Ranked, Ranking
from demur.reporting import text
from demur.reporting.comparison import FIGURES, TERMS, terms_of
from demur.reporting.grid import Grid, document
from demur.reporting.objections import faults

BESIDE = ("selective_risk", "reviews_per_100", "coverage", "accuracy")


def _place(entry: Ranked, ranking: Ranking) -> str:
    if not ranking.comparable:
        return terms_of(entry.run)
    if not entry.standing:
        return "accepts nothing" if entry.run.sound else "unfit to promote"
    if entry is ranking.entries[0]:
        return "best here"
    return "cannot be told from the best" if entry.standing.could_be_best else "worse than the best"


def _conclusion(ranking: Ranking) -> str:
    if not ranking.comparable:
        return "No ranking: the runs were held to different budgets or units."
    close = [e.run.name for e in ranking.entries if e.standing and e.standing.could_be_best]
    if not close:
        return "No run is fit to promote."
    first, *others = close
    if others:
        return f"{first} did best here, but these cannot be told from it: {'; '.join(others)}."
    if sum(bool(entry.standing) for entry in ranking.entries) == 1:
        return f"{first} is the only run that is fit to promote."
    return f"{first} is the best, by more than chance explains."


def render(ranking: Ranking, *, markdown: bool) -> str:
    name, style = FIGURES[ranking.deciding]
    beside = [key for key in BESIDE if key != ranking.deciding]
    last = "standing" if ranking.comparable else "budget"
    rows = [["run", name, "behind the best", *(FIGURES[key][0] for key in beside), last]]
    for entry in ranking.entries:
        gap = entry.standing.behind if entry.standing else None
        rows.append(
            [
                entry.run.name,
                text.with_interval(entry.deciding, style),
                text.gap(gap.value, gap.low, gap.high, style) if gap else "",
                *(text.number(entry.figures[key], FIGURES[key][1]) for key in beside),
                _place(entry, ranking),
            ]
        )
    blocks: list[str | Grid] = [
        *ranking.notes,
        f"The figures are on the same {ranking.receipts:,} {ranking.split} receipts. {TERMS} The "
        f"intervals in a column hold together with a chance of 95%, which allows for picking the "
        f"best of {len(ranking.entries)} runs.",
        Grid.of(rows[0], rows[1:]),
        *(line for entry in ranking.entries for line in faults(entry.run, entry.run.name)),
        _conclusion(ranking),
    ]
    return document(blocks, as_markdown=markdown)
