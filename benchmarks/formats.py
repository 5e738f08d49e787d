"""The CPU time of `demur audit` on 1,000,000 rows, from CSV against Parquet."""

import resource
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from tests.simulation import overconfident

ROWS, ROUNDS = 1_000_000, 3


def cpu_seconds(path):
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    command = [sys.executable, "-m", "demur", "audit", path, "--out", path.with_name("audit")]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


logits, labels = overconfident(np.random.default_rng(0), ROWS, 10)
receipt = np.arange(ROWS) // 2
table = pd.DataFrame(
    {
        "receipt_id": [f"r{number:08}" for number in receipt],
        "source": np.array(["scanner", "phone", "old phone", "kiosk"])[receipt % 4],
        "label": labels,
        **{f"logit_{index}": logits[:, index] for index in range(10)},
    }
)
with TemporaryDirectory() as scratch:
    files = [Path(scratch, name) for name in ("rows.parquet", "plain.csv", "quoted.csv")]
    table.to_parquet(files[0])
    table.to_csv(files[1], index=False)
    files[2].write_bytes(files[1].read_bytes().replace(b",old phone,", b',"old phone",'))
    best = np.min([[cpu_seconds(path) for path in files] for _ in range(ROUNDS)], axis=0)
    for path, seconds in zip(files, best, strict=True):
        print(f"{path.name}: {seconds:.2f} CPU seconds, {seconds / best[0]:.2f} times Parquet")
