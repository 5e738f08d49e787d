"""What unlabelled receipts buy a study of 300 labelled ones, on the sets in DEMUR_REAL_DATA."""

import os
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

import demur
from demur.pipeline.audit import audit
from tests.samples import read_study

LABELLED, HELD_OUT, DRAWS = 300, 2000, 20
SETS = {"CIFAR-10": "cifar10_resnet20.npz", "20 Newsgroups": "news20.npz"}


def on_held_out(folder, logits, labels, unlabelled):
    """Reviews and wrong accepts per 100 receipts that the study did not hold."""
    rows = slice(HELD_OUT, HELD_OUT + LABELLED + unlabelled)
    known = np.where(np.arange(LABELLED + unlabelled) < LABELLED, labels[rows], -1)
    np.savez(folder / "study.npz", logits=logits[rows], labels=known)
    audit(folder / "study.npz", folder / "audit", ["inputs.unlabelled=true"])
    decided = demur.Bundle.load(folder / "audit/bundle.json").decide_batch(logits[:HELD_OUT])
    wrong = decided.accepted & (decided.predicted_index != labels[:HELD_OUT])
    return 100 * np.mean(~decided.accepted), 100 * np.mean(wrong)


print("| data | unlabelled receipts | reviews per 100 | wrong accepts per 100 |")
print(f"{'| --- ' * 4}|")
for name, file in SETS.items():
    data = read_study(Path(os.environ["DEMUR_REAL_DATA"], file), floor=1e-6)
    orders = [np.random.default_rng(draw).permutation(len(data)) for draw in range(DRAWS)]
    for more in (0, min(6000, len(data) - HELD_OUT - LABELLED)):
        with TemporaryDirectory() as scratch:
            found = [
                on_held_out(Path(scratch), data.scores[o], data.labels[o], more) for o in orders
            ]
        reviews, wrong = np.mean(found, axis=0)
        print(f"| {name} | {more:,} | {reviews:.1f} | {wrong:.2f} |", flush=True)
