"""The bundle's results on the degraded copies."""

from demur.pipeline.stage import Results, run_stage
from demur.serving.bundle import Bundle
from demur.steps.config import ScoreConfig
from demur.steps.stress import stress


def main(results: Results) -> None:
    bundle = Bundle.load(results / "bundle.json")
    scored = results.side(results.section(ScoreConfig).split)
    stress(bundle, scored, results / "degraded", results / "stress.json")


if __name__ == "__main__":
    run_stage("stress", main)
