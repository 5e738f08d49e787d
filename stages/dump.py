"""Raw logits from the frozen model, or from saved predictions."""

from demur.models.engines import EngineConfig
from demur.project.stage import WORK, stage
from demur.steps.config import InputsConfig
from demur.steps.dump import dump

with stage("dump") as results:
    inputs, engine = results.section(InputsConfig), results.section(EngineConfig)
    dump(inputs, engine, results / "dump", results / "provenance.json", WORK / "dump")
