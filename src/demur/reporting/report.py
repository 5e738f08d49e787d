"""The report step: one self-contained page with its tables, and the same figures as CSV files."""

import base64
import io
from collections.abc import Iterable
from pathlib import Path

from demur.evaluation.findings import Findings
from demur.evaluation.slices import THIN_RECEIPTS
from demur.files import write_json, write_text
from demur.inputs.image_store import ImageStore
from demur.inputs.images import decode
from demur.reporting.advice import advice_table, as_data
from demur.reporting.charts import charts
from demur.reporting.csv_files import csv_plots, csv_tables
from demur.reporting.grid import Grid, render_page
from demur.reporting.near_misses import compared, matching, mistaken
from demur.reporting.own_scale import Thresholds
from demur.reporting.tables import TABLES, bin_tables, capacity_table, is_narrow, slice_tables
from demur.reporting.text import Words
from demur.reporting.verdict import summary, verdict
from demur.reporting.warnings import degraded_text
from demur.steps.config import ReportConfig
from demur.steps.results import Results

MOST_ROWS = 120
MOST_MISTAKES = 24
SHOWN = ("provenance", "split", "calibrated", "bundle", "plan", "audit", "stress", "scored")
LARGEST_PICTURE = (900, 900)


def _pictures(receipts: Path, names: Iterable[str]) -> dict[str, str]:
    store, encoded = ImageStore(receipts), {}
    for name in names:
        image, buffer = decode(store.read(name)), io.BytesIO()
        image.thumbnail(LARGEST_PICTURE)
        image.save(buffer, "JPEG", quality=80, comment=b"", icc_profile=None)
        encoded[name] = base64.b64encode(buffer.getvalue()).decode()
    return encoded


def report(results: Results, receipts: Path, config: ReportConfig) -> str:
    """Write the report's files, and return the summary."""
    found = Findings(results.root)
    drawn, mistakes = charts(found), found.audit.mistakes.surest[:MOST_MISTAKES]
    pictured = config.thumbnails and found.provenance.from_images
    said = verdict(found, config.reviews_per_person)
    page = render_page(
        "report.html",
        **{name: getattr(found, name) for name in SHOWN},
        said=said,
        nouns=Words.of(found.bundle.contract),
        scale=Thresholds.of(found),
        matching=matching(found),
        compared=compared,
        mistaken=mistaken,
        degraded_text=degraded_text(found),
        advice=advice_table(found),
        charts=drawn,
        tables={make.__name__.lstrip("_"): make(found) for make in TABLES},
        capacity=capacity_table(found, config.reviews_per_person),
        narrow_matrix=is_narrow(found),
        slices=slice_tables(found, MOST_ROWS),
        bins=bin_tables(found),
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
    for folder, files in (("tables", csv_tables(found)), ("plots", csv_plots(found))):
        for name, rows in files.items():
            write_text(results / f"{folder}/{name}.csv", Grid.of_records(rows).as_csv())
    return short
