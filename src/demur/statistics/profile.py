"""A summary of predictions that later batches can be tested against."""

from collections.abc import Iterator, Sequence
from dataclasses import astuple, dataclass, field, replace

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
    """The validation split's profile: overall, by source and, for free text, by field.

    `mixed_labels` says whether some receipt's images had different labels, and `most_images` how
    many the largest receipt had. Bundles of format 1 know neither. `lacking` is the share of images
    whose true class the model lacks, below each edge in turn and above the last, if there are any.
    `most_by_field` is how often each field stood in one receipt at most.
    """

    edges: list[float]
    overall: Profile
    by_source: dict[str, Profile]
    mixed_labels: bool | None = None
    most_images: int | None = None
    lacking: list[float] | None = None
    by_field: dict[str, Profile] = field(default_factory=dict, repr=False)
    most_by_field: dict[str, int] = field(default_factory=dict, repr=False)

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
        """The risks of the labelled part. A slice that has no labels has no risk to go by."""

        def joined(slices: dict[str, Profile], known: dict[str, Profile]) -> dict[str, Profile]:
            return {
                name: replace(each, risk=known[name].risk if name in known else Share(0, 0, 1))
                for name, each in slices.items()
            }

        return replace(
            self,
            overall=replace(self.overall, risk=labelled.overall.risk),
            by_source=joined(self.by_source, labelled.by_source),
            by_field=joined(self.by_field, labelled.by_field),
        )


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


def _distinct_edges(confidence: Floats) -> list[float]:
    """For each quantile, the nearest level that is still free.

    Where confidences tie, the quantiles fall on one level, and would miss a drop onto it.
    """
    levels, counts = np.unique(confidence, return_counts=True)
    below, edges = (np.cumsum(counts) - counts) / len(confidence), []
    below[0] = -1  # nothing lies under the lowest level, so it comes last
    for quantile in QUANTILES[: len(levels)]:
        edges.append(float(levels[nearest := np.abs(below - quantile).argmin()]))
        below[nearest] = np.inf
    return sorted(edges)


def reference(
    outcomes: Outcomes,
    confidence: Floats,
    predicted: Ints,
    sources: Categories | None,
    unit: str,
    *,
    may_tie: bool = False,
    fields: Sequence[str] = (),
) -> Reference:
    """Where answers are free text, `predicted` numbers the `fields`."""
    edges = _distinct_edges(confidence) if may_tie else np.quantile(confidence, QUANTILES).tolist()

    def sliced(by: Categories) -> dict[str, Profile]:
        names, rows, runs = by.in_runs()
        each = outcomes.take(rows, runs), confidence[rows], predicted[rows]
        return dict(zip(names, _profiles(*each, edges, unit, runs), strict=True))

    by_source = sliced(sources) if sources else {}
    (overall,) = _profiles(outcomes, confidence, predicted, edges, unit)
    receipt, named = outcomes.grouping.receipt, Categories(predicted, fields)
    found = Reference(edges, overall, by_source, most_images=int(np.bincount(receipt).max()))
    if not fields:
        return found
    most = {name: int(np.bincount(receipt[rows]).max()) for name, rows in named.groups()}
    return replace(found, by_field=sliced(named), most_by_field=most)
