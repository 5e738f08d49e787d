"""The names that the stage scripts of demur 0.1.0 import from here."""

from pathlib import Path

from demur import version
from demur.pipeline.stage import CACHE, CONF, PARAMS, environment, stage

__all__ = ["CONF", "PARAMS", "WORK", "environment", "link_library", "stage"]

WORK = CACHE.parent


def link_library(path: Path) -> None:
    """Link to the installed version.py, which is how those projects see an upgrade."""
    path.unlink(missing_ok=True)
    path.symlink_to(version.__file__)
