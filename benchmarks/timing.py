"""Timing that is fair on a noisy machine."""

import os
import subprocess
import sys
import time
from functools import partial

from sklearn.calibration import _TemperatureScaling

DONE = (0, 1)  # a verdict of "Do not use" takes as long as any other


def finish(command, **options):
    assert subprocess.run(command, stdout=subprocess.DEVNULL, **options).returncode in DONE


def race(*contestants, rounds=5, clock=time.perf_counter):
    """Each one's best time in seconds, taking turns so that all meet the same noise."""
    best = [float("inf")] * len(contestants)
    for _ in range(rounds):
        for index, run in enumerate(contestants):
            start = clock()
            run()
            best[index] = min(best[index], clock() - start)
    return best


def audit_cpu_seconds(files):
    """The best of three `demur audit`s of each file."""
    audit = [sys.executable, "-m", "demur", "audit"]
    commands = ([*audit, path, "--out", path.with_suffix("")] for path in files)
    runs = (partial(finish, command) for command in commands)
    return race(*runs, rounds=3, clock=lambda: sum(os.times()[2:4]))


def sklearn_fit(logits, labels):
    """The fit behind CalibratedClassifierCV(method="temperature"), without its wrapping."""
    return _TemperatureScaling().fit(logits, labels)
