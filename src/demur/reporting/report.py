"""The report step: one self-contained page with its tables, and the same figures as CSV files."""

import base64
import io
import json
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

from demur.evaluation.figures import ConfidenceAudit, PolicyFigures
from demur.evaluation.findings import Findings
from demur.evaluation.slices import THIN_RECEIPTS, Slice
from demur.files import write_json, write_text
from demur.inputs.image_store import ImageStore
from demur.inputs.images import decode
from demur.reporting.advice import advice_table, as_data
from demur.reporting.charts import charts
from demur.reporting.grid import Cell, Grid, Row, figure, render_page
from demur.reporting.text import number, shown, threshold_text
from demur.reporting.verdict import summary, verdict
from demur.reporting.warnings import COLUMN_NAMES, degraded_text, over_capacity, slice_risk
from demur.statistics.intervals import Estimate
from demur.statistics.reliability import Bin
from demur.steps.config import ReportConfig
from demur.steps.results import Results

MOST_ROWS = 120
MOST_MISTAKES = 24
SHOWN = ("provenance", "split", "calibrated", "bundle", "plan", "audit", "stress", "scored")
LARGEST_PICTURE = (900, 900)
POLICY = ("selective risk", "wrong / accepted", "reviews per 100", "coverage", "accuracy")
# A matrix fits a page up to this many classes, and this many letters in its headings.
MATRIX_CLASSES, MATRIX_LETTERS, MOST_CONFUSIONS = 15, 110, 20
Record = dict[str, Any]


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
    rows = []
    for level in found.plan.capacity:
        risk, reviews = figure(level.selective_risk, ".2%"), f"{level.reviews_per_100:.1f}"
        coverage = Cell(f"{level.coverage:.1%}", [f"{level.accepted:,} accepted"])
        cells = [risk, reviews, f"{level.staff_for:,}", coverage, threshold_text(level.threshold)]
        chosen = level.threshold == found.bundle.policy.threshold
        rows.append(Row(f"{level.capacity:g} per 100", cells, style="chosen" * chosen))
    staffing = f"staff for, in {found.plan.batch_receipts:,} receipts"
    headings = ["capacity", "selective risk", "reviews per 100", staffing, "coverage", "threshold"]
    return Grid(headings, rows)


def _splits(found: Findings) -> Grid:
    splits = found.audit.splits.items()
    rows = [Row(name, [*_policy(each.policy), _sizes(each.policy)]) for name, each in splits]
    return Grid(["split", *POLICY, "receipts"], rows)


def _confidence(found: Findings) -> Grid:
    rows = []
    for name, each in found.scored.scalings:
        scores = [figure(score, ".4f") for score in (each.scores.nll, each.scores.brier)]
        eces = [figure(e, ".2%") for e in (each.scores.ece, each.adaptive_ece, each.classwise_ece)]
        areas = [figure(area, ".4f") for area in (each.aurc, each.augrc)]
        rows.append(Row(name, scores + eces + areas))
    errors = ("ECE", "adaptive ECE", "class-wise ECE")
    return Grid(["calibration", "NLL", "Brier", *errors, "AURC", "AUGRC"], rows)


def _classes(found: Findings) -> Grid | None:
    rows = []
    for each in found.audit.classes:
        risk = figure(each.selective_risk, ".2%")
        wrong = f"{each.wrongly_accepted:,} / {each.accepted:,}"
        limit = "none" if each.max_risk is None else f"{100 * each.max_risk:g}%"
        cells = [risk, wrong, f"{each.cost:g}", limit, threshold_text(each.threshold)]
        missed = each.name in found.plan.missed_classes
        rows.append(Row(shown(each.name), cells, _tags(limit_not_met=missed), "flagged" * missed))
    headings = ["predicted class", *POLICY[:2], "cost", "risk limit", "threshold"]
    return Grid(headings, rows, "classes") if rows else None


def _confusion(found: Findings) -> Grid | None:
    """Accepted answers by true and predicted class, or else only the commonest errors."""
    cells, classes = found.audit.confusions, found.bundle.contract.classes
    longest = [max(map(len, shown(name).split() or [""])) for name in classes]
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
    return Grid(["true class", *map(shown, classes)], rows)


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
    return Row(shown(part.value), [*cells, _sizes(part.policy), *scores], tags, style)


def _slice_tables(found: Findings, most: int) -> Iterator[Grid]:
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
    guarded, rows = bool(found.bundle.policy.screening.guard), []
    for each in found.stress.conditions:
        held = [number(each.guarded, ".1%")] * guarded
        cells = [*_policy(each.policy), f"{each.mean_confidence:.1%}", *held]
        tags = _tags(confident_and_wrong=each.confidently_wrong, over_capacity=each.over_capacity)
        rows.append(Row(each.name, cells, tags, "flagged" * each.confidently_wrong))
    headings = ["images", *POLICY, "mean confidence", *["held by the guard"] * guarded]
    return Grid(headings, rows) if rows else None


def _bin_row(each: Bin) -> Row:
    name = f"{threshold_text(each.low)} to {threshold_text(each.high)}"
    return Row(name, [f"{each.count:,}", f"{each.confidence:.1%}", f"{each.accuracy:.1%}"])


def _bin_tables(found: Findings) -> dict[str, Grid]:
    headings = ["bin", "images", "confidence", "accuracy"]
    return {
        f"{kind} bins, {name} calibration": Grid(headings, [*map(_bin_row, bins)])
        for name, each in found.scored.scalings
        for kind, bins in (("Fixed", each.fixed_bins), ("Adaptive", each.adaptive_bins))
    }


# Each gives None where its table does not apply.
TABLES = (_capacity, _splits, _confidence, _classes, _confusion, _sources, _degraded)


def _pictures(receipts: Path, names: Iterable[str]) -> dict[str, str]:
    store, encoded = ImageStore(receipts), {}
    for name in names:
        image, buffer = decode(store.read(name)), io.BytesIO()
        image.thumbnail(LARGEST_PICTURE)
        image.save(buffer, "JPEG", quality=80, comment=b"", icc_profile=None)
        encoded[name] = base64.b64encode(buffer.getvalue()).decode()
    return encoded


def _cells(values: Mapping[str, Any], suffix: str = "") -> Record:
    """Each estimate becomes three cells: its value, `_low` and `_high`."""
    row: Record = {}
    for name, value in values.items():
        if isinstance(value, Estimate) or (value is None and name in ("selective_risk", "nll")):
            for end, part in (("", "value"), ("_low", "low"), ("_high", "high")):
                row[name + suffix + end] = getattr(value, part, None)
        else:
            row[name + suffix] = value
    return row


def _scalars(audit: ConfidenceAudit) -> Record:
    others = {name: v for name, v in vars(audit).items() if isinstance(v, float | Estimate)}
    return vars(audit.scores) | others


def _csv_tables(found: Findings) -> dict[str, list[Record]]:
    return {
        "headline": [
            {"split": name}
            | _cells(vars(split.policy) | _scalars(split.after))
            | _cells(_scalars(split.before), "_before")
            | (_cells({"cost_per_100": split.cost_per_100}) if split.cost_per_100 else {})
            for name, split in found.audit.splits.items()
        ],
        "slices": [
            {"column": part.column, "value": part.value}
            | _cells(vars(part.policy) | vars(part.after))
            | _cells(vars(part.before), "_before")
            | {"units_accepted": part.risk_by_unit.total, "units_wrong": part.risk_by_unit.hits}
            | {name: getattr(part, name) for name in ("thin", "over_budget", "worse_than_rest")}
            | {"over_capacity": over_capacity(part, found)}
            for part in found.audit.slices
        ],
        "capacity": [_cells(vars(level)) for level in found.plan.capacity],
        "reliability": [
            {"scaling": scaling, "bins": kind} | asdict(each)
            for scaling, audit in found.scored.scalings
            for kind, bins in (("fixed", audit.fixed_bins), ("adaptive", audit.adaptive_bins))
            for each in bins
        ],
        "sources": [
            {"source": name} | vars(each) | {"correction": each.correction and each.correction.form}
            for name, each in found.bundle.calibrator.sources.items()
        ],
        "classes": [_cells(vars(each)) for each in found.audit.classes],
        "confusion": [asdict(cell) for cell in found.audit.confusions],
        "options": [
            {"key": each.key, "value": json.dumps(each.value), "budget_met": each.budget_met}
            | {f"wrong_{name}": value for name, value in vars(each.wrong).items()}
            | {f"reviews_{name}": value for name, value in vars(each.reviews).items()}
            | {"on": each.on}
            for each in (found.plan.trials.options if found.plan.trials else ())
        ],
        "confident_mistakes": [asdict(mistake) for mistake in found.audit.mistakes.worst],
        "operating_limit": [
            {
                name: value
                for name, value in vars(each).items()
                if name not in ("policy", "other_guard")
            }
            | _cells(vars(each.policy))
            for each in found.stress.conditions
        ],
        "to_relabel": [{"image": image} for image in found.audit.to_relabel],
        "skipped_images": [{"image": k, "cause": v} for k, v in found.provenance.skipped.items()],
    }


def _csv_plots(found: Findings) -> dict[str, list[Record]]:
    """One file a series, as `dvc plots` wants them."""
    series = {"capacity": [_cells(vars(level)) for level in found.plan.capacity]}
    for scaling, audit in found.scored.scalings:
        series[f"reliability_{scaling}"] = [asdict(each) for each in audit.adaptive_bins]
        series[f"risk_coverage_{scaling}"] = [asdict(point) for point in audit.curve]
    return series


def report(results: Results, receipts: Path, config: ReportConfig) -> str:
    """Write the report's files, and return the summary."""
    found = Findings(results.root)
    drawn, mistakes = charts(found), found.audit.mistakes.worst[:MOST_MISTAKES]
    pictured = config.thumbnails and found.provenance.from_images
    said = verdict(found, config.reviews_per_person)
    page = render_page(
        "report.html",
        **{name: getattr(found, name) for name in SHOWN},
        said=said,
        degraded_text=degraded_text(found),
        advice=advice_table(found),
        charts=drawn,
        tables={make.__name__.lstrip("_"): make(found) for make in TABLES},
        slices=_slice_tables(found, MOST_ROWS),
        bins=_bin_tables(found),
        mistakes=mistakes,
        pictures=_pictures(receipts, (each.image for each in mistakes)) if pictured else {},
        most_rows=MOST_ROWS,
        thin_receipts=THIN_RECEIPTS,
    )
    write_text(results / "report.html", page)
    write_text(results / "summary.txt", short := summary(found, said))
    write_json(results / "advice.json", as_data(found, said.suggestions))
    for name, svg in drawn.items():
        write_text(results / f"figures/{name}.svg", svg)
    for folder, files in (("tables", _csv_tables(found)), ("plots", _csv_plots(found))):
        for name, rows in files.items():
            write_text(results / f"{folder}/{name}.csv", Grid.of_records(rows).as_csv())
    return short
