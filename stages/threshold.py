"""The threshold, from the validation split, and the bundle."""

from demur.files import read_json
from demur.project.stage import stage
from demur.steps.calibrate import Calibrated
from demur.steps.config import PolicyConfig
from demur.steps.threshold import threshold

with stage("threshold") as results:
    threshold(
        read_json(results / "calibration.json", Calibrated),
        results.side("validation"),
        results.section(PolicyConfig),
        results / "bundle.json",
        results / "plan.json",
        results.side("calibration"),
    )
