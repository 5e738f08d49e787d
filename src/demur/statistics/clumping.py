"""How much the dependence of rows within a cluster widens the error of their total."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import scipy  # loads scipy.special on first use, which spares most stages half a second

from demur.statistics.arrays import Floats

TAIL = 0.025


def student(clusters: Any) -> Any:
    """The multiplier of a 95% interval whose variance rests on this many clusters."""
    return scipy.special.stdtrit(np.maximum(np.subtract(clusters, 1), 1), 1 - TAIL)


@dataclass(frozen=True)
class Sums:
    """Sums over clusters of size n whose rows' values add up to a. Fields may be arrays.

    `q` and `qn` sum the rows' squared values, and are left out where values are 0 or 1.
    """

    clusters: Any
    n: Any
    nn: Any
    a: Any
    aa: Any
    an: Any
    q: Any = None
    qn: Any = None

    @classmethod
    def of(cls, amounts: Floats, sizes: Floats, squares: Floats | None = None) -> "Sums":
        columns = [sizes, sizes * sizes, amounts, amounts * amounts, amounts * sizes]
        columns += [] if squares is None else [squares, squares * sizes]
        return cls(np.count_nonzero(sizes), *(float(column.sum()) for column in columns))

    @property
    def residual(self) -> Any:
        """The variance of the total as the clusters show it: the sum of (a - mean * n)^2."""
        mean = self.a / self.n
        return np.maximum(self.aa - mean * (2 * self.an - mean * self.nn), 0)

    @property
    def _of_rarer_outcome(self) -> "Sums":
        misses = {
            "a": self.n - self.a,
            "aa": self.nn - 2 * self.an + self.aa,
            "an": self.nn - self.an,
        }
        common = 2 * self.a > self.n
        return replace(
            self, **{k: np.where(common, v, getattr(self, k)) for k, v in misses.items()}
        )

    @property
    def correlation(self) -> Any:
        """Of the rows within a cluster.

        One imaginary event that fills a typical cluster pulls it towards 1, so with no events a
        cluster's rows count as wholly dependent.
        """
        sums = self._of_rarer_outcome if self.q is None else self
        q, qn = (sums.a, sums.an) if self.q is None else (self.q, self.qn)
        imagined = (self.nn / self.n - 1) * np.square(
            np.maximum(q, 1) / np.maximum(sums.a, 1)
        ) + 1e-12
        by_chance = sums.a / sums.n * (sums.an - sums.a)
        together, at_most = sums.aa - q - by_chance, np.maximum(qn - q - by_chance, 0)
        return np.clip((together + imagined) / (at_most + imagined), 0, 1)

    @property
    def expected_effect(self) -> Any:
        """Kish's design effect. Unlike `residual`, it holds when no large cluster had an event."""
        return 1 + (self.nn / self.n - 1) * self.correlation

    @property
    def independent(self) -> Any:
        """The variance that the total would have if rows were independent."""
        return np.maximum((self.a if self.q is None else self.q) - self.a * self.a / self.n, 0)

    @property
    def design_effect(self) -> Any:
        """How many 0-or-1 rows are worth one independent row (Korn and Graubard, 1998)."""
        seen = (self.residual + self.nn / self.n) / (self.independent + 1)
        few_clusters = (student(self.clusters) / student(self.n)) ** 2
        return np.maximum(seen, self.expected_effect) * few_clusters
