"""Parquet, which stores a repeated value once, so that a small file can fill the memory."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from demur import limits
from demur.errors import InputError
from demur.inputs.cells import Cells, IsHeader, NoHeader, roomy

# By default Arrow would hold the whole packed file in memory beside the table.
STREAMING = {"pre_buffer": False, "buffer_size": 1 << 20}


def _spelt_out(values: Any) -> int:
    """The bytes of an array once each use of a dictionary's entry has a copy of its own."""
    if isinstance(values, pa.DictionaryArray):
        return pc.sum(pc.binary_length(values.dictionary).take(values.indices)).as_py() or 0
    if isinstance(values, pa.StructArray):
        return sum(map(_spelt_out, values.flatten()))
    return _spelt_out(values.values) if values.type.num_fields else int(values.nbytes)


def _at_most(coded: Any, group: int, leaf: Any, part: Any) -> int | None:
    """A flat column's size if every row held its dictionary's longest text as well."""
    if leaf.max_repetition_level or "." in leaf.path or not part.num_values:
        return None
    if not part.has_dictionary_page and not any("DICTIONARY" in each for each in part.encodings):
        return int(part.total_uncompressed_size)
    first = next(coded.iter_batches(1, [group], [leaf.path])).column(0)
    # One row brings the whole dictionary with it, unless it is stored apart from that.
    if not isinstance(first, pa.DictionaryArray) or len(first.dictionary) < 2:
        return None
    longest = pc.max(pc.binary_length(first.dictionary)).as_py()
    return int(part.total_uncompressed_size + part.num_values * longest)


def _sizes(path: Path, file: Any, at: int, roughly: bool) -> Iterator[int]:
    """Of a column's parts in memory. Each step reads no more than the steps before vouch for."""
    leaf = file.schema.column(at)
    if "BYTE_ARRAY" not in leaf.physical_type and not leaf.max_repetition_level:
        return
    options = {"metadata": file.metadata, "arrow_extensions_enabled": False, **STREAMING}
    with pq.ParquetFile(path, read_dictionary=[at], **options) as coded:
        for group in range(file.num_row_groups):
            part = file.metadata.row_group(group).column(at)
            # No value is longer than all that the part stores.
            longest = max(part.total_uncompressed_size, 1)
            yield part.num_values * max(leaf.length, 4)
            if leaf.physical_type != "BYTE_ARRAY":
                continue
            whole = "DELTA_BYTE_ARRAY" not in part.encodings
            if whole and roughly and (bound := _at_most(coded, group, leaf, part)):
                yield bound
            elif whole:
                columns = coded.read_row_group(group, [leaf.path]).columns
                yield sum(_spelt_out(chunk) for column in columns for chunk in column.chunks)
            elif leaf.max_repetition_level:
                yield part.num_values * longest
            else:  # each value takes its start from the one before, so only reading tells
                rows = limits.UNPACKED_TEXT_BYTES // longest + 1
                yield from (each.nbytes for each in file.iter_batches(rows, [group], [leaf.path]))


def _largest_past(
    path: Path, file: Any, most: int, roughly: bool = False
) -> tuple[str, int] | None:
    """The largest column so far with its size, as soon as all come to more than `most` bytes."""
    sizes = Counter[str]()
    for at in range(file.metadata.num_columns):
        for size in _sizes(path, file, at, roughly):
            sizes[file.schema.column(at).path.partition(".list.")[0]] += size
            if (most := most - size) < 0:
                return sizes.most_common(1)[0]
    return None


def _check_size(path: Path, file: Any) -> None:
    packed, remedy = path.stat().st_size, "Use a random sample of the receipts."
    groups = map(file.metadata.row_group, range(file.num_row_groups))
    size = sum(max(4 * each.num_rows * each.num_columns, each.total_byte_size) for each in groups)
    limits.check_expansion(size, packed, path, remedy, limits.UNPACKED_BULK_BYTES)
    most = limits.most_unpacked(packed, limits.UNPACKED_TEXT_BYTES)
    # Bounds are quick, and settle most files.
    if _largest_past(path, file, most, roughly=True) and (large := _largest_past(path, file, most)):
        raise InputError(
            f"{path} would expand from {packed:,} bytes to more than the limit of {most:,}, most "
            f"of all in the column {large[0]!r}. Leave that column out, or shorten its cells."
        )


def _filterable(column: Any) -> Any:
    """Arrow cannot yet select rows from its view types."""
    plain = {pa.string_view(): pa.large_string(), pa.binary_view(): pa.large_binary()}
    return column.cast(plain[column.type]) if column.type in list(plain) else roomy(column)


def read_parquet(path: Path, is_header: IsHeader) -> Cells:
    try:
        with pq.ParquetFile(path, **STREAMING) as file:
            names = file.schema_arrow.names
            limits.check_shape(file.metadata.num_rows, 0, path)
            if not is_header(names):
                raise NoHeader(names)
            limits.check_columns(len(names), path)
            _check_size(path, file)
            table = file.read()
        table.validate(full=True)
    except (pa.ArrowException, OSError, UnicodeError) as error:
        raise InputError(f"{path} is not readable Parquet ({error}). Write it again.") from None
    return Cells(names, [*map(_filterable, table.columns)], np.arange(1, len(table) + 1))
