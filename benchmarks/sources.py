"""The CPU time of `demur audit` with 5,000 sources, against the same rows with 3."""

from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from benchmarks.timing import audit_cpu_seconds
from tests.simulation import overconfident

with TemporaryDirectory() as scratch:
    for rows in (20_000, 100_000, 1_000_000):
        logits, labels = overconfident(np.random.default_rng(0), rows, 4)
        receipt = np.arange(rows) // 2
        table = pd.DataFrame(logits).add_prefix("logit_").assign(receipt_id=receipt, label=labels)
        files = {sources: Path(scratch, f"{sources}.parquet") for sources in (3, 5000)}
        for sources, path in files.items():
            table.assign(source=[f"shop {n}" for n in receipt % sources]).to_parquet(path)
        few, many = audit_cpu_seconds(files.values())
        print(f"{rows:,} rows: {few:.1f} and {many:.1f} CPU seconds, {many / few:.1f} times")
