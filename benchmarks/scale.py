"""The whole `demur audit` on large files, and the stages' memory on many classes. Linux only."""

import os
import re
import subprocess
import sys
import time
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.timing import race, sklearn_fit
from demur.pipeline.init import init
from tests.simulation import overconfident


def watched(folder, *arguments):
    """Seconds, peak resident MiB and peak private MiB of a Python process."""
    start, peaks = time.perf_counter(), {"VmHWM": 0, "RssAnon": 0}
    process = subprocess.Popen([sys.executable, *arguments], cwd=folder, stdout=subprocess.DEVNULL)
    while process.poll() is None:
        status = Path(f"/proc/{process.pid}/status").read_text()
        for name, size in re.findall(r"(VmHWM|RssAnon):\s+(\d+)", status):
            peaks[name] = max(peaks[name], int(size) / 1024)
        time.sleep(0.005)
    assert process.returncode == 0
    return time.perf_counter() - start, *peaks.values()


def audit(folder, rows):
    logits, labels = overconfident(np.random.default_rng(0), rows, 10)
    receipt = np.arange(rows) // 2
    columns = {
        "receipt_id": pa.array(receipt + 10**8).cast(pa.string()),
        "source": pa.array(["scanner", "phone", "old phone", "kiosk"]).take(receipt % 4),
        "label": labels,
    }
    scores = {f"logit_{index}": logits[:, index] for index in range(10)}
    pq.write_table(pa.table(columns | scores), folder / "predictions.parquet")
    command = ("-m", "demur", "audit", "predictions.parquet", "--out", "audit")
    seconds, memory, _ = min(watched(folder, *command) for _ in range(3 if rows < 10**7 else 1))
    print(f"audit of {rows:,} x 10: {seconds:.1f} s, peak {memory:.0f} MiB")
    if rows == 1_000_000:
        (fit,) = race(partial(sklearn_fit, logits, labels), rounds=3)
        print(f"  {seconds / fit:.1f} times scikit-learn's fit alone ({fit:.2f} s)")
    return seconds


def many_classes(folder):
    random = np.random.default_rng(0)
    parts = [overconfident(random, 20_000, 1000, spread=5) for _ in range(10)]
    logits, labels = map(np.concatenate, zip(*parts, strict=True))
    ids = np.arange(len(labels)) // 2
    np.savez(folder / "wide.npz", logits=logits, labels=labels, receipt_id=ids, source=ids % 4)
    init(folder, folder / "wide.npz", folder / "wide.npz")
    for name in ("configure", "dump"):
        watched(folder, f"stages/{name}.py")
    print(f"200,000 x 1,000, whose logits take {logits.nbytes / 2**20:.0f} MiB:")
    for name in ("split", "calibrate", "threshold", "score", "degrade", "stress", "report"):
        seconds, _, private = watched(folder, f"stages/{name}.py")
        print(f"  {name}: {seconds:.1f} s, {private:.0f} MiB private")


os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
with TemporaryDirectory() as scratch:
    times = [audit(Path(scratch), rows) for rows in (100_000, 1_000_000, 10_000_000)]
    print(
        f"ten times the rows: {times[1] / times[0]:.1f} and {times[2] / times[1]:.1f} times as long"
    )
    many_classes(Path(scratch))
