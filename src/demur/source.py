"""A digest of the installed demur's own code, which tells two builds of one version apart."""

import hashlib
from functools import cache
from pathlib import Path

from demur.files import digest, visible_files

PACKAGE = Path(__file__).parent


@cache
def source_digest(*within: str) -> str:
    """Of the files whose path in the package starts with one of `within`, or else of them all.

    A wheel and a checkout agree, whatever line ends git gave the files.
    """
    names = [name for name in visible_files(PACKAGE) if not name.startswith("template/")]
    chosen = (name for name in names if name.startswith(within or ""))
    contents = {name: (PACKAGE / name).read_bytes().replace(b"\r\n", b"\n") for name in chosen}
    return digest({name: hashlib.sha256(text).hexdigest() for name, text in contents.items()})[:16]
