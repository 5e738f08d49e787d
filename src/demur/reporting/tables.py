"""The tables on the report's page."""

from collections.abc import Iterable, Iterator

from demur.calibration.calibrator import SourceTemperature
from demur.evaluation.figures import PolicyFigures
from demur.evaluation.findings import Findings
from demur.evaluation.slices import Slice
from demur.policy.planning import CapacityLevel
from demur.reporting.grid import Cell, Grid, Row, figure
from demur.reporting.own_scale import Thresholds, level_table
from demur.reporting.text import Words, number, people, shown, threshold_text
from demur.reporting.warnings import column_name, over_capacity, slice_risk
from demur.statistics.reliability import Bin

POLICY = ("selective risk", "wrong / accepted", "reviews per 100", "coverage", "accuracy")
# A matrix fits a page up to this many classes, and this many letters in its headings.
MATRIX_CLASSES, MATRIX_LETTERS, MOST_CONFUSIONS = 15, 110, 20
PHONE_LETTERS = 44


def _policy(policy: PolicyFigures) -> list[Cell | str]:
    return [
        figure(policy.selective_risk, ".2%"),
        f"{policy.wrongly_accepted:,} / {policy.accepted:,}",
        figure(policy.reviews_per_100, ".1f"),
        figure(policy.coverage, ".1%"),
        figure(policy.accuracy, ".1%"),
    ]


def _sizes(policy: PolicyFigures, found: Findings) -> Cell:
    rows = f"{policy.images:,} {Words.of(found.bundle.contract).row}s"
    return Cell(f"{policy.receipts:,}", [rows])


def _tags(**flags: bool) -> list[str]:
    return [name.replace("_", " ") for name, flag in flags.items() if flag]


def capacity_table(found: Findings, reviews_per_person: int) -> Grid:
    """The policy gets a row of its own where no level gives it, as under an error budget."""
    policy, own = found.bundle.policy, found.audit.splits["validation"].policy
    scale = Thresholds.of(found)

    def row(name: str, level: CapacityLevel, chosen: bool) -> Row:
        cells = [
            figure(level.selective_risk, ".2%"),
            f"{level.reviews_per_100:.1f}",
            Cell(f"{level.staff_for:,}", [people(level.staff_for, reviews_per_person)]),
            Cell(f"{level.coverage:.1%}", [f"{level.accepted:,} accepted"]),
            *scale.cells(level.threshold),
        ]
        return Row(name, cells, _tags(this_policy=chosen), "chosen" * chosen)

    levels = found.plan.capacity
    same = [e for e in levels if (e.threshold, e.accepted) == (policy.threshold, own.accepted)]
    chosen = min(same, key=lambda e: e.capacity != policy.budget.reviews_per_100, default=None)
    rows = [row(f"{each.capacity:g} per 100", each, each is chosen) for each in levels]
    if not chosen:
        level = CapacityLevel(
            capacity=own.reviews_per_100.value,
            threshold=policy.threshold,
            reviews_per_100=own.reviews_per_100.value,
            coverage=own.coverage.value,
            accepted=own.accepted,
            selective_risk=own.selective_risk,
            staff_for=found.plan.staff_for,
        )
        place = sum(each.accepted > own.accepted for each in levels)
        rows.insert(place, row("your budget", level, True))
    load = f"reviews to plan for in {found.plan.batch_receipts:,} receipts"
    risk = "selective risk on validation"
    return Grid(["capacity", risk, "reviews per 100", load, "coverage", *scale.headings], rows)


def _splits(found: Findings) -> Grid:
    splits = {name: each.policy for name, each in found.audit.splits.items()}
    rows = [Row(name, [*_policy(each), _sizes(each, found)]) for name, each in splits.items()]
    return Grid(["split", *POLICY, "receipts"], rows)


def _confidence(found: Findings) -> Grid:
    by_class = found.scored.after.classwise_ece is not None
    errors, rows = ["ECE", "adaptive ECE", *["class-wise ECE"] * by_class], []
    for name, each in found.scored.scalings:
        scores = [figure(score, ".4f") for score in (each.scores.nll, each.scores.brier)]
        eces = [figure(e, ".2%") for e in (each.scores.ece, each.adaptive_ece, each.classwise_ece)]
        eces = eces[: len(errors)]
        areas = [figure(area, ".4f") for area in (each.aurc, each.augrc)]
        rows.append(Row(name, scores + eces + areas))
    return Grid(["calibration", "NLL", "Brier", *errors, "AURC", "AUGRC"], rows)


def _classes(found: Findings) -> Grid | None:
    rows, scale = [], Thresholds.of(found)
    for each in found.audit.classes:
        risk = figure(each.selective_risk, ".2%")
        wrong = f"{each.wrongly_accepted:,} / {each.accepted:,}"
        limit = "none" if each.max_risk is None else f"{100 * each.max_risk:g}%"
        cells = [risk, wrong, f"{each.cost:g}", limit, *scale.cells(each.threshold)]
        missed = each.name in found.plan.missed_classes
        rows.append(Row(shown(each.name), cells, _tags(limit_not_met=missed), "flagged" * missed))
    which = "field" if found.bundle.contract.has_fields else "predicted class"
    headings = [which, *POLICY[:2], "cost", "risk limit", *scale.headings]
    return Grid(headings, rows, "classes") if rows else None


def _longest_words(names: Iterable[str]) -> list[int]:
    return [max(map(len, shown(name).split() or [""])) for name in names]


def is_narrow(found: Findings) -> bool:
    """Whether the confusion matrix fits a phone. A column takes about 3 letters beside its word."""
    classes = found.bundle.contract.classes
    first = max(_longest_words([*classes, *found.audit.lacking, "class"]))
    return first + sum(max(each, 6) + 3 for each in _longest_words(classes)) <= PHONE_LETTERS


def _confusion(found: Findings) -> Grid | None:
    """Accepted answers by true and predicted class, or else only the commonest errors."""
    cells, classes = found.audit.confusions, found.bundle.contract.classes
    longest = _longest_words(classes)
    if len(classes) > MATRIX_CLASSES or sum(longest) + max(longest) > MATRIX_LETTERS or not cells:
        errors = sorted((c for c in cells if c.label != c.predicted), key=lambda c: -c.accepted)
        rows = [
            Row(shown(c.label), [Cell(shown(c.predicted), style="words"), f"{c.accepted:,}"])
            for c in errors[:MOST_CONFUSIONS]
        ]
        return Grid(["true class", "predicted class", "accepted"], rows) if rows else None
    counts = {(cell.label, cell.predicted): cell.accepted for cell in cells}

    def cell(true: str, said: str) -> Cell:
        count = counts.get((true, said), 0)
        return Cell(f"{count:,}", style="right" if true == said else "wrong" if count else "none")

    rows = [
        Row(shown(true), [cell(true, said) for said in classes])
        for true in [*classes, *found.audit.lacking]
    ]
    return Grid(["true class", *map(shown, classes)], rows, across="predicted class")


def _slice_row(part: Slice, found: Findings) -> Row:
    scores = []
    for name, style in (("nll", ".3f"), ("brier", ".3f"), ("ece", ".1%")):
        before = number(getattr(part.before, name), style)
        scores.append(figure(getattr(part.after, name), style, f"before {before}"))
    cells, by_unit = _policy(part.policy), part.risk_by_unit
    if by_unit.total != part.policy.accepted:
        cells[1] = Cell(str(cells[1]), [f"{by_unit.hits:,} / {by_unit.total:,} receipts"])
    tags = _tags(
        over_budget=part.over_budget,
        worse_than_the_rest=part.worse_than_rest,
        over_capacity=over_capacity(part, found),
    )
    style = "flagged" if tags else "thin" * part.thin
    tags += _tags(few_receipts=part.thin)
    return Row(shown(part.value), [*cells, _sizes(part.policy, found), *scores], tags, style)


def slice_tables(found: Findings, most: int) -> Iterator[Grid]:
    """Sorted by risk. Where a column has more than `most` values, the flagged ones are kept."""
    for column in dict.fromkeys(part.column for part in found.audit.slices):
        parts = [part for part in found.audit.slices if part.column == column]
        parts.sort(key=lambda part: (not part.flagged, -part.policy.images))
        rows = [_slice_row(p, found) for p in sorted(parts[:most], key=slice_risk, reverse=True)]
        headings = [column_name(column, found), *POLICY, "receipts", "NLL", "Brier", "ECE"]
        yield Grid(headings, rows, "slices", len(parts) - len(rows))


def _sources(found: Findings) -> Grid | None:
    sources, rows = found.bundle.calibrator.sources, []
    held = found.bundle.policy.screening.sources.held_among([*sources])
    scale = Thresholds.of(found)
    for name, source in sources.items():
        own = f"; it has its own {source.correction.form} correction" if source.correction else ""
        cells = [
            f"{source.temperature:#.4g}"
            if isinstance(source, SourceTemperature)
            else scale.own(found.bundle.policy.threshold, name),
            "its own" if source.own else "the shared one",
        ]
        tags = _tags(
            goes_to_review=name in held, would_gain_from_its_own=name in found.plan.would_gain
        )
        rows.append(Row(shown(name), [*cells, Cell(source.reason + own, style="words")], tags))
    fitted = (
        ["threshold on the model's scale", "calibration"]
        if scale.maps
        else ["temperature", "which"]
    )
    return Grid(["source", *fitted, "why"], rows, "sources") if rows else None


def _degraded(found: Findings) -> Grid | None:
    guarded, rows = bool(found.bundle.policy.screening.guard), []
    for each in found.stress.conditions:
        held = [number(each.guarded, ".1%")] * guarded
        cells = [*_policy(each.policy), f"{each.mean_confidence:.1%}", *held]
        tags = _tags(confident_and_wrong=each.confidently_wrong, over_capacity=each.over_capacity)
        rows.append(Row(each.name, cells, tags, "flagged" * each.confidently_wrong))
    headings = ["images", *POLICY, "mean confidence", *["held by the guard"] * guarded]
    return Grid(headings, rows) if rows else None


def _edge(confidence: float) -> str:
    """A long row of nines would fit neither a phone nor paper."""
    if 0 < 1 - confidence < 1e-5:
        return f"1-{1 - confidence:.1e}".replace("-", "\N{MINUS SIGN}")
    return threshold_text(confidence)


def _bin_row(each: Bin) -> Row:
    name = f"{_edge(each.low)} to {_edge(each.high)}"
    return Row(name, [f"{each.count:,}", f"{each.confidence:.1%}", f"{each.accuracy:.1%}"])


def bin_tables(found: Findings) -> dict[str, Grid]:
    headings = ["bin", f"{Words.of(found.bundle.contract).row}s", "confidence", "accuracy"]
    return {
        f"{kind} bins, {name} calibration": Grid(headings, [*map(_bin_row, bins)])
        for name, each in found.scored.scalings
        for kind, bins in (("Fixed", each.fixed_bins), ("Adaptive", each.adaptive_bins))
    }


# Each gives None where its table does not apply.
TABLES = (_splits, _confidence, _classes, _confusion, _sources, _degraded, level_table)
