"""A summary of predictions that later batches can be tested against."""

from collections.abc import Iterator
from dataclasses import astuple, dataclass, replace

import numpy as np

from demur.statistics.arrays import Bools, Floats, Ints, sum_by
from demur.statistics.categories import Categories
from demur.statistics.clumping import ClusterSums, cluster_sums
from demur.statistics.intervals import Mean, Share
from demur.statistics.outcomes import Outcomes
from demur.statistics.runs import WHOLE, Runs, by_run
from demur.statistics.units import Grouping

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
    many the largest receipt had. Bundles of format 1 know neither. `lacking` is the share of images
    whose true class the model lacks, below each edge in turn and above the last, if there are any.
    """

    edges: list[float]
    overall: Profile
    by_source: dict[str, Profile]
    mixed_labels: bool | None = None
    most_images: int | None = None
    lacking: list[float] | None = None

    def chance_of_error(self, confidence: Floats) -> Floats:
        """A calibrated confidence assumes that the true class is one of the model's."""
        if not self.lacking:
            return 1 - confidence
        lacking: Floats = np.take(self.lacking, np.searchsorted(self.edges, confidence, "right"))
        return 1 - confidence * (1 - lacking)

    def with_lacking(self, confidence: Floats, lacking: Bools) -> "Reference":
        if not lacking.any():
            return self
        band, bands = np.searchsorted(self.edges, confidence, "right"), len(self.edges) + 1
        shares = sum_by(band, lacking, bands) / np.maximum(sum_by(band, None, bands), 1)
        return replace(self, lacking=shares.tolist())

    def with_risks(self, labelled: "Reference") -> "Reference":
        """The risks of the labelled part. A source that has no labels has no risk to go by."""
        risks = {name: each.risk for name, each in labelled.by_source.items()}
        by_source = {
            name: replace(each, risk=risks.get(name, Share(0, 0, 1)))
            for name, each in self.by_source.items()
        }
        overall = replace(self.overall, risk=labelled.overall.risk)
        return replace(self, overall=overall, by_source=by_source)


def _class_shares(predicted: Ints, grouping: Grouping, runs: Runs) -> list[dict[int, Share]]:
    """`Share.of` for every class in every slice at once."""
    sizes, width = grouping.sizes, len(grouping.sizes)
    pair, of_pairs = runs.recode(predicted)
    cells, counts = np.unique(pair * width + grouping.cluster, return_counts=True)
    which, hits = cells // width, sum_by(pair)
    squares, products = (sum_by(which, counts * by) for by in (counts, sizes[cells % width]))
    owner, whole = of_pairs.owners(len(hits)), cluster_sums(sizes, sizes, grouping.runs)
    clusters, rows, size_squares = np.array(astuple(whole)[:3])[:, owner]
    shares = Share.of_sums(ClusterSums(clusters, rows, size_squares, hits, squares, products))
    classes = np.empty(len(hits), np.intp)
    classes[pair] = predicted
    return [dict(zip(classes[s].tolist(), shares[s], strict=True)) for s in of_pairs.spans]


def _profiles(
    outcomes: Outcomes,
    confidence: Floats,
    predicted: Ints,
    edges: list[float],
    unit: str,
    runs: Runs = WHOLE,
) -> Iterator[Profile]:
    """One for each run of the rows."""
    tally, sizes = outcomes.tally(unit), outcomes.per_cluster()
    images, receipts = runs.lengths(len(confidence)), tally.runs.sum(tally.receipts)
    typical, mean = tally.runs.dot(sizes, sizes) / images, runs.sum(confidence) / images
    reviews = tally.reviews if unit == "receipt" else tally.mean_reviews
    below = [tally.shares(outcomes.per_cluster(confidence < edge), sizes) for edge in edges]
    classes = _class_shares(predicted, outcomes.grouping, runs)
    for at, (count, rows, size, level) in enumerate(by_run(receipts, images, typical, mean)):
        shares = tally.risks[at], [each[at] for each in below], classes[at]
        yield Profile(int(count), rows, size, level, reviews[at], *shares)


def reference(
    outcomes: Outcomes, confidence: Floats, predicted: Ints, sources: Categories | None, unit: str
) -> Reference:
    edges, by_source = [float(edge) for edge in np.quantile(confidence, QUANTILES)], {}
    if sources:
        names, rows, runs = sources.in_runs()
        each = outcomes.take(rows, runs), confidence[rows], predicted[rows]
        by_source = dict(zip(names, _profiles(*each, edges, unit, runs), strict=True))
    (overall,) = _profiles(outcomes, confidence, predicted, edges, unit)
    most_images = int(np.bincount(outcomes.grouping.receipt).max())
    return Reference(edges, overall, by_source, most_images=most_images)
