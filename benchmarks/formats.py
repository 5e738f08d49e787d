"""The CPU time of `demur audit` on 1,000,000 rows, from CSV against Parquet."""

from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from benchmarks.timing import audit_cpu_seconds
from tests.simulation import overconfident

ROWS = 1_000_000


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
    best = audit_cpu_seconds(files)
    for path, seconds in zip(files, best, strict=True):
        print(f"{path.name}: {seconds:.2f} CPU seconds, {seconds / best[0]:.2f} times Parquet")
