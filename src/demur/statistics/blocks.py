"""Walk over logits in cache-sized blocks, so that memory stays flat on a memory map."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from demur.errors import InputError
from demur.statistics.arrays import Array, Ints

BLOCK_BYTES = 1 << 18
# Below this many classes numpy reduces faster across rows of a transposed copy.
FEW_CLASSES = 96
Rows = slice | Ints


class Logits(Protocol):
    """Anything of shape (n, classes) that gives an array for some of its rows."""

    @property
    def shape(self) -> tuple[int, ...]: ...
    @property
    def dtype(self) -> np.dtype[Any]: ...
    def __getitem__(self, rows: Rows, /) -> Array: ...


@dataclass(frozen=True)
class Subset:
    """Some rows of a larger array, read only when asked for."""

    whole: Logits
    rows: Ints

    @property
    def shape(self) -> tuple[int, ...]:
        return (len(self.rows), self.whole.shape[1])

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.whole.dtype

    def __getitem__(self, rows: Rows, /) -> Array:
        return self.whole[self.rows[rows]]


def spans(logits: Logits, itemsize: int = 8, size: int = BLOCK_BYTES) -> Iterator[slice]:
    rows, classes = logits.shape
    step = max(1, size // itemsize // classes)
    return (slice(start, min(start + step, rows)) for start in range(0, rows, step))


def gaps(block: Array, dtype: type[np.floating[Any]] = np.float64) -> Array:
    """Each logit less its row's largest, as a new (classes, rows) array."""
    shifted = block.T.astype(dtype, order="C" if block.shape[1] < FEW_CLASSES else "F")
    shifted -= shifted.max(axis=0)
    return shifted


def require_finite(block: Array, span: slice) -> None:
    if not np.isfinite(block).all():
        row, column = np.argwhere(~np.isfinite(block))[0]
        raise InputError(
            f"logits: row {span.start + row}, column {column} is {block[row, column]}. "
            "Logits must be finite: mend the model's output or leave that row out."
        )
