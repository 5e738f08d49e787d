"""The report with its tables and charts, and the package versions behind it."""

from pathlib import Path

from demur.files import write_json
from demur.pipeline.stage import Results, environment, run_stage
from demur.reporting.report import report
from demur.steps.config import InputsConfig, ReportConfig


def main(results: Results) -> str:
    write_json(results / "environment.json", environment())
    receipts = Path(results.section(InputsConfig).receipts)
    return report(results, receipts, results.section(ReportConfig))


if __name__ == "__main__":
    run_stage("report", main)
