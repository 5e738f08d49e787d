"""Digests of code. Each takes whole folders, so that no import or template can be missed."""

import hashlib
from functools import cache
from pathlib import Path

from demur.files import digest, visible_files

PACKAGE = Path(__file__).parent


def _digests(folder: Path) -> dict[str, str]:
    """The same whatever line ends git gave the files."""
    return {
        name: hashlib.sha256((folder / name).read_bytes().replace(b"\r\n", b"\n")).hexdigest()
        for name in visible_files(folder)
    }


@cache
def source_digest(without: tuple[str, ...] = ()) -> str:
    """Of the installed demur, less these folders. It tells two builds of one version apart."""
    # Only a wheel has the template inside the package, and a wheel and a checkout must agree.
    left_out = ("template", *without)
    files = _digests(PACKAGE).items()
    return digest({name: each for name, each in files if name.split("/")[0] not in left_out})[:16]


def code_digest() -> str:
    """Of the installed demur and of the project's stages/: all the code behind a result."""
    return digest([source_digest(), _digests(Path("stages"))])[:16]
