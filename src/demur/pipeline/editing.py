"""Change a project's receipts so that DVC keeps the change."""

from collections.abc import Iterator
from contextlib import ExitStack, chdir, contextmanager
from importlib.util import find_spec
from pathlib import Path

import yaml
from filelock import FileLock

from demur.errors import InputError, require_extra
from demur.files import visible_files
from demur.lockfile import DAMAGE
from demur.pipeline.graph import RETIRED, STAGES
from demur.pipeline.stage import CACHE, CONF, PARAMS
from demur.steps.config import Config
from demur.steps.configure import from_params


def _is_link(path: Path) -> bool:
    return path.is_symlink() or (path.is_file() and path.stat().st_nlink > 1)


def _may_own(root: Path, table: Path) -> bool:
    """Whether the DVC repository could make this file, or link it to its cache."""
    ours = {*RETIRED, *(stage.name for stage in STAGES)}
    # An install without DVC is held up only by stages that have run.
    listing = "dvc.yaml" if find_spec("dvc") else "dvc.lock"
    files = (root / name for name in visible_files(root) if name.split("/")[-1] == listing)
    try:
        others = any(
            {*yaml.safe_load(file.read_bytes()).get("stages", ())} - ours for file in files
        )
    except DAMAGE:  # DVC will say what is wrong with it
        return True
    added = any(Path(f"{each}.dvc").is_file() for each in (table, *table.parents))
    return others or (added and _is_link(table))


@contextmanager
def _kept(root: Path, table: Path) -> Iterator[None]:
    """A stage undoes a change to its output, unless the change is committed to that stage."""
    require_extra("workflow", "dvc")
    from dvc.exceptions import DvcException
    from dvc.repo import Repo

    def commit() -> None:
        for maker in makers:
            with chdir(root):  # DVC's run cache works only from inside its repository
                repo.commit(maker, force=True)

    try:
        with Repo(str(root)) as repo:
            holding = [out for out in repo.index.outs if table.is_relative_to(out.fs_path)]
            makers = [f"{out.stage.path}:{out.stage.name}" for out in holding if out.stage.cmd]
            if makers and repo.status(makers, with_deps=True):
                raise InputError(
                    f"The stage {makers[0]} makes the receipts and is due to run again, which "
                    "would drop what is collected. Run `dvc repro` first. If it runs every time, "
                    "copy the receipts out of its output, and name the copy in params.yaml."
                )
            commit()  # DVC refuses this while a running stage reads the receipts
            if holding and _is_link(table):
                repo.unprotect(str(table))
            try:
                yield
            finally:
                commit()
    except DvcException as error:
        raise InputError(
            f"DVC cannot keep a change to {table} now. Once it can, and any `dvc repro` has ended, "
            f"collect again. DVC said: {error}"
        ) from None


@contextmanager
def editing_receipts() -> Iterator[Config]:
    """One process at a time."""
    if not PARAMS.is_file():
        raise InputError(f"{Path.cwd()} is not a demur project. Run this where `dvc repro` runs.")
    config = from_params(CONF, PARAMS)
    with FileLock(CACHE.with_name("receipts.lock")), ExitStack() as stack:
        receipts = Path(config.inputs.receipts)
        manifests = (each for each in receipts.glob("*") if each.stem.lower() == "manifest")
        for table in [*manifests] or [receipts]:
            for path in {table.parent.resolve() / table.name, table.resolve()}:
                root = next((each for each in path.parents if (each / ".dvc").is_dir()), None)
                if root and _may_own(root, path):
                    stack.enter_context(_kept(root, path))
        yield config
