"""The calibrator, from the calibration split alone."""

from demur.pipeline.stage import Results, run_stage
from demur.steps.calibrate import calibrate
from demur.steps.config import CalibratorConfig


def main(results: Results) -> None:
    config = results.section(CalibratorConfig)
    calibrate(results.side("calibration"), config, results / "calibration.json")


if __name__ == "__main__":
    run_stage("calibrate", main)
