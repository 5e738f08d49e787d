"""Calibration, validation and test, by receipt."""

from demur.inputs.dataset import Dataset
from demur.pipeline.stage import Results, run_stage
from demur.steps.config import SplitConfig
from demur.steps.split import split


def main(results: Results) -> str:
    made = split(Dataset.load(results / "dump"), results.section(SplitConfig), results / "splits")
    return "\n".join(made.notes)


if __name__ == "__main__":
    run_stage("split", main)
