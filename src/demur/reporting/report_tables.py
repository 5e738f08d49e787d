"""The tables of the report."""

from collections.abc import Iterator

from demur.evaluation.figures import PolicyFigures
from demur.evaluation.findings import Findings
from demur.evaluation.slices import Slice
from demur.reporting.grid import Cell, Grid, Row, figure
from demur.reporting.text import number, shown, threshold_text
from demur.reporting.warnings import COLUMN_NAMES, over_capacity, slice_risk
from demur.statistics.reliability import Bin

POLICY = ("selective risk", "wrong / accepted", "reviews per 100", "coverage", "accuracy")
# A matrix fits a page up to this many classes, and this many letters in its headings.
MATRIX_CLASSES, MATRIX_LETTERS, MOST_CONFUSIONS = 15, 110, 20


def _policy(policy: PolicyFigures) -> list[Cell | str]:
    return [
        figure(policy.selective_risk, ".2%"),
        f"{policy.wrongly_accepted:,} / {policy.accepted:,}",
        figure(policy.reviews_per_100, ".1f"),
        figure(policy.coverage, ".1%"),
        figure(policy.accuracy, ".1%"),
    ]


def _sizes(policy: PolicyFigures) -> Cell:
    return Cell(f"{policy.receipts:,}", [f"{policy.images:,} images"])


def _tags(**flags: bool) -> list[str]:
    return [name.replace("_", " ") for name, flag in flags.items() if flag]


def _capacity(found: Findings) -> Grid:
    rows = [
        Row(
            f"{level.capacity:g} per 100",
            [
                figure(level.selective_risk, ".2%"),
                f"{level.reviews_per_100:.1f}",
                f"{level.staff_for:,}",
                Cell(f"{level.coverage:.1%}", [f"{level.accepted:,} accepted"]),
                threshold_text(level.threshold),
            ],
            style="chosen" * (level.threshold == found.bundle.policy.threshold),
        )
        for level in found.plan.capacity
    ]
    staffing = f"staff for, in {found.plan.batch_receipts:,} receipts"
    return Grid(
        ["capacity", "selective risk", "reviews per 100", staffing, "coverage", "threshold"], rows
    )


def _splits(found: Findings) -> Grid:
    splits = found.audit.splits.items()
    rows = [Row(name, [*_policy(each.policy), _sizes(each.policy)]) for name, each in splits]
    return Grid(["split", *POLICY, "receipts"], rows)


def _confidence(found: Findings) -> Grid:
    rows = [
        Row(
            name,
            [
                *(figure(score, ".4f") for score in (each.scores.nll, each.scores.brier)),
                *(
                    figure(e, ".2%")
                    for e in (each.scores.ece, each.adaptive_ece, each.classwise_ece)
                ),
                *(figure(area, ".4f") for area in (each.aurc, each.augrc)),
            ],
        )
        for name, each in found.scored.scalings
    ]
    errors = ("ECE", "adaptive ECE", "class-wise ECE")
    return Grid(["calibration", "NLL", "Brier", *errors, "AURC", "AUGRC"], rows)


def _classes(found: Findings) -> Grid | None:
    rows = [
        Row(
            shown(each.name),
            [
                figure(each.selective_risk, ".2%"),
                f"{each.wrongly_accepted:,} / {each.accepted:,}",
                f"{each.cost:g}",
                "none" if each.max_risk is None else f"{100 * each.max_risk:g}%",
                threshold_text(each.threshold),
            ],
            _tags(limit_not_met=(missed := each.name in found.plan.missed_classes)),
            "flagged" * missed,
        )
        for each in found.audit.classes
    ]
    headings = ["predicted class", *POLICY[:2], "cost", "risk limit", "threshold"]
    return Grid(headings, rows, "classes") if rows else None


def _confusion(found: Findings) -> Grid | None:
    """Accepted answers by true and predicted class, or else only the commonest errors."""
    cells, classes = found.audit.confusions, found.bundle.contract.classes
    longest = [max(map(len, shown(name).split() or [""])) for name in classes]
    if len(classes) > MATRIX_CLASSES or sum(longest) + max(longest) > MATRIX_LETTERS or not cells:
        errors = sorted((c for c in cells if c.label != c.predicted), key=lambda c: -c.accepted)
        rows = [
            Row(
                shown(each.label),
                [Cell(shown(each.predicted), style="words"), f"{each.accepted:,}"],
            )
            for each in errors[:MOST_CONFUSIONS]
        ]
        return Grid(["true class", "predicted class", "accepted"], rows) if rows else None
    counts = {(cell.label, cell.predicted): cell.accepted for cell in cells}

    def cell(true: str, said: str) -> Cell:
        count = counts.get((true, said), 0)
        return Cell(f"{count:,}", style="right" if true == said else "wrong" if count else "none")

    rows = [Row(shown(true), [cell(true, said) for said in classes]) for true in classes]
    return Grid(["true class", *map(shown, classes)], rows)


def _slice_row(part: Slice, found: Findings) -> Row:
    scores = [
        figure(
            getattr(part.after, name), style, f"before {number(getattr(part.before, name), style)}"
        )
        for name, style in (("nll", ".3f"), ("brier", ".3f"), ("ece", ".1%"))
    ]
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
    return Row(shown(part.value), [*cells, _sizes(part.policy), *scores], tags, style)


def slice_tables(found: Findings, most: int) -> Iterator[Grid]:
    """Sorted by risk. Where a column has more than `most` values, the flagged ones are kept."""
    for column in dict.fromkeys(part.column for part in found.audit.slices):
        parts = [part for part in found.audit.slices if part.column == column]
        parts.sort(key=lambda part: (not part.flagged, -part.policy.images))
        rows = [_slice_row(p, found) for p in sorted(parts[:most], key=slice_risk, reverse=True)]
        headings = [COLUMN_NAMES.get(column, column), *POLICY, "receipts", "NLL", "Brier", "ECE"]
        yield Grid(headings, rows, "slices", len(parts) - len(rows))


def _sources(found: Findings) -> Grid | None:
    sources, rows = found.bundle.calibrator.sources, []
    held = found.bundle.policy.screening.sources.held_among([*sources])
    for name, source in sources.items():
        own = f"; it has its own {source.correction.form} correction" if source.correction else ""
        cells = (f"{source.temperature:#.4g}", "its own" if source.own else "the shared one")
        tags = _tags(
            goes_to_review=name in held, would_gain_from_its_own=name in found.plan.would_gain
        )
        rows.append(Row(shown(name), [*cells, Cell(source.reason + own, style="words")], tags))
    return Grid(["source", "temperature", "which", "why"], rows, "sources") if rows else None


def _degraded(found: Findings) -> Grid | None:
    guarded = bool(found.bundle.policy.screening.guard)
    rows = [
        Row(
            each.name,
            [
                *_policy(each.policy),
                f"{each.mean_confidence:.1%}",
                *[number(each.guarded, ".1%")] * guarded,
            ],
            _tags(confident_and_wrong=each.confidently_wrong, over_capacity=each.over_capacity),
            "flagged" * each.confidently_wrong,
        )
        for each in found.stress.conditions
    ]
    headings = ["images", *POLICY, "mean confidence", *["held by the guard"] * guarded]
    return Grid(headings, rows) if rows else None


def _bins(bins: list[Bin]) -> Grid:
    rows = [
        Row(
            f"{threshold_text(each.low)} to {threshold_text(each.high)}",
            [f"{each.count:,}", f"{each.confidence:.1%}", f"{each.accuracy:.1%}"],
        )
        for each in bins
    ]
    return Grid(["bin", "images", "confidence", "accuracy"], rows)


def bin_tables(found: Findings) -> dict[str, Grid]:
    return {
        f"{kind} bins, {name} calibration": _bins(bins)
        for name, each in found.scored.scalings
        for kind, bins in (("Fixed", each.fixed_bins), ("Adaptive", each.adaptive_bins))
    }


def single_tables(found: Findings) -> dict[str, Grid | None]:
    """None where a table does not apply."""
    makers = (_capacity, _splits, _confidence, _classes, _confusion, _sources, _degraded)
    return {make.__name__.lstrip("_"): make(found) for make in makers}
