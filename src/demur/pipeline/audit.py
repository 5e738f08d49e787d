"""`demur audit`: the pipeline's steps on saved predictions, in one process."""

import shutil
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from demur.errors import InputError
from demur.files import read_json, visible_files
from demur.inputs.dataset import Dataset
from demur.pipeline.template import template_root
from demur.reporting.report import report
from demur.serving.bundle import Bundle
from demur.steps.calibrate import Calibrated, calibrate
from demur.steps.config import Config
from demur.steps.configure import from_overrides
from demur.steps.degrade import degrade
from demur.steps.dump import dump
from demur.steps.results import Results
from demur.steps.score import score
from demur.steps.split import split
from demur.steps.stress import stress
from demur.steps.threshold import threshold

INTERMEDIATE = ("dump/", "splits/calibration", "splits/validation", "splits/test", "degraded/")


def _run(config: Config, results: Results) -> str:
    results.write_config(config)
    dump(
        config.inputs,
        config.engine,
        results / "dump",
        results / "provenance.json",
        results / "work",
    )
    split(Dataset.load(results / "dump"), config.split, results / "splits")
    sides = results.sides(config.score)
    calibrate(sides["calibration"], config.calibrator, results / "calibration.json")
    fitted, bundle_path = (
        read_json(results / "calibration.json", Calibrated),
        results / "bundle.json",
    )
    threshold(
        fitted,
        sides["validation"],
        config.policy,
        bundle_path,
        results / "plan.json",
        sides["calibration"],
    )
    bundle, scored = Bundle.load(bundle_path), sides[config.score.split]
    score(bundle, sides, config.audit, results)
    degrade(
        scored, config.inputs, config.engine, config.stress, results / "degraded", results / "work"
    )
    stress(bundle, scored, results / "degraded", results / "stress.json")
    return report(results, Path(config.inputs.receipts), config.report)


def audit(predictions: Path, out: Path, overrides: Sequence[str]) -> tuple[str, bool]:
    """The summary, and whether the budget is met. `out` changes only if every step succeeds."""
    config = from_overrides(template_root() / "conf", overrides, predictions)
    if not predictions.is_file():
        raise InputError(f"{predictions} is not a file. Give a table or an .npz of predictions.")
    if out.is_file():
        raise InputError(f"--out {out} is a file. Give a folder for the results.")
    out.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=out, prefix=".audit-", ignore_cleanup_errors=True) as scratch:
        results = Results(Path(scratch))
        summary = _run(config, results)
        names = [name for name in visible_files(results.root) if not name.startswith(INTERMEDIATE)]
        if any((out / name).resolve() == predictions.resolve() for name in names):
            raise InputError(f"The results would overwrite {predictions}. Choose another --out.")
        for name in names:
            (out / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.move(results / name, out / name)
    return summary, Bundle.load(out / "bundle.json").budget_met
