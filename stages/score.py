"""The written bundle's decisions and figures on untouched data."""

from demur.pipeline.stage import Results, run_stage
from demur.serving.bundle import Bundle
from demur.steps.config import AuditConfig, ScoreConfig
from demur.steps.score import score


def main(results: Results) -> None:
    sides = results.sides(results.section(ScoreConfig))
    score(Bundle.load(results / "bundle.json"), sides, results.section(AuditConfig), results)


if __name__ == "__main__":
    run_stage("score", main)
