"""Frozen models in their several formats, and running them over images."""

from typing import TYPE_CHECKING

from demur.startup import on_first_use

if TYPE_CHECKING:
    from demur.models.deciding import decide_images
    from demur.models.loading import load_model
else:
    __getattr__, __dir__ = on_first_use(
        globals(), {"deciding": ["decide_images"], "loading": ["load_model"]}
    )

__all__ = ["decide_images", "load_model"]
