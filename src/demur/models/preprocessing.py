"""From a decoded image to a model's input."""

from typing import Literal, Self

import numpy as np
from PIL import Image, ImageOps
from pydantic import BaseModel, ConfigDict, PositiveFloat, PositiveInt, model_validator

from demur.statistics.arrays import Array


class Preprocessing(BaseModel):
    """Pixels are scaled to [0, 1], then `mean` is taken off and the rest divided by `std`."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    height: PositiveInt
    width: PositiveInt
    colour: Literal["rgb", "grey"] = "rgb"
    resize: Literal["stretch", "crop", "pad"] = "stretch"
    interpolation: Literal["nearest", "bilinear", "bicubic", "lanczos"] = "bilinear"
    mean: list[float] = [0.0]
    std: list[PositiveFloat] = [1.0]

    @model_validator(mode="after")
    def _one_value_a_channel(self) -> Self:
        if not {len(self.mean), len(self.std)} <= {1, 3 if self.colour == "rgb" else 1}:
            raise ValueError("mean and std need one value, or one for each channel")
        return self

    def __call__(self, image: Image.Image) -> Array:
        """A float32 array of shape (channels, height, width)."""
        mode = "RGB" if self.colour == "rgb" else "L"
        image = image if image.mode == mode else image.convert(mode)
        size, method = (self.width, self.height), Image.Resampling[self.interpolation.upper()]
        if self.resize == "crop":
            image = ImageOps.fit(image, size, method)
        elif self.resize == "pad":
            scale = min(self.width / image.width, self.height / image.height)
            fitted = image.resize([max(round(side * scale), 1) for side in image.size], method)
            image = Image.new(mode, size, "white")
            image.paste(fitted, ((size[0] - fitted.width) // 2, (size[1] - fitted.height) // 2))
        else:
            image = image.resize(size, method)
        pixels = np.asarray(image, np.float32).reshape(self.height, self.width, -1)
        pixels /= 255
        pixels -= np.array(self.mean, np.float32)
        pixels /= np.array(self.std, np.float32)
        return pixels.transpose(2, 0, 1)
