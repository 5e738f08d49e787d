"""How much the dependence of rows within a cluster widens the error of their total.

Cluster i has m_i rows, whose values add up to y_i, and p = Σy / Σm is the mean of all rows. Flags
are values of 0 or 1. Each formula takes single sums, or arrays with one entry a threshold
or a slice.
"""

from dataclasses import dataclass, replace

import numpy as np
import scipy  # loads scipy.special on first use, which spares most stages half a second

from demur.statistics.arrays import Array, Floats
from demur.statistics.runs import WHOLE, Runs

TAIL = 0.025  # each side of a 95% interval
Values = float | Array


@dataclass(frozen=True)
class ClusterSums:
    """All that the formulas need to know of the clusters."""

    clusters: Values  # how many have m > 0
    rows: Values  # Σm
    size_squares: Values  # Σm²
    total: Values  # Σy
    total_squares: Values  # Σy²
    products: Values  # Σym


def cluster_sums(totals: Floats, sizes: Floats, runs: Runs = WHOLE) -> ClusterSums:
    return ClusterSums(
        clusters=runs.sum(sizes > 0),
        rows=runs.sum(sizes),
        size_squares=runs.dot(sizes, sizes),
        total=runs.sum(totals),
        total_squares=runs.dot(totals, totals),
        products=runs.dot(totals, sizes),
    )


def student(clusters: Values, tail: float = TAIL) -> Values:
    """The multiplier of a 95% interval whose variance rests on this many clusters."""
    multiplier: Values = scipy.special.stdtrit(np.maximum(clusters - 1, 1), 1 - tail)
    return multiplier


def typical_size(sums: ClusterSums) -> Values:
    """Σm² / Σm: the size of the cluster that a row is in, averaged over rows (Holt, 1980)."""
    return sums.size_squares / sums.rows


def cluster_variance(sums: ClusterSums) -> Values:
    """Σ(y - pm)²: the variance of the total as a ratio estimate sees it (Cochran, 1977, ch. 3)."""
    mean = sums.total / sums.rows
    return np.maximum(sums.total_squares - mean * (2 * sums.products - mean * sums.size_squares), 0)


def independent_variance(sums: ClusterSums, row_squares: Values) -> Values:
    """Σ(x - p)² over the rows' values x: the variance of the total if rows were independent.

    `row_squares` is Σx², which for flags is their total.
    """
    return np.maximum(row_squares - sums.total * sums.total / sums.rows, 0)


def correlation(sums: ClusterSums, row_squares: Values, sized_squares: Values) -> Values:
    """The pairwise intracluster correlation (Ridout, Demétrio and Firth, 1999), within [0, 1].

    It compares the products of two rows of one cluster, Σy² - Σx², with what they would be if
    those rows were equal, Σ(m - 1)x², each less what chance gives. `sized_squares` is Σmx².

    demur adds one imaginary event that fills a typical cluster, so that with no events a cluster's
    rows count as wholly dependent.
    """
    event = np.maximum(row_squares, 1) / np.maximum(sums.total, 1)
    imaginary = (typical_size(sums) - 1) * np.square(event) + 1e-12
    by_chance = sums.total / sums.rows * (sums.products - sums.total)
    observed = sums.total_squares - row_squares - by_chance
    if_equal = np.maximum(sized_squares - row_squares - by_chance, 0)
    within: Values = np.clip((observed + imaginary) / (if_equal + imaginary), 0, 1)
    return within


def flag_correlation(sums: ClusterSums) -> Values:
    """`correlation` of the rarer outcome, so that a share and its opposite get the same."""
    common, squares, products = 2 * sums.total > sums.rows, sums.size_squares, sums.products
    opposite_squares = squares - 2 * products + sums.total_squares
    rarer = replace(
        sums,
        total=np.where(common, sums.rows - sums.total, sums.total),
        total_squares=np.where(common, opposite_squares, sums.total_squares),
        products=np.where(common, squares - products, products),
    )
    return correlation(rarer, rarer.total, rarer.products)


def kish_effect(size: Values, within: Values) -> Values:
    """1 + (size - 1) * correlation: the design effect of clusters of this size (Kish, 1965)."""
    return 1 + (size - 1) * within


def flag_effect(sums: ClusterSums) -> Values:
    """Kish's effect for flags. Unlike `cluster_variance`, it needs no event in a large cluster."""
    return kish_effect(typical_size(sums), flag_correlation(sums))


def design_effect(sums: ClusterSums) -> Values:
    """How many flags are worth one independent one (Korn and Graubard, 1998).

    Theirs is the ratio of the two variances, times a squared ratio of Student's multipliers for
    having few clusters. demur adds one imaginary event to the ratio, and takes Kish's if larger.
    """
    independent = independent_variance(sums, sums.total)
    observed = (cluster_variance(sums) + typical_size(sums)) / (independent + 1)
    few_clusters = (student(sums.clusters) / student(sums.rows)) ** 2
    effect: Values = np.maximum(observed, flag_effect(sums)) * few_clusters
    return effect
