"""The frozen model's logits on blurred, darkened and compressed copies of the scored images."""

from demur.pipeline.stage import CACHE, Results, run_stage
from demur.steps.config import EngineConfig, InputsConfig, ScoreConfig, StressConfig
from demur.steps.degrade import degrade


def main(results: Results) -> None:
    degrade(
        results.side(results.section(ScoreConfig).split),
        results.section(InputsConfig),
        results.section(EngineConfig),
        results.section(StressConfig),
        results / "degraded",
        CACHE,
    )


if __name__ == "__main__":
    run_stage("degrade", main)
