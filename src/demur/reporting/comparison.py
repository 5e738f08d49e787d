"""A comparison or a ranking of runs, as text for a terminal or Markdown for a pull request."""

from demur.evaluation.compare import Cause, Challenge, Comparison, Ranked, Ranking, wrong_accepts
from demur.evaluation.findings import Findings
from demur.evaluation.gate import Obstacle, Ruling, fitness
from demur.reporting import text
from demur.reporting.grid import Grid, document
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
OBSTACLES = {
    Obstacle.BUDGETS: "the runs were held to different budgets or units",
    Obstacle.COSTS: "costs were dropped or changed, so the runs aim at different things",
    Obstacle.FUSING: "an error budget is stricter for the run that does not fuse photos",
    Obstacle.CLASSES: (
        "the classes differ, so put the runs on common classes with --label-map OLD=NEW"
    ),
    Obstacle.RELABELLING: (
        "some images labelled `none of these` may be of a class that a run has gained, so "
        "relabel those in its tables/to_relabel.csv"
    ),
    Obstacle.TRADE: (
        "with an error budget, adding costs trades reviews against cost, and that is yours to weigh"
    ),
}
BESIDE = ("selective_risk", "reviews_per_100", "coverage", "accuracy")  # in a ranking
MOST_SLICES = 40
MOST_UNITS = 20
TERMS = (
    "Selective risk is the share wrong among what is accepted, and coverage is the share accepted. "
    "A point is one percentage point."
)


def _change(change: Difference | None, style: str) -> str:
    return text.gap(change.change, change.low, change.high, style) if change else "undefined"


def _terms(run: Findings) -> str:
    budget = run.bundle.policy.budget
    assurance = "no" if budget.assurance is None else f"{100 * budget.assurance:g}%"
    return f"{text.budget_text(budget)}, by {run.bundle.policy.unit}, {assurance} assurance"


def _obstacles(obstacles: list[Obstacle]) -> str:
    return f"{'; '.join(OBSTACLES[each] for each in obstacles)}."


def _who(role: str, run: Findings) -> list[str]:
    own = fitness(run)
    met = "NO" if own.missed else "BROKEN ON TEST" if own.broken else "yes"
    return [role, run.name, _terms(run), met]


def _next_steps(result: Comparison) -> list[str]:
    judged, lines = result.judgement, []
    if judged.change is None:
        return []
    style = FIGURES[judged.deciding][1]
    if judged.margin is not None and judged.verdict != "better":
        shown = "is" if judged.within_margin else "is not"
        lines.append(
            f"It {shown} shown to be within the margin of {text.size(judged.margin, style)}."
        )
    if judged.verdict == "worse" and judged.adds_hold:
        lines.append("It adds a hold, whose gain may not show on these receipts.")
    risk = result.figures["selective_risk"]
    if judged.deciding != "selective_risk" and risk and risk.low > 0:
        lines.append(f"Its selective risk is higher, by {text.size(risk.change, text.PERCENT)}.")
    if judged.verdict == "cannot tell" and not judged.within_margin:
        more = result.more_receipts
        lines.append(
            "The two are so close that no practical number of receipts would decide it."
            if more is None
            else f"About {more:,} more {result.split} receipts would probably decide it."
        )
        if judged.margin is None:
            most = text.size(judged.change.high, style)
            lines.append(f"It is at most {most} worse; --margin states what you can accept.")
    return lines


def _conclusion(result: Comparison, unfit: list[str]) -> str:
    """It ends with the verdict."""
    judged, lines = result.judgement, [*unfit]
    if worse := [each.name for each in result.degraded if each.worse]:
        lines.append(f"The challenger accepts more wrong answers under {', '.join(worse)}.")
    if judged.verdict is None:
        return " ".join([*lines, f"No verdict: {_obstacles(judged.obstacles)}"])
    name, style = FIGURES[judged.deciding]
    lines.append(f"The challenger's change in {name} is {_change(judged.change, style)}.")
    if unfit:
        return " ".join([*lines, "Verdict: unfit to promote"])
    verdict = "within the margin" if judged.within_margin and judged.verdict != "better" else None
    return " ".join([*lines, *_next_steps(result), f"Verdict: {verdict or judged.verdict}"])


def promotion_reason(challenge: Challenge) -> str:
    """Why the challenger was or was not made the champion."""
    ruling, outcome = challenge.ruling, challenge.outcome
    own = _faults(challenge.challenger, "It")
    if ruling is Ruling.MISSED:
        return own[0]
    if ruling is Ruling.NEEDS_FORCE:
        return " ".join([*own, "Add --force to overrule this."])
    lines = [*own, "That was overruled by --force."] if own else []
    if isinstance(outcome, Comparison):
        lines += [*outcome.notes, f"{_conclusion(outcome, []).removesuffix('.')}."]
    else:
        lines.append(str(outcome or "It is the first to meet its budget."))
    lines += ["Promoted by --allow-unclear."] * (ruling is Ruling.ALLOWED)
    lines += ["Add --allow-unclear to promote it anyway."] * (ruling is Ruling.NEEDS_ALLOWING)
    return " ".join(lines)


def _slices(result: Comparison, most: int | None) -> list[str | Grid]:
    ordered = sorted(result.slices, key=lambda part: part.verdict == "cannot tell")[:most]
    if not ordered:
        return []
    shown = {key: FIGURES[key] for key in result.figures}
    rows = [["slice", "receipts", *(name for name, _ in shown.values()), "advice"]]
    for part in ordered:
        changes = (_change(part.figures[key], style) for key, (_, style) in shown.items())
        name = f"{part.column}: {text.shown(part.value)}"
        rows.append([name, f"{part.receipts:,}", *changes, part.verdict])
    return [
        f"These are the changes in {len(ordered)} of {len(result.slices)} slices, counted in "
        f"images. The advice is on {FIGURES[result.judgement.deciding][0]}. It allows for the "
        "number of slices, and does not affect the verdict.",
        Grid.of(rows[0], rows[1:]),
    ]


def _degraded(result: Comparison) -> list[str | Grid]:
    if not result.degraded:
        return []
    unit = result.challenger.bundle.policy.unit
    rows = [["images", f"wrongly accepted per 100 {unit}s", "reviews per 100 receipts", "advice"]]
    for each in result.degraded:
        both = (each.champion, each.challenger)
        wrong = (f"{100 * wrong_accepts(policy, unit).estimate().value:.1f}" for policy in both)
        reviews = (f"{policy.reviews_per_100.value:.1f}" for policy in both)
        rows.append([each.name, " to ".join(wrong), " to ".join(reviews), "WORSE" * each.worse])
    return [
        "On degraded images, from champion to challenger. This does not affect the verdict.",
        Grid.of(rows[0], rows[1:]),
    ]


def _regressions(result: Comparison, most: int | None) -> list[str | Grid]:
    listed, unit = result.regressions[:most], result.challenger.bundle.policy.unit
    units = text.counted(len(result.regressions), unit)
    line = f"{units} went from right or reviewed to wrongly accepted."
    if len(listed) < len(result.regressions):
        line += f" These are the {len(listed)} most confident; --all lists every one."
    rows = [
        [r.receipt_id, r.image, r.was, r.label, r.predicted, text.threshold_text(r.confidence)]
        for r in listed
    ]
    header = ["receipt", "image", "was", "label", "predicted", "confidence"]
    return [line, Grid.of(header, rows)] if rows else [line]


def render(result: Comparison, *, markdown: bool, everything: bool) -> str:
    paired = result.judgement.obstacles in ([], [Obstacle.TRADE])
    overall = [["figure", "champion", "challenger", "change (95% interval)" if paired else ""]]
    for key in result.figures:
        name, style = FIGURES[key]
        values = (text.number(value, style) for value in result.alone[key])
        overall.append([name, *values, _change(result.figures[key], style) if paired else ""])
    runs = (_who("champion", result.champion), _who("challenger", result.challenger))
    blocks: list[str | Grid] = [
        Grid.of(["", "run", "budget", "met"], runs),
        *result.notes,
        f"The figures are on the same {result.receipts:,} {result.split} receipts. {TERMS}",
        Grid.of(overall[0], overall[1:]),
        *_slices(result, None if everything else MOST_SLICES),
        *_degraded(result),
        *_regressions(result, None if everything else MOST_UNITS),
        _conclusion(result, _faults(result.challenger, "The challenger")),
    ]
    return document(blocks, as_markdown=markdown)


def no_better_than_commonest(run: Findings) -> str:
    usual = text.number(run.against_commonest.a if run.against_commonest else None, ".1%")
    return f"which cannot be shown to beat always naming the commonest class ({usual} wrong)"


def _faults(run: Findings, subject: str) -> list[str]:
    """Whole sentences about `subject`, such as "The challenger"."""
    own, unit = fitness(run), run.bundle.policy.unit
    lines = [f"{subject} misses its budget."] * own.missed
    for promise, found in own.broken:
        lines.append(
            f"{subject} breaks its budget on the {run.measured.split} split, by more than chance "
            f"explains: {text.broken_text(promise, found, unit)}."
        )
    risk = text.number(run.measured.policy.selective_risk, ".1%")
    rate = f"{risk} of the accepted {unit}s are wrong"
    if own.mostly_wrong:
        lines.append(f"{subject} is wrong more often than right: {rate}.")
    elif own.useless:
        lines.append(f"{subject} is of no use: {rate}, {no_better_than_commonest(run)}.")
    return lines


def _place(entry: Ranked, ranking: Ranking) -> str:
    if not entry.standing:
        return "accepts nothing" if fitness(entry.run).fit else "unfit to promote"
    if len(ranking.entries) == 1:
        return "alone"
    if entry is ranking.entries[0]:
        return "best here"
    return "cannot be told from the best" if entry.standing.could_be_best else "worse than the best"


def _apart(run: Findings, cause: Cause) -> str:
    why = f": {_obstacles(cause)}" if isinstance(cause, list) else f". {cause}"
    return f"{run.name} ({_terms(run)}) is not ranked{why}"


def _outcome(ranking: Ranking) -> str:
    if ranking.apart and len(ranking.entries) == 1:
        return "No ranking: no two of the runs can be set side by side."
    close = [e.run.name for e in ranking.entries if e.standing and e.standing.could_be_best]
    if not close:
        return f"No {'ranked ' * bool(ranking.apart)}run is fit to promote."
    first, *others = close
    if others:
        return f"{first} did best here, but these cannot be told from it: {'; '.join(others)}."
    if sum(bool(entry.standing) for entry in ranking.entries) == 1:
        return f"{first} is the only {'ranked ' * bool(ranking.apart)}run that is fit to promote."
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
        rows.append([entry.run.name, deciding, behind, *others, _place(entry, ranking)])
    runs = [*(entry.run for entry in ranking.entries), *(run for run, _ in ranking.apart)]
    blocks: list[str | Grid] = [
        *ranking.notes,
        f"The figures are on the same {ranking.receipts:,} {ranking.split} receipts. {TERMS} The "
        f"intervals in a column hold together with a chance of 95%, which allows for picking the "
        f"best of {text.counted(len(ranking.entries), 'run')}.",
        Grid.of(rows[0], rows[1:]),
        *(_apart(run, cause) for run, cause in ranking.apart),
        *(line for run in runs for line in _faults(run, run.name)),
        _outcome(ranking),
    ]
    return document(blocks, as_markdown=markdown)
