"""Frozen models in their several formats, and running them over images."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from demur.models.deciding import decide_images
    from demur.models.loading import load_model

__all__ = ["decide_images", "load_model"]


def __getattr__(name: str) -> Any:
    """Imported on first use, since every stage reads this package's config."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from demur.models.deciding import decide_images
    from demur.models.loading import load_model

    return decide_images if name == "decide_images" else load_model


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
