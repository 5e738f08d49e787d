"""A month of the review desk on real predictions, with each figure of the account beside the truth.

The reviewers are simulated. DEMUR_REAL_DATA names the folder that holds the real data.
"""

import os
import tempfile
from contextlib import chdir
from pathlib import Path

import numpy as np
import pandas as pd

from tests.live.month import TEAM, Month

DAYS, real = 21, Path(os.environ["DEMUR_REAL_DATA"]).resolve()


def cifar():
    with np.load(real / "cifar10_resnet20.npz") as saved:
        table = pd.DataFrame(saved["logits"]).add_prefix("logit_c")
        names = [f"n{row}" for row in range(len(table))]
        return table.assign(image=names, receipt_id=names, label=[f"c{k}" for k in saved["labels"]])


def show(month):
    print(f"{'':28}{'account':>22}{'truth':>8}")
    for figure, told, truth in month.beside_the_truth():
        span = "{value:.0f} ({low:.0f} to {high:.0f})"
        said = span.format(**told) if isinstance(told, dict) else str(told)
        print(f"{figure:28}{said:>22}{truth:>8}")


lines = pd.read_csv(real / "receipt_lines.csv")
SETS = {
    "cifar10_resnet20": (cifar(), "c9", 2500, DAYS, "receipt", "policy.reviews_per_100=20"),
    "receipt_lines": (lines, "date", 130, DAYS, "image", "policy.reviews_per_100=220"),
}
for name, setting in SETS.items():
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        month = Month(*setting)
        said, found = month.last_of_v1
        print(f"== {name}, on the first version's last day\n{said.partition('The account')[0]}")
        print(f"== At the month's end, with reviewers who are wrong at {TEAM}\n{month.said}")
        show(month)
        month.catch_up()
        print("\n== Once the late answers and the last rechecks are in")
        show(month)
