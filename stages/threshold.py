"""The policy, with its threshold from the validation split, and the bundle."""

from demur.files import read_json
from demur.pipeline.stage import Results, run_stage
from demur.steps.calibrate import Calibrated
from demur.steps.config import PolicyConfig
from demur.steps.threshold import threshold


def main(results: Results) -> None:
    threshold(
        read_json(results / "calibration.json", Calibrated),
        results.side("validation"),
        results.section(PolicyConfig),
        results / "bundle.json",
        results / "plan.json",
        results.side("calibration"),
    )


if __name__ == "__main__":
    run_stage("threshold", main)
