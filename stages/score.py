"""The written bundle's decisions and figures on untouched data, and on its degraded copies."""

from demur.pipeline.stage import Results, run_stage
from demur.serving.bundle import Bundle
from demur.steps.config import AuditConfig, ScoreConfig
from demur.steps.score import score
from demur.steps.stress import stress


def main(results: Results) -> None:
    bundle, config = Bundle.load(results / "bundle.json"), results.section(ScoreConfig)
    score(bundle, results.sides(config), results.section(AuditConfig), results)
    scored, degraded = results.side(config.split), results / "degraded"
    stress(bundle, scored, degraded, results / "stress.json", results / "plan.json")


if __name__ == "__main__":
    run_stage("score", main)
