"""Columns of cells as a matrix of numbers."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from demur.inputs.cells import as_strings, is_numeric, is_text
from demur.serving.scores import NUMBER
from demur.statistics.arrays import Array

ROWS_AT_ONCE = 1 << 13


def _numbers_with(texts: Sequence[Any], mark: str) -> int:
    found = (pc.match_substring_regex(text, f"[{mark}][0-9]") for text in texts)
    return sum(pc.sum(each).as_py() or 0 for each in found)


def _with_points(text: Any) -> Any:
    """Where commas are the decimal mark, a point makes a cell no number."""
    return pc.replace_substring(pc.replace_substring(text, ".", "?"), ",", ".")


def _numbers(text: Any) -> Any:
    with suppress(pa.ArrowInvalid):
        return text.cast(pa.float64())
    text = pc.replace_substring(text, "\N{MINUS SIGN}", "-")
    numbers = pc.match_substring_regex(text, f"^{NUMBER}$", ignore_case=True)
    return pc.if_else(numbers, text, None).cast(pa.float64())


def _as_people_write(texts: Sequence[Any]) -> list[Any]:
    """The decimal mark is the one that most cells use. A cell with the other is not guessed at."""
    commas = not (points := _numbers_with(texts, ".")) or _numbers_with(texts, ",") > points
    return [_numbers(_with_points(text) if commas else text) for text in texts]


def _filled(values: Array, columns: Sequence[Any]) -> Array:
    """A block of rows at a time, so that the block stays in the cache while it is turned."""
    kind = pa.from_numpy_dtype(values.dtype)
    for start in range(0, len(values), ROWS_AT_ONCE):
        block = values[start : start + ROWS_AT_ONCE]
        for index, column in enumerate(columns):
            block[:, index] = column.slice(start, len(block)).cast(kind, safe=False).to_numpy()
    return values


def number_matrix(columns: Sequence[Any], rows: int) -> Array:
    """A (rows, columns) array with NaN for each cell that is not a number."""
    narrow = all(column.type in (pa.float32(), pa.float16()) for column in columns)
    values = np.empty((rows, len(columns)), np.float32 if narrow else np.float64)
    columns = [c if is_numeric(c) or is_text(c) else as_strings(c) for c in columns]
    try:
        return _filled(values, columns)
    except pa.ArrowInvalid:
        written = iter(_as_people_write([as_strings(c) for c in columns if not is_numeric(c)]))
        return _filled(values, [c if is_numeric(c) else next(written) for c in columns])
