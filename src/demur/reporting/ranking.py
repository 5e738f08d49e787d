"""A ranking of runs, as text for a terminal or Markdown for a pull request."""

from demur.evaluation.findings import Findings
from demur.evaluation.gate import fitness
from demur.evaluation.rank import Cause, Ranked, Ranking
from demur.reporting import text
from demur.reporting.comparison import FIGURES, TERMS, faults, obstacles_text, terms_text
from demur.reporting.grid import Grid, document

BESIDE = ("selective_risk", "reviews_per_100", "coverage", "accuracy")


def _place(entry: Ranked, ranking: Ranking) -> str:
    if not entry.standing:
        return "accepts nothing" if fitness(entry.run).fit else "unfit to promote"
    if len(ranking.entries) == 1:
        return "alone"
    if entry is ranking.entries[0]:
        return "best here"
    return "cannot be told from the best" if entry.standing.could_be_best else "worse than the best"


def _apart(run: Findings, cause: Cause) -> str:
    why = f": {obstacles_text(cause)}" if isinstance(cause, list) else f". {cause}"
    return f"{run.name} ({terms_text(run)}) is not ranked{why}"


def _outcome(ranking: Ranking) -> str:
    others_fit = any(fitness(run).fit for run, _ in ranking.apart)
    if others_fit and len(ranking.entries) == 1:
        return "No ranking: no two fit runs can be set side by side."
    close = [e.run.name for e in ranking.entries if e.standing and e.standing.could_be_best]
    if not close:
        return "No run is fit to promote."
    first, *others = close
    if others:
        return f"{first} did best here, but these cannot be told from it: {'; '.join(others)}."
    if sum(bool(entry.standing) for entry in ranking.entries) == 1:
        return f"{first} is the only {'ranked ' * others_fit}run that is fit to promote."
    return f"{first} is the best, by more than chance explains."


def render_ranking(ranking: Ranking, *, markdown: bool) -> str:
    name, style = FIGURES[ranking.deciding]
    beside = [key for key in BESIDE if key != ranking.deciding]
    rows = [["run", name, "behind the best", *(FIGURES[key][0] for key in beside), "standing"]]
    for entry in ranking.entries:
        gap = entry.standing.behind if entry.standing else None
        behind = text.gap(gap.value, gap.low, gap.high, style) if gap else ""
        deciding = text.with_interval(entry.deciding, style)
        others = (text.number(entry.figures[key], FIGURES[key][1]) for key in beside)
        untested = ", validation only" * (entry.run.measured.split != "test")
        rows.append([entry.run.name, deciding, behind, *others, _place(entry, ranking) + untested])
    runs = [*(entry.run for entry in ranking.entries), *(run for run, _ in ranking.apart)]
    blocks: list[str | Grid] = [
        *ranking.notes,
        f"The figures are on the same {ranking.receipts:,} {ranking.split} receipts. {TERMS} The "
        f"intervals in a column hold together with a chance of 95%, which allows for picking the "
        f"best of {text.counted(len(ranking.entries), 'run')}.",
        Grid.of(rows[0], rows[1:]),
        *(_apart(run, cause) for run, cause in ranking.apart),
        *(line for run in runs for line in faults(run, run.name)),
        _outcome(ranking),
    ]
    return document(blocks, as_markdown=markdown)
