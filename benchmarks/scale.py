"""The whole `demur audit` on large files, and the stages' memory on many classes. Linux only."""

import os
import sys
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.timing import finish, logits_study, race, sklearn_fit, watched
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


def audit(folder, rows):
    logits, labels = logits_study(folder / "predictions.parquet", rows)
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
