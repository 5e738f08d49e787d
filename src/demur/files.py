"""Writing, reading and hashing the files that demur keeps."""

import csv
import hashlib
import json
import os
import re
import shutil
import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from types import SimpleNamespace
from typing import Any, TypeVar, cast

from pydantic import TypeAdapter, ValidationError

from demur.errors import InputError, explain

T = TypeVar("T")
SCRATCH = re.compile(r"(\.[0-9a-f]{32})(\..+|-lock)", re.DOTALL)
DVC_OBJECT = re.compile(r".*/[0-9a-f]{2}/[0-9a-f]{30}")
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
_NUMBER = re.compile(r"[+-]?\d+(\.\d*)?([eE][+-]?\d+)?")
# Building one for a nested result takes longer than using it.
adapter: Callable[[type[T]], TypeAdapter[T]] = cast(Any, cache(TypeAdapter))


@contextmanager
def writing(path: Path | str) -> Iterator[None]:
    """Name `path` in a failure, which the system does not for a full disk or a size limit."""
    try:
        yield
    except OSError as error:
        if error.errno and (not error.filename or SCRATCH.search(str(error.filename))):
            raise OSError(error.errno, os.strerror(error.errno), str(path)) from None
        raise


@contextmanager
def locked(lock: Path, *, wait: bool = True) -> Iterator[None]:
    """One process at a time. Without `wait`, a lock that is taken raises TimeoutError."""
    from filelock import FileLock  # a served model reads files, and is installed without it

    with FileLock(lock, blocking=wait, mode=0o666):
        try:
            yield
        finally:
            with suppress(OSError):  # Windows removes it on release instead
                lock.unlink()


def clear_scratch(folder: Path, *, deep: bool = False) -> None:
    """Remove what killed writers left. A live writer holds the lock of its scratch file."""
    for path in [*folder.glob("**/.*" if deep else ".*")]:
        if left := SCRATCH.fullmatch(path.name):
            with suppress(OSError), locked(path.with_name(f"{left[1]}-lock"), wait=False):
                if left[2] != "-lock":
                    path.unlink()


def real_file(path: Path) -> Path:
    """What a link leads to, unless that is DVC's cache, which must never be written to."""
    target = Path(os.path.realpath(path))
    return path if DVC_OBJECT.fullmatch(target.as_posix()) else target


def _copy_into(scratch: Path, target: Path) -> None:
    """A rename would part a file from its hard links. A kill leaves a whole copy beside it."""
    size, content = target.stat().st_size, scratch.read_bytes()
    whole = scratch.replace(target.with_name(f"{target.name[-40:]}.whole"))
    try:  # the end goes first, so that a full disk stops this before an old byte changes
        with target.open("ab") as file:
            file.write(content[size:])
    except OSError:
        whole.unlink()
        os.truncate(target, size)
        raise
    with target.open("r+b") as file:
        file.truncate(file.write(content))
    whole.unlink()


def _take_place(scratch: Path, target: Path) -> None:
    if target.exists() and not target.is_symlink():
        old = target.stat()
        if old.st_nlink > 1 and old.st_mode & 0o222:  # a read-only one is DVC's link to its cache
            return _copy_into(scratch, target)
        for owner in ((-1, old.st_gid), (old.st_uid, -1)) if hasattr(os, "chown") else ():
            with suppress(OSError):
                os.chown(scratch, *owner)
        with suppress(OSError):  # some file systems keep no modes
            shutil.copystat(target, scratch)
        os.utime(scratch)
    scratch.replace(target)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch path that takes the place of `path` only once it is written whole.

    The file keeps its links, its mode and, as far as the system allows, its owner.
    """
    with writing(path):
        if path.exists() and not path.is_file():  # such as a pipe
            yield path
            return
        target, mark = real_file(path), f".{uuid.uuid4().hex}"
        target.parent.mkdir(parents=True, exist_ok=True)
        clear_scratch(target.parent)
        scratch = target.with_name(f"{mark}.{path.name[-40:]}")
        with locked(target.with_name(f"{mark}-lock")):
            try:
                scratch.touch(0o600 | path.stat().st_mode & 0o666 if path.exists() else 0o666)
                yield scratch
                _take_place(scratch, target)
            finally:
                scratch.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with replacing(path) as scratch:
        scratch.write_text(text, encoding="utf-8", newline="\n")


def copy_picture(content: bytes, path: Path) -> None:
    """It needs no scratch file, since nothing lists a picture before it is whole."""
    if not (path.is_file() and path.read_bytes() == content):
        with writing(path):
            path.parent.mkdir(parents=True, exist_ok=True)
            path.unlink(missing_ok=True)
            path.write_bytes(content)


def write_json(path: Path, value: object) -> None:
    """Write a dataclass, a pydantic model or plain data. Infinity becomes null."""
    write_text(path, adapter(type(value)).dump_json(value, indent=2).decode() + "\n")


def read_json(path: Path, kind: type[T]) -> T:
    try:
        return adapter(kind).validate_json(path.read_bytes())
    except ValidationError as error:
        raise InputError(f"{path} is damaged ({explain(error)}). Make it again.") from None


def digest(value: object) -> str:
    """SHA-256 of plain data, whatever the order of its keys."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def file_digest(path: Path, algorithm: str = "sha256") -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, algorithm).hexdigest()


def folder_digest(folder: Path) -> str:
    """A hash of names and contents, blind to what tools leave behind in a folder."""
    refuse_linked_folders(folder, _visible(folder))
    return digest({name: file_digest(folder / name) for name in visible_files(folder)})


def _visible(folder: Path) -> list[str]:
    found = []
    for parent, folders, files in os.walk(folder):
        folders[:] = [name for name in folders if name[0] != "." and name != "__pycache__"]
        within = Path(parent).relative_to(folder).parts
        found += [(*within, name) for name in folders + files if name[0] != "."]
    return ["/".join(parts) for parts in sorted(found)]


def visible_files(folder: Path) -> Iterable[str]:
    return (name for name in _visible(folder) if os.path.isfile(os.path.join(folder, name)))


def refuse_linked_folders(folder: Path, names: Iterable[str]) -> None:
    for path in map(folder.joinpath, names):
        if path.is_symlink() and path.is_dir():
            raise InputError(
                f"{path} is a link to a folder. DVC does not look behind such a link, so a change "
                f"there would go unseen. Copy or move the files into {folder}."
            )


def spreadsheet_cell(value: object) -> object:
    """An apostrophe keeps a spreadsheet from running text as a formula."""
    formula = isinstance(value, str) and value.startswith(_FORMULA_STARTS)
    return f"'{value}" if formula and not _NUMBER.fullmatch(str(value)) else value


def exact_lines(
    rows: Iterable[Iterable[object]], separator: str = ",", end: str = "\n"
) -> Iterator[str]:
    """For demur's own readers, to which an added apostrophe would be another name."""
    # The writer quotes only the line breaks of its own terminator, so it is given both.
    # `writerow` returns what `write` does, which here is the line itself.
    writer = csv.writer(SimpleNamespace(write=str), delimiter=separator, lineterminator="\r\n")
    return (writer.writerow(row)[:-2] + end for row in rows)


def csv_lines(rows: Iterable[Iterable[object]]) -> Iterator[str]:
    return exact_lines(map(spreadsheet_cell, row) for row in rows)
