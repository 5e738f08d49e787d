"""Frozen models in their several formats, and running them over images."""

from demur.models.deciding import decide_images
from demur.models.loading import load_model

__all__ = ["decide_images", "load_model"]
