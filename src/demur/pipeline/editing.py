"""Change a project's receipts so that DVC keeps the change."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from demur.errors import InputError, require_extra
from demur.lockfile import hashes
from demur.pipeline.committed import parse_lock
from demur.pipeline.stage import CACHE, CONF, PARAMS
from demur.pipeline.tools import run
from demur.steps.config import Config
from demur.steps.configure import from_params


def _stage_making(receipts: Path) -> str | None:
    """The stage of a pipeline at or above the receipts that has them as its output."""
    for folder in Path(os.path.relpath(receipts)).parents:
        lock = folder / "dvc.lock"
        for name, stage in parse_lock(lock.read_text("utf-8")).items() if lock.is_file() else ():
            if os.path.relpath(receipts, folder) in hashes(stage, "outs"):
                return f"{folder / 'dvc.yaml'}:{name}"
    return None


@contextmanager
def editing_receipts() -> Iterator[Config]:
    """One process at a time. A stage would undo a change to its output, unless DVC is told."""
    require_extra("workflow", "dvc", "filelock")
    from filelock import FileLock

    if not PARAMS.is_file():
        raise InputError(f"{Path.cwd()} is not a demur project. Run this where `dvc repro` runs.")
    config = from_params(CONF, PARAMS)
    with FileLock(CACHE.with_name("receipts.lock")):
        maker = _stage_making(Path(config.inputs.receipts))
        if maker and run(Path(), "dvc", "status", "--quiet", maker).returncode:
            raise InputError(
                f"The stage {maker} makes the receipts and is due to run again, which would drop "
                "what is collected now. Run `dvc repro` first."
            )
        yield config
        if maker and (done := run(Path(), "dvc", "commit", "--force", maker)).returncode:
            raise InputError(f"Run `dvc commit {maker}`, or the change is lost. {done.stderr}")
