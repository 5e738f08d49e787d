"""Images gathered into the units that are reviewed and the clusters that are independent."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from demur.statistics.arrays import Array, Bools, Floats, Ints, sum_by
from demur.statistics.risk_coverage import Curve, risk_coverage
from demur.statistics.runs import WHOLE, Runs

# In place of a confidence: below every threshold, so always reviewed.
HELD = -1.0


@dataclass(frozen=True)
class Grouping:
    """Each image's receipt and cluster, numbered from 0 without gaps.

    A cluster is one receipt, or several that may be dependent, such as a merchant's.
    """

    receipt: Ints
    cluster: Ints
    runs: Runs = WHOLE  # of the clusters

    @cached_property
    def cluster_of_receipt(self) -> Ints:
        if self.cluster is self.receipt:
            return np.arange(len(self.sizes))
        clusters = np.empty(self.receipt.max() + 1, np.intp)
        clusters[self.receipt] = self.cluster
        return clusters

    @cached_property
    def sizes(self) -> Floats:
        """The images in each cluster."""
        return sum_by(self.cluster)

    @cached_property
    def receipts_in_cluster(self) -> Floats:
        return self.sum_of_receipts(np.ones(len(self.cluster_of_receipt)))

    def sum_of_receipts(self, values: Array) -> Floats:
        """For each cluster, from one value a receipt."""
        if self.cluster is self.receipt:
            return values.astype(np.float64, copy=False)
        return sum_by(self.cluster_of_receipt, values)

    def take(self, rows: Ints, runs: Runs = WHOLE) -> "Grouping":
        """A receipt or cluster with `rows` in several of the `runs` counts anew in each."""
        cluster, of_clusters = runs.recode(self.cluster[rows])
        same = self.cluster is self.receipt
        return Grouping(
            cluster if same else runs.recode(self.receipt[rows])[0], cluster, of_clusters
        )

    def lowest(self, confidence: Floats) -> Floats:
        lowest = np.full(len(self.cluster_of_receipt), np.inf)
        np.minimum.at(lowest, self.receipt, confidence)
        return lowest

    def varies(self, values: Ints) -> bool:
        """Whether the images of some receipt have different values."""
        one = np.empty(self.receipt.max() + 1, values.dtype)
        one[self.receipt] = values
        return bool((one[self.receipt] != values).any())

    def any(self, flags: Bools) -> Bools:
        found = np.zeros(len(self.cluster_of_receipt), np.bool_)
        found[self.receipt[flags]] = True
        return found


@dataclass(frozen=True)
class Units:
    """What is accepted or reviewed as one: receipts, or single images.

    `can_hold` says that some may be HELD, even if none of these is. `most_in_receipt` is a stated
    limit on the units of one receipt, and `any_number_in_receipt` says that there is none.
    """

    confidence: Floats
    wrong: Bools
    cluster: Ints
    receipts_in_cluster: Floats
    can_hold: bool = False
    most_in_receipt: int | None = None
    any_number_in_receipt: bool = False

    @classmethod
    def of(cls, confidence: Floats, wrong: Bools, grouping: Grouping, unit: str) -> "Units":
        if unit == "image":
            return cls(confidence, wrong, grouping.cluster, grouping.receipts_in_cluster)
        return cls(
            grouping.lowest(confidence),
            grouping.any(wrong),
            grouping.cluster_of_receipt,
            grouping.receipts_in_cluster,
        )

    @cached_property
    def held(self) -> int:
        return int(np.count_nonzero(self.confidence == HELD))

    @cached_property
    def receipts(self) -> int:
        return int(self.receipts_in_cluster.sum())

    @property
    def independent(self) -> bool:
        """Each unit is a cluster of its own, so binomial bounds are exact."""
        return len(self.confidence) == len(self.receipts_in_cluster)

    @property
    def by_receipt(self) -> bool:
        """A receipt causes one review at most."""
        return len(self.confidence) == self.receipts

    @cached_property
    def curve(self) -> Curve:
        """Of the units that a threshold could accept."""
        free = self.confidence != HELD if self.held else slice(None)
        return risk_coverage(self.confidence[free], self.wrong[free])


def running_totals(cluster: Ints, *columns: Array) -> list[Array]:
    """For each row, the sum of each column over its cluster's rows up to and including it."""
    order = np.argsort(cluster, kind="stable")
    first = np.r_[0, np.cumsum(np.bincount(cluster))][cluster[order]]
    totals = []
    for column in columns:
        cumulative = np.r_[0.0, np.cumsum(column[order], dtype=np.float64)]
        total = np.empty(len(cluster))
        total[order] = cumulative[1:] - cumulative[first]
        totals.append(total)
    return totals
