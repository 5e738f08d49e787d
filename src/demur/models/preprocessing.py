"""From a decoded image to a model's input."""

from typing import Any, Literal, Self

import numpy as np
from PIL import Image, ImageOps
from pydantic import BaseModel, ConfigDict, PositiveFloat, PositiveInt, model_validator

from demur.statistics.arrays import Array

# Left out of a bundle while they have their defaults, so that earlier bundles still match.
LATER_KEYS = ("shorter_side", "pixels", "layout")


class Preprocessing(BaseModel):
    """Pixels are scaled as `pixels` says, then `mean` is taken off and the rest divided by `std`.

    With `shorter_side`, the image is scaled until that side has this length, and then cropped.
    """

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    height: PositiveInt
    width: PositiveInt
    colour: Literal["rgb", "bgr", "grey"] = "rgb"
    resize: Literal["stretch", "crop", "pad"] = "stretch"
    interpolation: Literal["nearest", "bilinear", "bicubic", "lanczos"] = "bilinear"
    mean: list[float] = [0.0]
    std: list[PositiveFloat] = [1.0]
    shorter_side: PositiveInt | None = None
    pixels: Literal["unit", "bytes"] = "unit"
    layout: Literal["channels_first", "channels_last"] = "channels_first"

    @model_validator(mode="after")
    def _one_value_a_channel(self) -> Self:
        if not {len(self.mean), len(self.std)} <= {1, 1 if self.colour == "grey" else 3}:
            raise ValueError("mean and std need one value, or one for each channel")
        if self.shorter_side and self.resize != "crop":
            raise ValueError("shorter_side goes with `resize: crop`")
        if self.shorter_side and self.shorter_side < max(self.height, self.width):
            raise ValueError("shorter_side must be at least the height and the width")
        return self

    @property
    def declared(self) -> dict[str, Any]:
        """As a bundle holds it, and as records must state it."""
        usual = {key for key in LATER_KEYS if key not in self.model_dump(exclude_defaults=True)}
        return self.model_dump(exclude=usual)

    def _centre(self, image: Image.Image, shorter_side: int) -> tuple[float, float, float, float]:
        """The part of the image that a resize and a centre crop keep, rounded as torchvision's."""
        box = []
        for side, kept in zip(image.size, (self.width, self.height), strict=True):
            scaled = int(shorter_side * side / min(image.size))
            start = round((scaled - kept) / 2)
            box.append((start * side / scaled, (start + kept) * side / scaled))
        (left, right), (top, bottom) = box
        return left, top, right, bottom

    def _resized(self, image: Image.Image) -> Array:
        """Bytes of shape (height, width, channels)."""
        mode = "L" if self.colour == "grey" else "RGB"
        image = image if image.mode == mode else image.convert(mode)
        size, method = (self.width, self.height), Image.Resampling[self.interpolation.upper()]
        if self.shorter_side:
            image = image.resize(size, method, self._centre(image, self.shorter_side))
        elif self.resize == "crop":
            image = ImageOps.fit(image, size, method)
        elif self.resize == "pad":
            scale = min(self.width / image.width, self.height / image.height)
            fitted = image.resize([max(round(side * scale), 1) for side in image.size], method)
            image = Image.new(mode, size, "white")
            image.paste(fitted, ((size[0] - fitted.width) // 2, (size[1] - fitted.height) // 2))
        else:
            image = image.resize(size, method)
        return np.asarray(image).reshape(self.height, self.width, -1)

    def __call__(self, image: Image.Image) -> Array:
        """A float32 array of shape (channels, height, width), or with the channels last."""
        resized = self._resized(image)
        pixels = (resized[..., ::-1] if self.colour == "bgr" else resized).astype(np.float32)
        pixels /= 255 if self.pixels == "unit" else 1
        pixels -= np.array(self.mean, np.float32)
        pixels /= np.array(self.std, np.float32)
        return pixels if self.layout == "channels_last" else pixels.transpose(2, 0, 1)
