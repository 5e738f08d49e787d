"""The temperature, from the calibration split alone."""

from demur.project.stage import stage
from demur.steps.calibrate import calibrate
from demur.steps.config import CalibratorConfig

with stage("calibrate") as results:
    config = results.section(CalibratorConfig)
    calibrate(results.side("calibration"), config, results / "calibration.json")
