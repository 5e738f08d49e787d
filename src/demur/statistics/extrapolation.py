"""How many events there were among unseen rows, from sample rows that are as doubtful.

A day's sample stands for its own unseen rows, since days differ in their rates and in how much of
the sample was answered (a stratified ratio estimate; Cochran, 1977, ch. 6). A day without such a
sample borrows from all days, band of doubt by band of doubt.
"""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from demur.statistics.arrays import Array, Bools, Floats, Ints, recode, sum_by
from demur.statistics.intervals import Estimate, Mean

# Doubt doubles every STEPS bands, but doubts well below FLOOR are all alike.
FLOOR, STEPS, BANDS = 0.01, 6, 40


@dataclass(frozen=True)
class Rows:
    """The rows of whole days. `doubt` is from 0 to 1, and a `cluster` lies within one day.

    `kind` is from 0 up: whether a row stays `unseen` depends on its day, kind and doubt alone,
    unless it was `drawn` for the sample. `event` and `disputed` are known where it is `checked`.
    """

    day: Ints
    cluster: Ints
    kind: Ints
    doubt: Floats
    unseen: Bools
    drawn: Bools
    checked: Bools
    event: Bools
    disputed: Bools


@dataclass(frozen=True)
class Unseen:
    """The `events` among `covered` rows, by `checked` ones of which some are `disputed`.

    `assumed` rows are covered by borrowing, and `unknown` ones are not covered.
    """

    events: Mean | None
    covered: int
    checked: int
    disputed: int
    assumed: int
    unknown: int


def _nearest(ascending: Array, wanted: Array) -> Ints:
    return np.searchsorted((ascending[1:] + ascending[:-1]) / 2, wanted, "right")


def _likeness(rows: Rows) -> Floats:
    """Whether each checked row would be unseen but for the draw, going by its neighbours."""
    # A gap of more than 1 parts each day and kind from the next.
    place = 3.0 * (rows.day * (rows.kind.max() + 1) + rows.kind) + rows.doubt
    own = place[rows.checked]
    others, at = np.unique(place[~rows.drawn], return_inverse=True)
    if not len(others):
        return np.zeros(len(own))
    share, nearest = sum_by(at, rows.unseen[~rows.drawn]) / sum_by(at), _nearest(others, own)
    return np.where(abs(others[nearest] - own) <= 1, share[nearest], 0)


class Extrapolation:
    """Is given days, any number at a time, and keeps sums of a fixed size.

    A checked row weighs what it does for its own day, plus what is borrowed from its band. The
    latter is known only at the end, so the sums keep the two apart.
    """

    def __init__(self) -> None:
        self._unseen, self._borrowers = 0, np.zeros(BANDS)
        # Rows, events and disputes by band: all, those with an own weight, by it and by its square.
        self._sums = np.zeros((4, 3, BANDS))
        # The products of each cluster's rows and events: in each band, and by their own weights.
        self._products = np.zeros((2 * BANDS + 2, 2 * BANDS + 2))

    def add(self, rows: Rows) -> None:
        if not len(rows.day):
            return
        band = np.minimum(STEPS * np.log2(1 + rows.doubt / FLOOR), BANDS - 1).astype(np.intp)
        unseen, day, like = sum_by(rows.day, rows.unseen), rows.day[rows.checked], _likeness(rows)
        sampled = sum_by(day, like, len(unseen))
        self._unseen += int(unseen.sum())
        self._borrowers += sum_by(band, rows.unseen & (sampled == 0)[rows.day], BANDS)
        own = like * unseen[day] / np.where(sampled > 0, sampled, 1)[day]
        band, cluster = band[rows.checked], recode(rows.cluster[rows.checked])
        counts = [each[rows.checked] for each in (rows.checked, rows.event, rows.disputed)]
        weights = (1, own > 0, own, own**2)
        self._sums += [[sum_by(band, by * each, BANDS) for each in counts] for by in weights]
        clusters = np.zeros((cluster.max(initial=-1) + 1, 2, BANDS + 1))
        for at, each in enumerate(counts[:2]):
            by_band = sum_by(cluster * BANDS + band, each, len(clusters) * BANDS).reshape(-1, BANDS)
            clusters[:, at] = np.column_stack([by_band, sum_by(cluster, own * each)])
        flat = clusters.reshape(-1, len(self._products))
        self._products += flat.T @ flat

    def _borrowed(self) -> Floats:
        """How many rows borrow from each band. They reach to half or twice their doubt."""
        lenders, bands = np.flatnonzero(self._sums[0, 0]), np.arange(BANDS)
        if not len(lenders):
            return np.zeros(BANDS)
        nearest = lenders[_nearest(lenders, bands)]
        return sum_by(nearest, self._borrowers * (abs(nearest - bands) <= STEPS), BANDS)

    def result(self) -> Unseen:
        every, owned, by_own, by_own_square = self._sums
        borrowed = self._borrowed()
        unknown = int(self._borrowers.sum() - borrowed.sum())
        if not (covered := self._unseen - unknown):
            return Unseen(None, 0, 0, 0, 0, unknown)
        lent = borrowed / np.maximum(every[0], 1)
        rows, events, disputed = np.where(lent > 0, every, owned).sum(axis=1)
        amount = float((by_own + lent * every)[1].sum())
        row_weights, event_weights, _ = (by_own_square + lent * (2 * by_own + lent * every)).sum(1)
        weight, products = np.append(lent, 1), self._products.reshape(2, BANDS + 1, 2, BANDS + 1)
        (sizes, mixed), (_, squares) = np.einsum("i,aibj,j->ab", weight, products, weight)
        # Around the rate of all days, since one day's few rows may show no spread at all.
        rate = events / rows
        spread = max(squares - rate * (2 * mixed - rate * sizes), 0)
        # The estimate varies by that, and the unseen count itself by as much a row.
        variance = float(spread * (1 + covered / row_weights))
        size = sizes / row_weights
        clump = (events * squares / (event_weights or 1) + size) / (events + 1)
        # One more event, at the weight of a typical unseen row or event. The largest weight, which
        # `Mean` would take, makes the interval several times too wide if one day's sample is tiny.
        typical = max(row_weights / covered, event_weights / (amount or 1))
        found = Mean(amount, 1, variance, float(clump * typical), max(round(rows / size), 1))
        return Unseen(found, covered, int(rows), int(disputed), int(borrowed.sum()), unknown)


def total_of(parts: Iterable[Mean], most: float) -> Estimate:
    """The sum of independent counts, with its 95% interval, which starts at a whole number."""
    amounts, variances, jumps, clusters = np.transpose(
        [(part.amount, part.variance, part.jump, part.clusters) for part in parts]
    )
    found = Mean(amounts.sum(), 1, variances.sum(), jumps.max(), int(clusters.sum())).estimate()
    return Estimate(float(found.value), float(np.floor(found.low)), float(min(found.high, most)))
