"""The names that the stage scripts of demur 0.1.0 import from here."""

from pathlib import Path

from demur.files import write_text
from demur.pipeline.stage import CACHE, CONF, PARAMS, environment, stage
from demur.source import source_digest

__all__ = ["CONF", "PARAMS", "WORK", "environment", "link_library", "stage"]

WORK = CACHE.parent


def link_library(path: Path) -> None:
    """Their stages depend on this file, which 0.1.0 made as a link into its own install."""
    path.unlink(missing_ok=True)
    write_text(path, f"{source_digest()}\n")
