"""Decide which of a frozen classifier's answers to trust and which to send to a person.

The names below are the public interface. The subpackages are internal.
"""

from demur.calibration.beta import ConfidenceMap, calibrate_confidence
from demur.calibration.temperature import Calibration, calibrate, fit_temperature
from demur.errors import DemurWarning, InputError
from demur.inputs.quality import measure_quality
from demur.policy.fusing import Fused, Fusion, fit_fusion
from demur.policy.guard import Guard, fit_guard
from demur.policy.threshold import ThresholdChoice, choose_threshold
from demur.serving.bundle import Bundle
from demur.serving.decisions import Decision, Decisions, ReceiptDecision
from demur.statistics.reliability import ece
from demur.statistics.risk_coverage import aurc
from demur.statistics.softmax import confidences, nll
from demur.version import __version__

__all__ = [
    "Bundle",
    "Calibration",
    "ConfidenceMap",
    "Decision",
    "Decisions",
    "DemurWarning",
    "Fused",
    "Fusion",
    "Guard",
    "InputError",
    "ReceiptDecision",
    "ThresholdChoice",
    "__version__",
    "aurc",
    "calibrate",
    "calibrate_confidence",
    "choose_threshold",
    "confidences",
    "ece",
    "fit_fusion",
    "fit_guard",
    "fit_temperature",
    "measure_quality",
    "nll",
]
