"""A comparison of two runs, as text for a terminal or Markdown for a pull request."""

from demur.evaluation.compare import Challenge, Comparison, Regression, wrong_accepts
from demur.evaluation.findings import Findings
from demur.evaluation.gate import Obstacle, Ruling, fitness
from demur.policy.wrong import EMPTY
from demur.reporting import text
from demur.reporting.grid import Block, Grid, document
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
    Obstacle.MATCHING: (
        "an error budget is stricter under one rule, so give both one inputs.match and `correct`"
    ),
    Obstacle.CLASSES: (
        "the classes differ, so put the runs on common classes with --label-map OLD=NEW"
    ),
    Obstacle.FIELDS: (
        "the fields differ: --label-map OLD=NEW renames one, and OLD=null leaves one out"
    ),
    Obstacle.RELABELLING: (
        "some images labelled `none of these` may be of a new class: see tables/to_relabel.csv"
    ),
    Obstacle.TRADE: (
        "with an error budget, adding costs trades reviews against cost, which you must weigh"
    ),
}
COLUMNS = 100
MOST_SLICES = 40
MOST_UNITS = 20
TERMS = (
    "Selective risk is the share wrong among what is accepted, and coverage is the share accepted. "
    "A point is one percentage point."
)


def _change(change: Difference | None, style: str) -> str:
    return text.gap(change.change, change.low, change.high, style) if change else "undefined"


def _words(run: Findings) -> text.Words:
    return text.Words.of(run.bundle.contract)


def _unit(run: Findings) -> str:
    return _words(run).unit(run.bundle.policy.unit)


def _figures(result: Comparison) -> dict[str, tuple[str, str]]:
    """Those that the runs are compared on, each with its name and style."""
    stated = any(run.bundle.contract.stated for run in (result.champion, result.challenger))
    named = FIGURES | ({"nll": ("NLL of being right", text.SCORE)} if stated else {})
    return {key: named[key] for key in result.figures}


def terms_text(run: Findings) -> str:
    budget = run.bundle.policy.budget
    assurance = "no" if budget.assurance is None else f"{100 * budget.assurance:g}%"
    return f"{text.budget_text(budget)}, by {_unit(run)}, {assurance} assurance"


def obstacles_text(obstacles: list[Obstacle]) -> str:
    return f"{'; '.join(OBSTACLES[each] for each in obstacles)}."


def _who(role: str, run: Findings) -> list[str]:
    own = fitness(run)
    met = "NOT MET" if own.missed else "BROKEN ON TEST" if own.broken else "met"
    untested = ["It was scored on validation only."] * (run.measured.split != "test")
    return [f"{role}: {run.name}", f"Its budget is {met}: {terms_text(run)}.", *untested]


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


def _verdict(result: Comparison, unfit: list[str]) -> list[str]:
    """Each line fits a terminal, since scripts read the last."""
    judged = result.judgement
    if judged.verdict is None:
        return [f"No verdict: {obstacles_text([each])}" for each in judged.obstacles]
    verdict = "within the margin" if judged.within_margin and judged.verdict != "better" else None
    return [f"Verdict: {'unfit to promote' if unfit else verdict or judged.verdict}"]


def _reasons(result: Comparison, unfit: list[str]) -> list[str]:
    judged, lines = result.judgement, [*unfit]
    if worse := [each.name for each in result.degraded if each.worse]:
        lines.append(f"The challenger accepts more wrong answers under {', '.join(worse)}.")
    if judged.verdict is None:
        return lines
    name, style = FIGURES[judged.deciding]
    lines.append(f"The challenger's change in {name} is {_change(judged.change, style)}.")
    return lines if unfit else lines + _next_steps(result)


def promotion_reason(challenge: Challenge, champion: str | None) -> str:
    """Why the challenger was or was not made the champion in place of the version `champion`."""
    ruling, outcome = challenge.ruling, challenge.outcome
    own = faults(challenge.challenger, "It")
    if ruling is Ruling.MISSED:
        return own[0]
    if ruling is Ruling.NEEDS_FORCE:
        return " ".join([*own, "Add --force to overrule this."])
    lines = [*own, "That was overruled by --force."] if own else []
    if isinstance(outcome, Comparison):
        lines.append(f"It was compared with version {champion} ('{outcome.champion.name}').")
        lines += [*outcome.notes, *_reasons(outcome, [])]
        lines += [f"{line.removesuffix('.')}." for line in _verdict(outcome, [])]
    elif outcome:
        lines += [f"It could not be compared with version {champion}.", str(outcome)]
    else:
        lines.append("It is the first to meet its budget.")
        lines += [f"Version {champion} missed its own."] * bool(champion)
    lines += ["Promoted by --allow-unclear."] * (ruling is Ruling.ALLOWED)
    lines += ["Add --allow-unclear to promote it anyway."] * (ruling is Ruling.NEEDS_ALLOWING)
    return " ".join(lines)


def _slices(result: Comparison, *, markdown: bool, everything: bool) -> list[Block]:
    """A terminal has room for two figures, and for the slices that tell something."""
    deciding, every, words = result.judgement.deciding, result.slices, _words(result.challenger)
    ordered = sorted(every, key=lambda part: part.verdict == "cannot tell")
    if not (everything or markdown):
        ordered = [part for part in ordered if part.verdict != "cannot tell"]
    if not (ordered := ordered[: None if everything else MOST_SLICES]):
        quiet = (
            f"None of the {len(every)} slices, by source or {words.kind}, is shown to have changed."
        )
        return [[quiet, "--all lists them."]] if every else []
    other = "selective_risk" if deciding == "reviews_per_100" else "reviews_per_100"
    shown = _figures(result) if markdown else {key: FIGURES[key] for key in (deciding, other)}
    rows = [["slice", "receipts", *(name for name, _ in shown.values()), "advice"]]
    for part in ordered:
        changes = (_change(part.figures[key], style) for key, (_, style) in shown.items())
        name = f"{part.column}: {text.shown(part.value)}"
        rows.append([name, f"{part.receipts:,}", *changes, part.verdict])
    return [
        f"These are the changes in {len(ordered)} of {len(result.slices)} slices, counted in "
        f"{words.row}s. The advice is on {FIGURES[deciding][0]}. It allows for the "
        "number of slices, and does not affect the verdict."
        + " --all lists every slice."
        * (len(ordered) < len(every)),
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


def _answers(wrong: Regression) -> list[str]:
    """A row that was only judged has no label."""
    label = "" if wrong.label is None else wrong.label or EMPTY
    return [*filter(None, [wrong.field]), wrong.was, label, wrong.predicted or EMPTY]


def _regressions(result: Comparison, most: int | None) -> list[str | Grid]:
    listed, fields = result.regressions[:most], result.challenger.bundle.contract.has_fields
    units = text.counted(len(result.regressions), _unit(result.challenger))
    line = f"{units} went from right or reviewed to wrongly accepted."
    if len(listed) < len(result.regressions):
        line += f" These are the {len(listed)} most confident; --all lists every one."
    rows = [
        [r.receipt_id, r.image, *_answers(r), text.threshold_text(r.confidence)] for r in listed
    ]
    header = ["receipt", "image", *["field"] * fields, "was", "label", "predicted", "confidence"]
    return [line, Grid.of(header, rows)] if rows else [line]


def render(result: Comparison, *, markdown: bool, everything: bool) -> str:
    paired = result.judgement.obstacles in ([], [Obstacle.TRADE])
    overall = [["figure", "champion", "challenger", "change (95% interval)" if paired else ""]]
    for key, (name, style) in _figures(result).items():
        values = (text.number(value, style) for value in result.alone[key])
        overall.append([name, *values, _change(result.figures[key], style) if paired else ""])
    unfit = faults(result.challenger, "The challenger")
    verdict = _verdict(result, unfit)
    blocks: list[Block] = [
        [*verdict, *_reasons(result, unfit)],
        [*_who("Champion", result.champion), *_who("Challenger", result.challenger)],
        *result.notes,
        f"The figures are on the same {result.receipts:,} {result.split} receipts. {TERMS}",
        Grid.of(overall[0], overall[1:]),
        *_slices(result, markdown=markdown, everything=everything),
        *_degraded(result),
        *_regressions(result, None if everything else MOST_UNITS),
        verdict,
    ]
    return document(blocks, as_markdown=markdown, width=COLUMNS)


def no_better_than_commonest(run: Findings) -> str:
    usual = text.number(run.against_commonest.a if run.against_commonest else None, ".1%")
    return f"which cannot be shown to beat always naming the commonest class ({usual} wrong)"


def faults(run: Findings, subject: str) -> list[str]:
    """Whole sentences about `subject`, such as "The challenger"."""
    own, unit, words = fitness(run), _unit(run), _words(run)
    lines = [f"{subject} misses its budget."] * own.missed
    for promise, found in own.broken:
        lines.append(
            f"{subject} breaks its budget on the {run.measured.split} split, by more than chance "
            f"explains: {text.broken_text(promise, found, unit, words)}."
        )
    risk = text.number(run.measured.policy.selective_risk, ".1%")
    rate = f"{risk} of the accepted {unit}s are wrong"
    if own.mostly_wrong:
        lines.append(f"{subject} is wrong more often than right: {rate}.")
    elif own.useless:
        lines.append(f"{subject} is of no use: {rate}, {no_better_than_commonest(run)}.")
    return lines
