"""A summary of predictions that later batches can be tested against."""

from dataclasses import dataclass

import numpy as np

from demur.statistics.arrays import Floats, Ints, sum_by
from demur.statistics.categories import Categories
from demur.statistics.clumping import ClusterSums, design_effect
from demur.statistics.intervals import Mean, Share
from demur.statistics.outcomes import Outcomes

QUANTILES = (0.05, 0.15, 0.3, 0.5, 0.75)


@dataclass(frozen=True)
class Profile:
    """Counts of images, but for `reviews` and `risk`, which are in the policy's unit.

    `below[i]` counts confidences under the reference's i-th edge. `predicted` is keyed by class
    index and leaves out classes that were never predicted.
    """

    receipts: int
    images: int
    typical_cluster: float
    mean_confidence: float
    reviews: Share | Mean
    risk: Share
    below: list[Share]
    predicted: dict[int, Share]

    def predicted_share(self, index: int) -> Share:
        return self.predicted.get(index, Share(0, self.images, self.typical_cluster))


@dataclass(frozen=True)
class Reference:
    """The validation split's profile, overall and by source.

    `mixed_labels` says whether some receipt's images had different labels, and `most_images` how
    many the largest receipt had. Bundles of format 1 know neither.
    """

    edges: list[float]
    overall: Profile
    by_source: dict[str, Profile]
    mixed_labels: bool | None = None
    most_images: int | None = None


def _class_shares(predicted: Ints, cluster: Ints, sizes: Floats) -> dict[int, Share]:
    """`Share.of` for every class at once."""
    rows, hits, width = len(predicted), sum_by(predicted), len(sizes)
    effect = np.ones(len(hits))
    if rows > width:
        cells, counts = np.unique(predicted * width + cluster, return_counts=True)
        which = cells // width
        squares, products = (sum_by(which, counts * by) for by in (counts, sizes[cells % width]))
        sums = ClusterSums(width, rows, np.square(sizes).sum(), hits, squares, products)
        effect *= design_effect(sums)
    return {int(k): Share(int(hits[k]), rows, float(effect[k])) for k in np.flatnonzero(hits)}


def profile(
    outcomes: Outcomes, confidence: Floats, predicted: Ints, edges: list[float], unit: str
) -> Profile:
    tally, sizes = outcomes.tally(unit), outcomes.per_cluster()
    return Profile(
        receipts=int(tally.receipts.sum()),
        images=len(confidence),
        typical_cluster=float(np.square(sizes).sum() / sizes.sum()),
        mean_confidence=float(confidence.mean()),
        reviews=tally.reviews if unit == "receipt" else tally.mean_reviews,
        risk=tally.risk,
        below=[Share.of(outcomes.per_cluster(confidence < edge), sizes) for edge in edges],
        predicted=_class_shares(predicted, outcomes.grouping.cluster, sizes),
    )


def reference(
    outcomes: Outcomes, confidence: Floats, predicted: Ints, sources: Categories | None, unit: str
) -> Reference:
    edges = [float(edge) for edge in np.quantile(confidence, QUANTILES)]
    return Reference(
        edges,
        profile(outcomes, confidence, predicted, edges, unit),
        {
            name: profile(outcomes.take(rows), confidence[rows], predicted[rows], edges, unit)
            for name, rows in (sources.groups() if sources else ())
        },
        most_images=int(np.bincount(outcomes.grouping.receipt).max()),
    )
