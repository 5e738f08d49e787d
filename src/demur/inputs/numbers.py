"""Columns of cells as a matrix of numbers."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from demur.inputs.cells import as_strings, is_numeric, is_text
from demur.serving.scores import NUMBER
from demur.statistics.arrays import Array
from demur.statistics.blocks import spans


def _count(texts: Sequence[Any], mark: str) -> int:
    return sum(pc.sum(pc.match_substring(text, mark)).as_py() or 0 for text in texts)


def _as_people_write(texts: Sequence[Any]) -> list[Any]:
    """The decimal mark is the one that most cells use. A cell with the other is not guessed at."""
    commas, columns = _count(texts, ",") > _count(texts, "."), []
    for text in texts:
        text = pc.replace_substring(text, "\N{MINUS SIGN}", "-")
        if commas:
            text = pc.replace_substring(pc.replace_substring(text, ".", "?"), ",", ".")
        numbers = pc.match_substring_regex(text, f"^{NUMBER}$", ignore_case=True)
        columns.append(pc.if_else(numbers, text, None).cast(pa.float64()))
    return columns


def _floats(columns: Sequence[Any], kind: Any) -> list[Any]:
    try:
        return [
            (c if is_numeric(c) or is_text(c) else as_strings(c)).cast(kind, safe=False)
            for c in columns
        ]
    except pa.ArrowInvalid:
        written = iter(_as_people_write([as_strings(c) for c in columns if not is_numeric(c)]))
        return [c.cast(kind, safe=False) if is_numeric(c) else next(written) for c in columns]


def number_matrix(columns: Sequence[Any], rows: int) -> Array:
    """A (rows, columns) array with NaN for each cell that is not a number."""
    narrow = all(column.type in (pa.float32(), pa.float16()) for column in columns)
    floats = [c.to_numpy() for c in _floats(columns, pa.float32() if narrow else pa.float64())]
    values = np.empty((rows, len(columns)), np.float32 if narrow else np.float64)
    # Filling whole columns of a tall matrix would fetch all of it from memory once a column.
    for span in spans(values[:, :16], 2) if columns else ():
        for index, column in enumerate(floats):
            values[span, index] = column[span]
    return values
