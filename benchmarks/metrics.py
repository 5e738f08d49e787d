"""`ece` and `aurc` beside torchmetrics and MAPIE, from the same 1,000,000 rows."""

import numpy as np
import torch
from mapie.metrics.uncertainty import auarc
from torchmetrics.functional.classification import binary_calibration_error

import demur
from benchmarks.timing import race

random = np.random.default_rng(0)
confidence = random.beta(8, 1, 1_000_000)
correct = random.random(len(confidence)) < confidence
tensors = torch.from_numpy(confidence), torch.from_numpy(correct).long()

for name, peer, ours, theirs in (
    ("ece", "torchmetrics", demur.ece, lambda: binary_calibration_error(*tensors, n_bins=15)),
    ("aurc", "MAPIE", demur.aurc, lambda: auarc(correct, confidence)),
):
    a, b = race(lambda ours=ours: ours(confidence, correct), theirs, rounds=9)
    print(f"{name}: demur {a * 1e3:.1f} ms, {peer} {b * 1e3:.1f} ms, {b / a:.1f} times as fast")
