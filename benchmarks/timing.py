"""Timing that is fair on a noisy machine."""

import os
import re
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from sklearn.calibration import _TemperatureScaling

from tests.simulation import overconfident

DONE = (0, 1)  # a verdict of "Do not use" takes as long as any other


def finish(command, **options):
    assert subprocess.run(command, stdout=subprocess.DEVNULL, **options).returncode in DONE


def race(*contestants, rounds=5, clock=time.perf_counter):
    """Each one's best time in seconds, taking turns so that all meet the same noise."""
    best = [float("inf")] * len(contestants)
    for _ in range(rounds):
        for index, run in enumerate(contestants):
            start = clock()
            run()
            best[index] = min(best[index], clock() - start)
    return best


def audit_cpu_seconds(files):
    """The best of three `demur audit`s of each file."""
    audit = [sys.executable, "-m", "demur", "audit"]
    commands = ([*audit, path, "--out", path.with_suffix("")] for path in files)
    runs = (partial(finish, command) for command in commands)
    return race(*runs, rounds=3, clock=lambda: sum(os.times()[2:4]))


def sklearn_fit(logits, labels):
    """The fit behind CalibratedClassifierCV(method="temperature"), without its wrapping."""
    return _TemperatureScaling().fit(logits, labels)


def watched(folder, *arguments):
    """Seconds, peak resident MiB and peak private MiB of a Python process."""
    start, peaks = time.perf_counter(), {"VmHWM": 0, "RssAnon": 0}
    process = subprocess.Popen([sys.executable, *arguments], cwd=folder, stdout=subprocess.DEVNULL)
    while process.poll() is None:
        status = Path(f"/proc/{process.pid}/status").read_text()
        for name, size in re.findall(r"(VmHWM|RssAnon):\s+(\d+)", status):
            peaks[name] = max(peaks[name], int(size) / 1024)
        time.sleep(0.005)
    assert process.returncode in DONE
    return time.perf_counter() - start, *peaks.values()


def receipt_columns(rows):
    """Two rows a receipt, from four sources."""
    receipt = np.arange(rows) // 2
    return {
        "receipt_id": pa.array(receipt + 10**8).cast(pa.string()),
        "source": pa.array(["scanner", "phone", "old phone", "kiosk"]).take(receipt % 4),
    }


def logits_study(path, rows):
    logits, labels = overconfident(np.random.default_rng(0), rows, 10)
    scores = {f"logit_{index}": logits[:, index] for index in range(10)}
    pq.write_table(pa.table(receipt_columns(rows) | {"label": labels} | scores), path)
    return logits, labels
