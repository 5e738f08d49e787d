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

from benchmarks.timing import DONE, finish, race, sklearn_fit
from demur.inputs.dataset import Dataset
from demur.pipeline.init import init
from demur.pipeline.template import template_root
from demur.steps.calibrate import fit_calibrator
from demur.steps.configure import from_overrides
from demur.steps.dump import dump_predictions
from demur.steps.results import Results
from demur.steps.split import split
from demur.steps.threshold import threshold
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
    assert process.returncode in DONE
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
    seconds, memory, _ = watched(folder, *command)
    print(f"audit of {rows:,} x 10: {seconds:.1f} s, peak {memory:.0f} MiB")
    if rows == 1_000_000:
        # Without the watcher, which takes a share of the cores.
        run = partial(finish, [sys.executable, *command], cwd=folder)
        ours, fit = race(run, partial(sklearn_fit, logits, labels), rounds=9)
        print(f"  at best {ours:.1f} s, {ours / fit:.2f} times scikit-learn's fit ({fit:.2f} s)")
        advice(folder, seconds)
    return seconds


def advice(folder, audit_seconds):
    """What the adviser costs: the threshold step with and without it."""
    config = from_overrides(template_root() / "conf", [], folder / "predictions.parquet")
    results = Results(folder / "steps")
    dump_predictions(config.inputs, results / "dump")
    split(Dataset.load(results / "dump"), config.split, results / "splits")
    calibration, validation = results.side("calibration"), results.side("validation")
    fitted = fit_calibrator(calibration, config.calibrator)
    step = partial(threshold, fitted, validation, config.policy, folder / "b", folder / "p")
    with_table, without = race(partial(step, calibration), step, rounds=3)
    print(f"  the adviser takes {(with_table - without) / audit_seconds:.0%} of it")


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
    for name in ("split", "calibrate", "threshold", "degrade", "score", "report"):
        seconds, _, private = watched(folder, f"stages/{name}.py")
        print(f"  {name}: {seconds:.1f} s, {private:.0f} MiB private")


os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
with TemporaryDirectory() as scratch:
    times = [audit(Path(scratch), rows) for rows in (100_000, 1_000_000, 10_000_000)]
    print(
        f"ten times the rows: {times[1] / times[0]:.1f} and {times[2] / times[1]:.1f} times as long"
    )
    many_classes(Path(scratch))
