"""How many events there were among unseen rows, from each day's sample of the same kind of row.

A day's sample stands for its own unseen rows, since days differ in their rates and in how much of
the sample was answered (a stratified ratio estimate; Cochran, 1977, ch. 6).
"""

from collections.abc import Iterable

import numpy as np

from demur.statistics.arrays import Floats
from demur.statistics.intervals import Estimate, Mean


def unseen_events(unseen: Floats, daily_sums: Floats) -> Mean | None:
    """`unseen` counts each day's rows, not all 0, and `daily_sums` are of the sample's `Series`.

    Days without a sample are taken to be like the others. With no sample at all there is no answer.
    """
    clusters, rows, size_squares, events, squares, products = daily_sums
    if not rows.any():
        return None
    weight = (rows > 0) * (unseen / np.maximum(rows, 1) + unseen[rows == 0].sum() / rows.sum())
    # Around the rate of all days, since one day's few rows may show no spread at all.
    rate = events.sum() / rows.sum()
    spread = squares - rate * (2 * products - rate * size_squares)
    # The estimate varies by weight² times that, and the unseen count itself by weight times that.
    variance = float((weight * (weight + 1) * spread).sum())
    clump = (squares.sum() + size_squares.sum() / rows.sum()) / (events.sum() + 1)
    # One more event, at the weight of a typical unseen row or event. The largest weight, which
    # `Mean` would take, makes the interval several times too wide if one day's sample is tiny.
    amount = float(weight @ events)
    typical = max(weight**2 @ rows / unseen.sum(), weight**2 @ events / (amount or 1))
    return Mean(amount, 1, variance, float(clump * typical), int(clusters.sum()))


def total_of(parts: Iterable[Mean], most: float) -> Estimate:
    """The sum of independent counts, with its 95% interval."""
    amounts, variances, jumps, clusters = np.transpose(
        [(part.amount, part.variance, part.jump, part.clusters) for part in parts]
    )
    found = Mean(amounts.sum(), 1, variances.sum(), jumps.max(), int(clusters.sum())).estimate()
    return Estimate(float(found.value), float(found.low), float(min(found.high, most)))
