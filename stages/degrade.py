"""The frozen model's logits on blurred, darkened and compressed copies of the scored images."""

from demur.models.engines import EngineConfig
from demur.project.stage import WORK, stage
from demur.steps.config import InputsConfig, ScoreConfig, StressConfig
from demur.steps.degrade import degrade

with stage("degrade") as results:
    degrade(
        results.side(results.section(ScoreConfig).split),
        results.section(InputsConfig),
        results.section(EngineConfig),
        results.section(StressConfig),
        results / "degraded",
        WORK / "degrade",
    )
