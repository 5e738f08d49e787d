"""Sums over many slices of the data at once, since a loop over thousands takes seconds."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from demur.statistics.arrays import Array, Floats, Ints, recode

FEW = 64  # so many long runs are quicker one by one


def dot(left: Floats, right: Floats) -> float:
    # BLAS would be faster, but its last bits depend on the number of threads.
    return float(np.einsum("i,i->", left, right))


@dataclass(frozen=True, eq=False)
class Runs:
    """Entries that stand slice after slice, and where each slice starts. None is empty."""

    starts: Ints

    @cached_property
    def spans(self) -> list[slice]:
        starts = self.starts.tolist()
        return [*map(slice, starts, [*starts[1:], None])]

    def lengths(self, entries: int) -> Ints:
        return np.diff(self.starts, append=entries)

    def sum(self, values: Array) -> Floats:
        if len(self.starts) > FEW:
            return np.add.reduceat(values, self.starts, dtype=np.float64)
        return np.array([values[span].sum() for span in self.spans], np.float64)

    def dot(self, left: Floats, right: Floats) -> Floats:
        if len(self.starts) > FEW:
            return self.sum(left * right)
        return np.array([dot(left[span], right[span]) for span in self.spans])

    def owners(self, entries: int) -> Ints:
        """The slice of each entry."""
        return np.repeat(np.arange(len(self.starts)), self.lengths(entries))

    def recode(self, codes: Ints) -> tuple[Ints, "Runs"]:
        """Number the entries' codes slice after slice, and give the runs of the new codes."""
        if len(self.starts) == 1:
            return recode(codes), self
        new = recode(self.owners(len(codes)) * (codes.max() + 1) + codes)
        return new, Runs(np.minimum.reduceat(new, self.starts))


WHOLE = Runs(np.zeros(1, np.intp))


def by_run(*columns: Any) -> Iterator[tuple[Any, ...]]:
    """Each run's values, as plain numbers."""
    return zip(*(column.tolist() for column in columns), strict=True)
