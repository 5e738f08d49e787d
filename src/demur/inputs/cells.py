"""What every file format is read into: a header and columns of cells, with no meaning yet."""

import json
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from demur import limits
from demur.errors import InputError
from demur.statistics.arrays import Bools, Ints, as_text

HEADER_WITHIN = 50
# An Arrow string array ends at 2 GiB, and later steps join a column's chunks into one.
NARROW_TEXT_BYTES = 1 << 30
LONGEST_BINARY_TEXT = 4096
IsHeader = Callable[[Sequence[str]], bool]


@dataclass(frozen=True)
class BrokenRow:
    """A row that is not data, with the pieces of text that it holds."""

    problem: str
    pieces: Sequence[str] = ()


@dataclass(frozen=True)
class Cells:
    """`numbers` are the rows' numbers as an editor shows them. `faults` are keyed by those."""

    header: list[str]
    columns: list[Any]
    numbers: Ints
    faults: dict[int, BrokenRow] = field(default_factory=dict)
    class_names: list[str] | None = None


class NoHeader(Exception):
    """No row names the columns. The argument is the likeliest candidate, for the message."""


def cell_text(value: Any) -> str:
    if isinstance(value, bytes) and len(value) > LONGEST_BINARY_TEXT:
        return ""  # a picture, not a name
    return json.dumps(value, default=as_text) if isinstance(value, list | dict) else as_text(value)


def roomy(column: Any) -> Any:
    """The column, in a type that can hold all of it in one array."""
    large = pa.types.is_string(column.type) and column.nbytes > NARROW_TEXT_BYTES
    return column.cast(pa.large_string()) if large else column


def is_text(column: Any) -> bool:
    return column.type in (pa.string(), pa.large_string(), pa.string_view())


def is_numeric(column: Any) -> bool:
    kinds = (pa.types.is_floating, pa.types.is_integer, pa.types.is_decimal)
    return any(is_kind(column.type) for is_kind in kinds)


def _each_as_text(column: Any) -> Any:
    """A few rows at a time, since a list takes many times its size as Python's objects."""
    cells, left = [], limits.most_unpacked(column.nbytes, limits.UNPACKED_TEXT_BYTES)
    for start in range(0, len(column), 256):
        for cell in column.slice(start, 256).to_pylist(maps_as_pydicts="lossy"):
            cells.append(cell_text(cell))
            if (left := left - len(cells[-1])) < 0:  # as when every row spells out a long key
                raise ValueError("it would expand past the limit")
    return pa.chunked_array([pa.array(cells, pa.large_string())])


def as_strings(column: Any) -> Any:
    """Any Arrow column as trimmed text, with "" for an empty cell."""
    if pa.types.is_dictionary(column.type):
        parts = [as_strings(pa.chunked_array([c.dictionary])) for c in column.chunks]
        taken = [
            names.cast(pa.large_string()).combine_chunks().take(chunk.indices)
            for names, chunk in zip(parts, column.chunks, strict=True)
        ]
        text = pa.chunked_array(taken, pa.large_string())
    elif is_text(column):
        column = column.cast(pa.large_string()) if column.type == pa.string_view() else column
        trimmed = pc.utf8_trim_whitespace(column)
        text = column if trimmed.equals(column) else trimmed  # a long column is then held once
    elif pa.types.is_integer(column.type) or pa.types.is_date(column.type):
        text = column.cast(pa.large_string())
    elif column.type in (pa.float64(), pa.float32(), pa.bool_()):  # as labels often are
        distinct = pc.unique(column)
        text = _each_as_text(distinct).take(pc.index_in(column, distinct))
    else:
        text = _each_as_text(column)
    text = text.fill_null("") if text.null_count else text
    return text.cast(pa.string() if text.nbytes <= NARROW_TEXT_BYTES else pa.large_string())


def encoded(column: Any) -> tuple[Ints, Any]:
    """Each row's code, and the distinct values in order of appearance."""
    column = roomy(column)
    whole = column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column
    ordered = whole.type == pa.string() and len(whole) > 1 and not whole.null_count
    if ordered and pc.all(pc.less_equal(whole[:-1], whole[1:])).as_py():
        # Ids often come in order, and comparing neighbours is ten times as fast as hashing.
        first = np.r_[True, flags(pc.not_equal(whole[1:], whole[:-1]))]
        return np.cumsum(first, dtype=np.intp) - 1, whole.filter(first)
    found = whole.dictionary_encode()
    return np.asarray(found.indices, np.intp), found.dictionary


def flags(mask: Any) -> Bools:
    return np.asarray(mask.to_numpy(zero_copy_only=False), np.bool_)


def find_header(
    rows: Iterable[tuple[int, Sequence[str]]], is_header: IsHeader
) -> tuple[int, Sequence[str]]:
    """The first row that names the columns, with its number."""
    widest: Sequence[str] = []
    for number, row in islice(rows, HEADER_WITHIN):
        if is_header(row):
            return number, row
        widest = max(widest, [cell for cell in row if cell], key=len)
    raise NoHeader(widest)


def under_header(
    path: Path, header: Sequence[str], parts: Sequence[tuple[Ints, Sequence[Any]]]
) -> Cells:
    """Rows of text as one table. Each part has row numbers, and columns of any count."""
    width = max(index + 1 for index, name in enumerate(header) if name.strip())
    limits.check_columns(width, path)
    chunks: list[list[Any]] = [[] for _ in range(width)]
    faults: dict[int, BrokenRow] = {}
    for numbers, columns in parts:
        overfull = np.zeros(len(numbers), np.bool_)
        for column in columns[width:]:
            overfull |= flags(pc.not_equal(as_strings(column), ""))
        if overfull.any():
            problem = "more cells than the header has; quote cells with a separator"
            rows = zip(*(column.filter(overfull).to_pylist() for column in columns), strict=True)
            faults |= {
                n: BrokenRow(problem, row)
                for n, row in zip(numbers[overfull].tolist(), rows, strict=True)
            }
        blank = pa.chunked_array([pa.repeat("", len(numbers) if len(columns) < width else 0)])
        for index, chunk in enumerate(chunks):
            chunk += (columns[index] if index < len(columns) else blank).chunks
    whole = [roomy(pa.chunked_array(chunk, pa.string())) for chunk in chunks]
    numbers = np.concatenate([np.empty(0, np.intp), *(numbers for numbers, _ in parts)])
    if (numbers[1:] < numbers[:-1]).any():
        order = np.argsort(numbers, kind="stable")
        whole, numbers = [column.take(order) for column in whole], numbers[order]
    return Cells(list(header[:width]), whole, numbers, dict(sorted(faults.items())))


def read_utf8(path: Path) -> bytes:
    """The file's bytes, checked to be text, less any byte-order mark."""
    content = path.read_bytes().removeprefix(b"\xef\xbb\xbf")
    try:
        if not content.isascii():
            as_one_cell(content).cast(pa.large_string())
        # UTF-16 without its mark is valid UTF-8, with a zero for every other byte.
        if b"\0" not in content[:4]:
            return content
    except pa.ArrowInvalid:
        pass
    lines = enumerate(content.splitlines(), 1)
    row = next((n for n, line in lines if line.decode(errors="ignore").encode() != line), 1)
    raise InputError(
        f"{path}, row {row}: the text has another encoding than UTF-8. "
        "Save the file as UTF-8 (in Excel, 'CSV UTF-8')."
    )


def as_one_cell(content: bytes) -> Any:
    """An Arrow array around `content`, with no copy."""
    offsets = pa.py_buffer(np.array([0, len(content)], np.int64))
    return pa.Array.from_buffers(pa.large_binary(), 1, [None, offsets, pa.py_buffer(content)])
