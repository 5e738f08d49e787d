"""Golden-section search for the temperature."""

import math

from demur.errors import InputError
from demur.statistics.arrays import Ints, as_temperature
from demur.statistics.blocks import Logits
from demur.statistics.softmax import losses

SHRINK = (math.sqrt(5) - 1) / 2


def solve(logits: Logits, labels: Ints, lo: float, hi: float, iters: int) -> tuple[float, bool]:
    """The midpoint of the last interval, and whether that interval lies at `lo` or `hi`."""
    low, high = as_temperature(lo, "lo"), as_temperature(hi, "hi")
    if low >= high or iters < 0:
        raise InputError(f"lo={lo}, hi={hi}, iters={iters}: give lo < hi and iters of 0 or more.")

    def loss(temperature: float) -> float:
        return float(losses(logits, labels, temperature).mean())

    left, right = high - SHRINK * (high - low), low + SHRINK * (high - low)
    left_loss, right_loss = loss(left), loss(right)
    for _ in range(iters):
        if left_loss <= right_loss:
            high, right, right_loss = right, left, left_loss
            left = high - SHRINK * (high - low)
            left_loss = loss(left)
        else:
            low, left, left_loss = left, right, right_loss
            right = low + SHRINK * (high - low)
            right_loss = loss(right)
    # Rounding in a flat NLL can nudge the interval just off a bound.
    return (low + high) / 2, low <= lo * (1 + 1e-6) or high >= hi * (1 - 1e-6)
