"""`calibrate` beside scikit-learn's temperature scaling."""

import tracemalloc
from functools import partial

import numpy as np

import demur
from benchmarks.timing import race, sklearn_fit
from tests.simulation import best_temperature, overconfident

for rows, classes in ((1_000_000, 10), (50_000, 1_000)):
    data = overconfident(np.random.default_rng(0), rows, classes)
    ours, theirs = race(partial(demur.calibrate, *data), partial(sklearn_fit, *data), rounds=3)
    tracemalloc.start()
    temperature = demur.calibrate(*data).temperature
    peak = tracemalloc.get_traced_memory()[1] / 2**20
    tracemalloc.stop()
    error = abs(temperature / best_temperature(*data) - 1)
    print(
        f"{rows:,} x {classes:,}: demur {ours:.3f} s, scikit-learn {theirs:.2f} s, "
        f"{theirs / ours:.1f} times as fast; T off by {error:.0e}; {peak:.1f} MiB beyond the input"
    )
