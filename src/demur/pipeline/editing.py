"""Change a project's receipts so that DVC keeps the change."""

from collections.abc import Iterator
from contextlib import ExitStack, chdir, contextmanager
from importlib.util import find_spec
from pathlib import Path

from demur.errors import InputError, require_extra
from demur.files import locked, visible_files
from demur.lockfile import read_mapping
from demur.pipeline.graph import RETIRED, STAGES
from demur.pipeline.stage import CACHE, project_config
from demur.steps.config import Config


def _has_own_stages(root: Path) -> bool:
    """Whether a DVC repository has others than demur's. Without DVC, only those that ran count."""
    listing = "dvc.yaml" if find_spec("dvc") else "dvc.lock"
    files = (root / name for name in visible_files(root) if name.split("/")[-1] == listing)
    names = (name for file in files for name in read_mapping(file).get("stages", ()))
    return any(name not in (*STAGES, *RETIRED) for name in names)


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
            stages = (out.stage for out in repo.index.outs if table.is_relative_to(out.fs_path))
            makers = [f"{stage.path}:{stage.name}" for stage in stages if stage.cmd]
            if makers and repo.status(makers, with_deps=True):
                raise InputError(
                    f"The stage {makers[0]} makes the receipts and is due to run again, which "
                    "would drop what is collected. Run `dvc repro` first. If it runs every time, "
                    "copy the receipts out of its output, and name the copy in params.yaml."
                )
            commit()  # DVC refuses this while a running stage reads the receipts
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
    config = project_config()
    with locked(CACHE.with_name("receipts.lock")), ExitStack() as stack:
        receipts = Path(config.inputs.receipts)
        table = next((p for p in receipts.glob("*") if p.stem.lower() == "manifest"), receipts)
        for path in {table.parent.resolve() / table.name, table.resolve()}:
            root = next((each for each in path.parents if (each / ".dvc").is_dir()), None)
            if root and _has_own_stages(root):
                stack.enter_context(_kept(root, path))
        yield config
