"""Raw logits from the frozen model, or from saved predictions."""

from demur.pipeline.stage import CACHE, Results, run_stage
from demur.steps.config import EngineConfig, InputsConfig
from demur.steps.dump import dump


def main(results: Results) -> None:
    inputs, engine = results.section(InputsConfig), results.section(EngineConfig)
    dump(inputs, engine, results / "dump", results / "provenance.json", CACHE)


if __name__ == "__main__":
    run_stage("dump", main)
