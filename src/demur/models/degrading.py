"""Worse copies of an image, for finding where a policy stops working."""

import io
from dataclasses import dataclass
from typing import Literal

from PIL import Image, ImageFilter


@dataclass(frozen=True)
class Degradation:
    """Blur is a Gaussian's radius in percent of the shorter side, so it suits any resolution.

    Darkness is the share of the light that is left, and JPEG strength is the quality.
    """

    kind: Literal["blur", "dark", "jpeg"]
    strength: float

    @property
    def name(self) -> str:
        return {
            "blur": f"blur {self.strength:g}%",
            "dark": f"darkened to {self.strength:.0%}",
            "jpeg": f"JPEG quality {self.strength:g}",
        }[self.kind]

    def __call__(self, image: Image.Image) -> Image.Image:
        if self.kind == "blur":
            return image.filter(ImageFilter.GaussianBlur(self.strength / 100 * min(image.size)))
        if self.kind == "dark":
            return image.point(
                [round(v * self.strength) for v in range(256)] * len(image.getbands())
            )
        buffer = io.BytesIO()
        image.save(buffer, "JPEG", quality=int(self.strength))
        return Image.open(buffer)
