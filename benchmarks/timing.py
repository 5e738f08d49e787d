"""Timing that is fair on a noisy machine."""

import time

from sklearn.calibration import _TemperatureScaling


def race(*contestants, rounds=5):
    """Each one's best time in seconds, taking turns so that all meet the same noise."""
    best = [float("inf")] * len(contestants)
    for _ in range(rounds):
        for index, run in enumerate(contestants):
            start = time.perf_counter()
            run()
            best[index] = min(best[index], time.perf_counter() - start)
    return best


def sklearn_fit(logits, labels):
    """The fit behind CalibratedClassifierCV(method="temperature"), without its wrapping."""
    return _TemperatureScaling().fit(logits, labels)
