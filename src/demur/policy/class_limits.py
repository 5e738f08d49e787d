"""A limit on the risk among the accepted answers of one class.

The class is tested on its own, and its threshold may then stand only where that test passed.
Risk is not monotone, so a higher threshold is not safe merely because a lower one is.
"""

import math
from dataclasses import dataclass

import numpy as np

from demur.statistics.arrays import Floats
from demur.statistics.units import HELD


@dataclass(frozen=True)
class SafeThresholds:
    """The scores at which a class's risk is shown to be within its limit, lowest first."""

    scores: Floats

    def at(self, shared: float) -> float:
        """The class's threshold: the first safe one from the shared one up, or else the last."""
        if not len(self.scores) or math.isinf(shared):
            return math.inf
        first = int(np.searchsorted(self.scores, shared))
        return float(self.scores[min(first, len(self.scores) - 1)])

    def ranked(self, scores: Floats) -> Floats:
        """New scores that reach a shared threshold exactly when the old ones reach `at` it."""
        steps: Floats = np.r_[HELD, self.scores[:-1], 1.0]
        return np.take(steps, np.searchsorted(self.scores, scores, "right"))
