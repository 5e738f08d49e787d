"""Writing, reading and hashing the files that demur keeps."""

import hashlib
import json
import os
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

from pydantic import TypeAdapter, ValidationError

from demur.errors import InputError, explain

T = TypeVar("T")


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch path that takes the place of `path` only once it is written whole."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{uuid.uuid4().hex}.{path.name}")
    try:
        yield scratch
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with replacing(path) as scratch:
        scratch.write_text(text, encoding="utf-8", newline="\n")


@cache
def _adapter(kind: Any) -> Any:
    return TypeAdapter(kind)


def adapter(kind: type[T]) -> TypeAdapter[T]:
    """Building one for a nested result takes longer than using it."""
    return cast(TypeAdapter[T], _adapter(cast(Any, kind)))


def write_bytes_once(path: Path, content: bytes) -> None:
    """A file that holds this already is left untouched."""
    if not (path.is_file() and path.read_bytes() == content):
        with replacing(path) as scratch:
            scratch.write_bytes(content)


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
