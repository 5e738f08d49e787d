"""A digest of the installed demur's own code, which tells two builds of one version apart."""

import hashlib
from functools import cache
from pathlib import Path

from demur.files import digest, visible_files

PACKAGE = Path(__file__).parent


def text_digest(path: Path) -> str:
    """The same whatever line ends git gave the file."""
    return hashlib.sha256(path.read_bytes().replace(b"\r\n", b"\n")).hexdigest()[:16]


@cache
def _digests() -> dict[str, str]:
    """Only a wheel has the template inside the package, and a wheel and a checkout must agree."""
    names = (name for name in visible_files(PACKAGE) if not name.startswith("template/"))
    return {name: text_digest(PACKAGE / name) for name in names}


def source_digest(*within: str) -> str:
    """Of the files whose path in the package starts with one of `within`, or else of them all."""
    return digest({k: v for k, v in _digests().items() if k.startswith(within or "")})[:16]
