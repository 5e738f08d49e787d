"""The table formats by their file endings, and the two that need little code."""

import json
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from demur import limits
from demur.errors import InputError
from demur.inputs.cells import BrokenRow, Cells, IsHeader, NoHeader, cell_text, read_utf8, roomy
from demur.inputs.delimited import read_delimited
from demur.inputs.workbook import read_xlsx

JSON_LINES = (".jsonl", ".ndjson")


def _object(line: bytes) -> dict[str, str] | None:
    try:
        record = json.loads(line.decode())
        cells = {key: cell_text(value) for key, value in record.items()}
        # JSON can spell half of a surrogate pair, which is no text.
        "".join([*cells, *cells.values()]).encode()
    except (ValueError, RecursionError, AttributeError):
        return None
    return cells


def read_json_lines(path: Path, is_header: IsHeader) -> Cells:
    content, faults = read_utf8(path), {}
    lines = {n: line for n, line in enumerate(content.splitlines(), 1) if line.strip()}
    limits.check_shape(len(lines), 0, path)
    records = []
    for number, line in lines.items():
        if (record := _object(line)) is None:
            problem = "not a JSON object; JSON Lines holds one whole object a line"
            text = line.decode()
            faults[number] = BrokenRow(problem, [*text.split('"'), *re.split("[:,}]", text)])
        records.append(record or {})
    header = list({key: None for record in records for key in record})
    if not is_header(header):
        if faults:
            raise InputError(f"{path}, row {min(faults)}: {faults[min(faults)].problem}.")
        raise NoHeader(header)
    limits.check_columns(len(header), path)
    remedy = "Give every line the same keys."
    limits.check_expansion(8 * len(header) * len(records), len(content), path, remedy)
    columns = [
        pa.chunked_array([[record.get(key, "") for record in records]], pa.large_string())
        for key in header
    ]
    return Cells(header, columns, np.array(list(lines), np.intp), faults)


def _parquet_size(metadata: Any) -> int:
    """Parquet stores a run of equal values in a few bytes, so the values are counted too."""
    groups = map(metadata.row_group, range(metadata.num_row_groups))
    return sum(max(4 * each.num_rows * each.num_columns, each.total_byte_size) for each in groups)


def _filterable(column: Any) -> Any:
    """Arrow cannot yet select rows from its view types."""
    plain = {pa.string_view(): pa.large_string(), pa.binary_view(): pa.large_binary()}
    return column.cast(plain[column.type]) if column.type in list(plain) else roomy(column)


def read_parquet(path: Path, is_header: IsHeader) -> Cells:
    packed, remedy = path.stat().st_size, "Use a random sample of the receipts."
    try:
        # By default Arrow would hold the whole packed file in memory beside the table.
        with pq.ParquetFile(path, pre_buffer=False, buffer_size=1 << 20) as file:
            names = file.schema_arrow.names
            limits.check_shape(file.metadata.num_rows, 0, path)
            if not is_header(names):
                raise NoHeader(names)
            limits.check_columns(len(names), path)
            size = _parquet_size(file.metadata)
            limits.check_expansion(size, packed, path, remedy, limits.UNPACKED_BULK_BYTES)
            table = file.read()
        table.validate(full=True)
    except (pa.ArrowException, OSError, UnicodeError) as error:
        raise InputError(f"{path} is not readable Parquet ({error}). Write it again.") from None
    return Cells(names, [*map(_filterable, table.columns)], np.arange(1, len(table) + 1))


READERS: dict[str, Callable[[Path, IsHeader], Cells]] = {
    ".csv": read_delimited,
    ".tsv": read_delimited,
    ".txt": read_delimited,
    ".parquet": read_parquet,
    **dict.fromkeys(JSON_LINES, read_json_lines),
    ".xlsx": read_xlsx,
}
