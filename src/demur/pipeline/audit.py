"""`demur audit`: the pipeline's stages on saved predictions, in one process."""

import runpy
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import pyarrow as pa
from filelock import FileLock

from demur.errors import InputError
from demur.evaluation.findings import Findings
from demur.evaluation.gate import fitness
from demur.files import visible_files
from demur.pipeline.graph import COMPUTING, script
from demur.pipeline.template import template_root
from demur.steps.configure import from_overrides
from demur.steps.preflight import check_options
from demur.steps.results import Results

# Outputs that only carry logits from one stage to the next.
LOGITS = ("dump/", "splits/calibration/", "splits/validation/", "splits/test/", "degraded/")


@contextmanager
def _scratch(out: Path) -> Iterator[Path]:
    """A folder to work in. Those of killed audits, whose locks died with them, are cleared."""
    for left in filter(Path.is_dir, out.glob(".audit-*")):
        with suppress(OSError):  # a timeout, too: that audit is still running
            with FileLock(left / ".lock", timeout=0):
                pass
            shutil.rmtree(left)
    with (
        TemporaryDirectory(dir=out, prefix=".audit-", ignore_cleanup_errors=True) as scratch,
        FileLock(Path(scratch, ".lock")),
    ):
        yield Path(scratch)


def audit(predictions: Path, out: Path, overrides: Sequence[str]) -> tuple[str, bool]:
    """The summary, and whether the policy is fit. `out` changes only if every step succeeds."""
    config = from_overrides(template_root() / "conf", overrides, predictions)
    if not predictions.is_file():
        raise InputError(f"{predictions} is not a file. Give a table or an .npz of predictions.")
    if out.is_file():
        raise InputError(f"--out {out} is a file. Give a folder for the results.")
    check_options(config)
    out.mkdir(parents=True, exist_ok=True)
    with _scratch(out) as scratch:
        results = Results(scratch)
        results.write_config(config)
        for stage in COMPUTING:
            runpy.run_path(str(template_root() / script(stage)))["main"](results)
            pa.default_memory_pool().release_unused()  # as the end of a stage's own process would
        names = [name for name in visible_files(results.root) if not name.startswith(LOGITS)]
        if any((out / name).resolve() == predictions.resolve() for name in names):
            raise InputError(f"The results would overwrite {predictions}. Choose another --out.")
        for name in names:
            (out / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.move(results / name, out / name)
    return (out / "summary.txt").read_text("utf-8"), fitness(Findings(out)).fit
