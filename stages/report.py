"""The report with its tables and charts, and the package versions behind it."""

from pathlib import Path

from demur.files import write_json
from demur.project.stage import environment, stage
from demur.reporting.report import report
from demur.steps.config import InputsConfig, ReportConfig

with stage("report") as results:
    receipts = Path(results.section(InputsConfig).receipts)
    print(report(results, receipts, results.section(ReportConfig)))
    write_json(results / "environment.json", environment())
