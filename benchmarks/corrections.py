"""The calibrators `vector` and `matrix` beside probmetrics' `svs` and `sms`, on synthetic data."""

from functools import partial

import numpy as np
from probmetrics.calibrators import get_calibrator
from scipy.special import softmax

import demur
from benchmarks.timing import race
from tests.simulation import distorted


def theirs(name, probabilities, labels):
    calibrator = get_calibrator(name)
    calibrator.fit(probabilities, labels)
    return calibrator


print("| logits | demur | probmetrics | times as fast | test NLL, ours over theirs |")
print(f"{'| --- ' * 5}|")
for rows, classes in ((200_000, 10), (20_000, 100)):
    logits, labels = distorted(np.random.default_rng(0), rows + 50_000, classes)
    probabilities = softmax(logits, axis=1)
    for method, name in (("vector", "svs"), ("matrix", "sms")):
        fits = (
            partial(demur.calibrate, logits[:rows], labels[:rows], method=method),
            partial(theirs, name, probabilities[:rows], labels[:rows]),
        )
        ours, peer = race(*fits, rounds=3)
        our_nll = demur.nll(fits[0]().apply(logits[rows:]), labels[rows:], 1)
        given = fits[1]().predict_proba(probabilities[rows:])
        their_nll = -np.log(given[np.arange(len(given)), labels[rows:]]).mean()
        print(
            f"| {rows:,} x {classes} | `{method}` {ours:.2f} s | `{name}` {peer:.2f} s "
            f"| {peer / ours:.1f} | {our_nll / their_nll:.4f} |"
        )
