"""Batch decisions on 1,000,000 x 10 beside a bare SciPy softmax and max, and one record alone."""

from dataclasses import replace

import numpy as np
from scipy.special import softmax

from benchmarks.timing import race
from tests.samples import bundle_of
from tests.simulation import overconfident

logits, _ = overconfident(np.random.default_rng(0), 1_000_000, 10)
classes = [f"class{index}" for index in range(10)]
by_receipt = bundle_of(classes=classes, temperature=2.0, threshold=0.4)
by_image = replace(by_receipt, unit="image", required_fields=["logits"])
numbers = np.arange(len(logits)) // 3
texts = [f"receipt-{number}" for number in numbers]

for name, decide in (
    ("unit image", lambda: by_image.decide_batch(logits)),
    ("unit receipt, integer ids", lambda: by_receipt.decide_batch(logits, receipt_ids=numbers)),
    ("unit receipt, text ids", lambda: by_receipt.decide_batch(logits, receipt_ids=texts)),
):
    ours, bare = race(decide, lambda: softmax(logits / np.float32(2), axis=1).max(axis=1))
    print(f"{name}: demur {ours * 1e3:.0f} ms, SciPy {bare * 1e3:.0f} ms, {ours / bare:.2f} times")

record = {"receipt_id": "r1", "logits": logits[0].tolist()}
(seconds,) = race(lambda: [by_receipt.decide(record) for _ in range(2000)])
print(f"one record: {seconds / 2000 * 1e6:.0f} microseconds")
