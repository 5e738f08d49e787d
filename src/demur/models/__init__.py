"""Frozen models in their several formats, and running them over images."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from demur.models.deciding import decide_images
    from demur.models.loading import load_model

__all__ = ["decide_images", "load_model"]


def __getattr__(name: str) -> object:
    """Every stage reads this folder's config, and most have no use for the rest of it."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module("demur.models.deciding"), name)
