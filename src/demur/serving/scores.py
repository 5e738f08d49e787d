"""How scores are named and turned into logits, alike for auditing and for serving."""

import re
import unicodedata
from collections.abc import Sequence

import numpy as np

from demur.statistics.arrays import Array, Bools

SCORE_COLUMN = re.compile(r"(logit|prob)(?:[ _-]+(.+))?", re.IGNORECASE | re.DOTALL)
SUM_TOLERANCE = 0.01
# A probability of exactly 0 becomes the smallest positive float, whose logarithm is finite.
SMALLEST = 5e-324


def plain(name: str) -> str:
    """A column or class name without regard to case, spaces, hyphens and underscores."""
    return re.sub(r"[\s_-]+", "_", unicodedata.normalize("NFKC", name).strip()).casefold()


def match_classes(given: Sequence[str], classes: Sequence[str]) -> list[int] | None:
    """Where each of `classes` stands in `given`, or None if they are not the same classes."""
    for spell in (str, plain):
        position = {spell(name): index for index, name in enumerate(given)}
        wanted = [spell(name) for name in classes]
        if len(given) == len(position) == len(wanted) and set(wanted) == set(position):
            return [position[name] for name in wanted]
    return None


def are_probabilities(scores: Array, tolerance: float = SUM_TOLERANCE) -> Bools:
    """Which rows are non-negative and sum to 1, allowing for rounding."""
    with np.errstate(invalid="ignore", over="ignore"):
        total = scores.sum(axis=1, dtype=np.float64)
    return np.asarray((scores >= 0).all(axis=1) & (np.abs(total - 1) <= tolerance))


def look_like_probabilities(logits: Array) -> bool:
    """For live batches, which can be small: one-hot rows are fair logits, so it takes fractions."""
    first = logits[:200]
    if first.shape[1] < 2 or not are_probabilities(first).all():
        return False
    return bool((first % 1 > 0).any() and are_probabilities(logits).all())


def log_probabilities(probabilities: Array, floor: float | None) -> Array:
    logits: Array = np.log(np.maximum(probabilities.astype(np.float64), floor or SMALLEST))
    return logits
