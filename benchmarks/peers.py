"""MAPIE, asked for a threshold that keeps a review capacity."""

import numpy as np
from mapie.risk_control import BinaryClassificationController, BinaryRisk

REVIEWED = BinaryRisk(
    risk_occurrence=lambda _, accepted: accepted == 0,
    risk_condition=lambda _, accepted: np.ones(len(accepted), bool),
    higher_is_better=False,
)


def mapie_for_a_tenth(confidence, correct):
    """The highest threshold that it shows to review at most a tenth."""
    control = BinaryClassificationController(
        lambda scores: np.c_[1 - scores, scores], REVIEWED, 0.1, 0.95, REVIEWED
    )
    control.calibrate(np.asarray(confidence), np.asarray(correct, int))
    return max(control.valid_predict_params)
