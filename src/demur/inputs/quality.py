"""Six numbers on how a picture looks, by which the guard knows an unusual one."""

import math
from functools import lru_cache
from typing import TYPE_CHECKING

import numpy as np

from demur.statistics.arrays import Array, Ints

if TYPE_CHECKING:
    from PIL import Image

MEASURES = tuple(
    f"quality_{name}"
    for name in ("brightness", "contrast", "detail_x", "detail_y", "edges_x", "edges_y")
)
LONGEST_SIDE = 256
# The picture is read at this many points, which costs far less than decoding it. They form a
# Fibonacci lattice, which covers it evenly and falls in step with no line of print.
POINTS, LATTICE_STEP = 610, 377
_PLACES = (np.outer([1, LATTICE_STEP], np.arange(POINTS)) % POINTS + 0.5) / POINTS
# Weights of a point and its left, right, upper and lower neighbours: its level, its second
# differences and its gradients. All sums are whole numbers, so every machine gets the same.
_STENCILS = np.array(
    [[1, 0, 0, 0, 0], [-2, 1, 1, 0, 0], [-2, 0, 0, 1, 1], [0, -1, 1, 0, 0], [0, 0, 0, -1, 1]],
    np.float64,
)
_EACH = np.ones(POINTS)


@lru_cache(maxsize=64)
def _crosses(width: int, height: int) -> Ints:
    """Where each point and its four neighbours lie among the pixels."""
    across, down = int(width > 2), int(height > 2)
    x = (_PLACES[0] * (width - 2 * across)).astype(np.intp) + across
    y = (_PLACES[1] * (height - 2 * down)).astype(np.intp) + down
    steps = [0, -across, across, -down * width, down * width]
    places: Ints = np.add.outer(steps, y * width + x)
    return places


def measure(image: "Image.Image") -> Array:
    """The MEASURES of a decoded picture, as float32.

    They are the mean grey level, the log of its spread, and along each axis the log of the mean
    second difference and of the mean gradient, both over the spread.
    """
    grey = image if image.mode == "L" else image.convert("L")
    if (factor := -(-max(grey.size) // LONGEST_SIDE)) > 1:
        grey = grey.reduce(factor)
    crosses = np.frombuffer(grey.tobytes(), np.uint8).take(_crosses(*grey.size), mode="wrap")
    values = np.dot(_STENCILS, crosses.astype(np.float64))
    level, *changes = np.dot(np.abs(values, out=values), _EACH).tolist()
    levels = values[0]
    # The 1 and the 0.1 keep the logarithms of a blank picture finite.
    spread = math.sqrt(POINTS * levels.dot(levels) - level * level) / POINTS + 1
    ratios = [math.log((change / POINTS + 0.1) / spread) for change in changes]
    return np.array([level / POINTS, math.log(spread), *ratios], np.float32)


def measure_quality(image: "Image.Image") -> dict[str, float]:
    """The `quality_` fields that a record needs under a guard, from an upright Pillow image."""
    return dict(zip(MEASURES, measure(image).tolist(), strict=True))
