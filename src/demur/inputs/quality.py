"""Six numbers on how a picture looks, by which the guard knows an unusual one."""

from collections.abc import Sequence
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
# Grey levels, row by row, and the width and height.
Grey = tuple[bytes, tuple[int, int]]


@lru_cache(maxsize=64)
def _crosses(width: int, height: int) -> Ints:
    """Where each point and its left, right, upper and lower neighbours lie among the pixels."""
    across, down = int(width > 2), int(height > 2)
    x = (_PLACES[0] * (width - 2 * across)).astype(np.intp) + across
    y = (_PLACES[1] * (height - 2 * down)).astype(np.intp) + down
    steps = [0, -across, across, -down * width, down * width]
    places: Ints = np.add.outer(steps, y * width + x)
    return places


def small_grey(image: "Image.Image") -> Grey:
    grey = image if image.mode == "L" else image.convert("L")
    if (factor := -(-max(grey.size) // LONGEST_SIDE)) > 1:
        grey = grey.reduce(factor)
    return grey.tobytes(), grey.size


def measure(pictures: Sequence[Grey]) -> Array:
    """A row of MEASURES for each picture, as float32. A batch costs far less than its parts.

    They are the mean grey level, the log of its spread, and along each axis the log of the mean
    second difference and of the mean gradient, both over the spread. All sums are of whole
    numbers, so a picture gets the same in any batch.
    """
    crosses = np.empty((len(pictures), 5, POINTS), np.int16)
    for row, (pixels, size) in enumerate(pictures):
        crosses[row] = np.frombuffer(pixels, np.uint8).take(_crosses(*size))
    level, before, after = crosses[:, :1], crosses[:, 1::2], crosses[:, 2::2]
    changes = np.concatenate([before + after - 2 * level, after - before], axis=1)
    sizes = np.abs(changes, out=changes).sum(axis=2, dtype=np.int32) / POINTS
    total = level.sum(axis=2, dtype=np.int64)
    squares = np.square(level, dtype=np.int32).sum(axis=2, dtype=np.int64)
    # The 1 and the 0.1 keep the logarithms of a blank picture finite.
    spread = np.sqrt(POINTS * squares - total * total) / POINTS + 1
    columns = [total / POINTS, np.log(spread), np.log((sizes + 0.1) / spread)]
    return np.hstack(columns).astype(np.float32)


def measure_quality(image: "Image.Image") -> dict[str, float]:
    """The `quality_` fields that a record needs under a guard, from an upright Pillow image."""
    return dict(zip(MEASURES, measure([small_grey(image)])[0].tolist(), strict=True))
