"""Six numbers on how a picture looks, by which the guard knows an unusual one."""

import numpy as np
from PIL import Image

from demur.statistics.arrays import Array

MEASURES = tuple(
    f"quality_{name}"
    for name in ("brightness", "contrast", "detail_x", "detail_y", "edges_x", "edges_y")
)
LONGEST_SIDE = 256


def measure(image: Image.Image) -> Array:
    """The MEASURES of a decoded picture, as float32."""
    grey = image if image.mode == "L" else image.convert("L")
    if (factor := -(-max(grey.size) // LONGEST_SIDE)) > 1:
        grey = grey.reduce(factor)
    pixels = np.asarray(grey, np.float32)
    spread = pixels.std() + 1
    changes = [np.diff(pixels, 2, axis) for axis in (1, 0)]
    changes += [pixels[:, 2:] - pixels[:, :-2], pixels[2:] - pixels[:-2]]
    sizes = [np.abs(change).sum() / max(change.size, 1) + 0.1 for change in changes]
    return np.array([pixels.mean(), np.log(spread), *np.log(sizes / spread)], np.float32)
