"""Bringing a model or receipts into a project, under DVC, or else leaving nothing behind."""

import os
import shutil
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from demur.errors import InputError
from demur.files import refuse_linked_folders, writing
from demur.pipeline.tools import refuse_failure, run

# Other hidden files are copied, since a manifest may name them.
OF_TOOLS = {".git", ".gitignore", ".dvc", ".dvcignore", ".demur", ".venv", ".cache", "__pycache__"}


def files_of(folder: Path) -> dict[str, Path]:
    """By their names in it."""

    def refuse(error: OSError) -> None:
        raise error

    found: list[Path] = []
    for parent, folders, files in os.walk(folder, onerror=refuse):
        folders[:] = [name for name in folders if name not in OF_TOOLS]
        refuse_linked_folders(Path(parent), folders)
        found += [Path(parent, name) for name in files if name not in OF_TOOLS]
    kept = (path for path in sorted(found) if path.is_file() and path.suffix != ".dvc")
    return {path.relative_to(folder).as_posix(): path for path in kept}


def copy_files(files: Mapping[str, Path], folder: Path) -> None:
    """Contents only: the copy of a link or of a read-only file is an ordinary file."""
    for name, source in files.items():
        with writing(target := folder / name):
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(source, target)


def refuse_existing(*paths: Path) -> None:
    for path in filter(os.path.lexists, paths):
        raise InputError(f"{path} exists, and demur overwrites nothing. Move it away.")


def _is_tracked(project: Path, name: str) -> bool:
    """By DVC, alone or with a folder above it, or by git."""
    folders = (Path(name), *Path(name).parents[:-1])
    by_git = run(project, "git", "--literal-pathspecs", "ls-files", "--", name).stdout
    return bool(by_git) or any((project / f"{each}.dvc").exists() for each in folders)


def put_under_dvc(project: Path, names: Iterable[str]) -> list[str]:
    """Returns those that nothing had tracked before."""
    if added := [name for name in names if not _is_tracked(project, name)]:
        refuse_failure(run(project, "dvc", "add", "--", *added), f"`dvc add` in {project}")
    return added


@contextmanager
def undone_on_failure(paths: Iterable[Path]) -> Iterator[None]:
    """Those of `paths` that do not exist yet are removed again, with the folders made for them."""
    absolute = (Path(os.path.abspath(path)) for path in paths)
    new = {each for path in absolute for each in (path, *path.parents) if not os.path.lexists(each)}
    try:
        yield
    except BaseException:
        for path in new:
            shutil.rmtree(path, ignore_errors=True)
            with suppress(OSError):
                path.unlink()
        raise
