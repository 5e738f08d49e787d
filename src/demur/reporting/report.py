"""The report step: one self-contained page, its charts, and CSV files of its tables and curves."""

import base64
import io
import json
from collections.abc import Iterable, Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

from demur.evaluation.figures import ConfidenceAudit
from demur.evaluation.findings import Findings
from demur.evaluation.slices import THIN_RECEIPTS
from demur.files import write_text
from demur.inputs.image_store import ImageStore
from demur.inputs.images import decode
from demur.reporting.advice import advice_table
from demur.reporting.charts import charts
from demur.reporting.grid import Grid, render_page
from demur.reporting.report_tables import bin_tables, single_tables, slice_tables
from demur.reporting.verdict import summary, verdict
from demur.reporting.warnings import degraded_text, over_capacity
from demur.statistics.intervals import Estimate
from demur.steps.config import ReportConfig
from demur.steps.results import Results

MOST_ROWS = 120
MOST_MISTAKES = 24
SHOWN = ("provenance", "split", "calibrated", "bundle", "plan", "audit", "stress", "scored")
LARGEST_PICTURE = (900, 900)
Record = dict[str, Any]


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
        if isinstance(value, Estimate) or (value is None and name == "selective_risk"):
            for end, part in (("", "value"), ("_low", "low"), ("_high", "high")):
                row[name + suffix + end] = getattr(value, part, None)
        else:
            row[name + suffix] = value
    return row


def _scalars(audit: ConfidenceAudit) -> Record:
    others = {name: v for name, v in vars(audit).items() if isinstance(v, float | Estimate)}
    return vars(audit.scores) | others


def _tables(found: Findings) -> dict[str, list[Record]]:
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
            for each in (found.plan.trials.options if found.plan.trials else ())
        ],
        "confident_mistakes": [asdict(mistake) for mistake in found.audit.mistakes.worst],
        "operating_limit": [
            {name: value for name, value in vars(each).items() if name != "policy"}
            | _cells(vars(each.policy))
            for each in found.stress.conditions
        ],
        "skipped_images": [{"image": k, "cause": v} for k, v in found.provenance.skipped.items()],
    }


def _plots(found: Findings) -> dict[str, list[Record]]:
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
        tables=single_tables(found),
        slices=slice_tables(found, MOST_ROWS),
        bins=bin_tables(found),
        mistakes=mistakes,
        pictures=_pictures(receipts, (each.image for each in mistakes)) if pictured else {},
        most_rows=MOST_ROWS,
        thin_receipts=THIN_RECEIPTS,
    )
    write_text(results / "report.html", page)
    write_text(results / "summary.txt", short := summary(found, said))
    for name, svg in drawn.items():
        write_text(results / f"figures/{name}.svg", svg)
    for folder, files in (("tables", _tables(found)), ("plots", _plots(found))):
        for name, rows in files.items():
            write_text(results / f"{folder}/{name}.csv", Grid.of_records(rows).as_csv())
    return short
