"""A column of text as numbered values."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from demur.statistics.arrays import Ints, members
from demur.statistics.runs import Runs


@dataclass(frozen=True)
class Categories:
    """A text column: `names[codes[i]]` is row i's value."""

    codes: Ints
    names: Sequence[str]

    @classmethod
    def of(cls, texts: Sequence[str]) -> "Categories":
        code_of = {name: code for code, name in enumerate(dict.fromkeys(texts))}
        return cls(np.fromiter(map(code_of.__getitem__, texts), np.intp, len(texts)), [*code_of])

    def groups(self) -> Iterator[tuple[str, Ints]]:
        """Each value that occurs, in alphabetical order, with its rows."""
        rows = members(self.codes, len(self.names))
        for code in sorted(range(len(self.names)), key=self.names.__getitem__):
            if len(rows[code]):
                yield self.names[code], rows[code]

    def in_runs(self) -> tuple[Sequence[str], Ints, Runs]:
        """The same values, and all their rows one after another."""
        names, rows = zip(*self.groups(), strict=True)
        return names, np.concatenate(rows), Runs(np.cumsum([0, *map(len, rows[:-1])]))
