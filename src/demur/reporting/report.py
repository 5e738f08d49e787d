"""The report step: one self-contained page, and its tables and charts as files."""

import base64
import io
from collections.abc import Iterable
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from demur.evaluation.slices import THIN_RECEIPTS, Slice
from demur.files import write_text
from demur.inputs.images import decode
from demur.inputs.receipts import ImageStore
from demur.reporting import text
from demur.reporting.advice import advice_table
from demur.reporting.charts import charts
from demur.reporting.findings import Findings
from demur.reporting.options import confusion_matrix
from demur.reporting.tables import as_csv, plots, tables
from demur.reporting.verdict import COLUMN_NAMES, operating_limit, summary, verdict
from demur.steps.config import ReportConfig
from demur.steps.results import Results

MOST_ROWS = 120
MOST_MISTAKES = 24
THUMBNAIL = (240, 160)


def _thumbnails(receipts: Path, names: Iterable[str]) -> dict[str, str]:
    store, encoded = ImageStore(receipts), {}
    for name in names:
        image, buffer = decode(store.read(name)), io.BytesIO()
        image.thumbnail(THUMBNAIL)
        image.save(buffer, "JPEG", quality=80, comment=b"", icc_profile=None)
        encoded[name] = base64.b64encode(buffer.getvalue()).decode()
    return encoded


def _by_column(slices: list[Slice]) -> dict[str, list[Slice]]:
    """Flagged slices first, then the largest."""
    columns: dict[str, list[Slice]] = {part.column: [] for part in slices}
    for part in sorted(slices, key=lambda part: (not part.flagged, -part.policy.images)):
        columns[part.column].append(part)
    return columns


def report(results: Results, receipts: Path, config: ReportConfig) -> str:
    """Write the report's files, and return the summary."""
    found = Findings.load(results)
    drawn, mistakes = charts(found), found.audit.mistakes.worst[:MOST_MISTAKES]
    pictured = config.thumbnails and found.provenance.from_images
    environment = Environment(
        loader=PackageLoader("demur.reporting", "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    page = environment.get_template("report.html").render(
        **vars(found),
        text=text,
        column_names=COLUMN_NAMES,
        scored=found.scored,
        said=verdict(found),
        operating_limit=operating_limit(found),
        advice=advice_table(found),
        matrix=confusion_matrix(found),
        held_sources=found.bundle.policy.screening.sources.held_among([*found.bundle.sources]),
        charts=drawn,
        slices=_by_column(found.audit.slices),
        mistakes=mistakes,
        thumbnails=_thumbnails(receipts, (each.image for each in mistakes)) if pictured else {},
        most_rows=MOST_ROWS,
        thin_receipts=THIN_RECEIPTS,
    )
    write_text(results / "report.html", page)
    write_text(results / "summary.txt", short := summary(found))
    for name, svg in drawn.items():
        write_text(results / f"figures/{name}.svg", svg)
    for folder, files in (("tables", tables(found)), ("plots", plots(found))):
        for name, rows in files.items():
            write_text(results / f"{folder}/{name}.csv", as_csv(rows))
    return short
