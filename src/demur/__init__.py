"""Decide which of a frozen classifier's answers to trust and which to send to a person.

The names below are the public interface. The subpackages are internal.
"""

from typing import TYPE_CHECKING

from demur.startup import on_first_use
from demur.version import __version__

if TYPE_CHECKING:
    from demur.calibration.temperature import Calibration, calibrate, fit_temperature
    from demur.errors import DemurWarning, InputError
    from demur.inputs.quality import measure_quality
    from demur.policy.fusing import Fused, Fusion, fit_fusion
    from demur.policy.guard import Guard, fit_guard
    from demur.policy.threshold import ThresholdChoice, choose_threshold
    from demur.serving.bundle import Bundle
    from demur.serving.decisions import Decision, Decisions, ReceiptDecision
    from demur.statistics.ranking import aurc
    from demur.statistics.reliability import ece
    from demur.statistics.softmax import confidences, nll
else:
    __getattr__, __dir__ = on_first_use(
        globals(),
        {
            "calibration.temperature": ["Calibration", "calibrate", "fit_temperature"],
            "errors": ["DemurWarning", "InputError"],
            "inputs.quality": ["measure_quality"],
            "policy.fusing": ["Fused", "Fusion", "fit_fusion"],
            "policy.guard": ["Guard", "fit_guard"],
            "policy.threshold": ["ThresholdChoice", "choose_threshold"],
            "serving.bundle": ["Bundle"],
            "serving.decisions": ["Decision", "Decisions", "ReceiptDecision"],
            "statistics.ranking": ["aurc"],
            "statistics.reliability": ["ece"],
            "statistics.softmax": ["confidences", "nll"],
        },
    )

__all__ = [
    "Bundle",
    "Calibration",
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
    "choose_threshold",
    "confidences",
    "ece",
    "fit_fusion",
    "fit_guard",
    "fit_temperature",
    "measure_quality",
    "nll",
]
