"""Each file format as a header and columns of cells. What the cells mean is not known here."""

import csv
import json
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from demur import limits
from demur.errors import InputError, listing
from demur.statistics.arrays import Ints, as_text

HEADER_WITHIN = 50
CELLS_AT_ONCE = 1 << 18
IsHeader = Callable[[Sequence[str]], bool]
Rows = Iterator[tuple[int, Sequence[str]]]


@dataclass(frozen=True)
class Fault:
    """A row that is not data, with the pieces of text that it holds."""

    problem: str
    pieces: Sequence[str] = ()


@dataclass(frozen=True)
class Cells:
    """`numbers` are the rows' numbers as an editor shows them. `faults` are keyed by those."""

    header: list[str]
    columns: list[Any]
    numbers: Ints
    faults: dict[int, Fault] = field(default_factory=dict)


class NoHeader(Exception):
    """No row names the columns. The argument is the likeliest candidate, for the message."""


def cell_text(value: Any) -> str:
    return json.dumps(value, default=str) if isinstance(value, list | dict) else as_text(value)


def _find_header(rows: Rows, is_header: IsHeader) -> Sequence[str]:
    widest: Sequence[str] = []
    for _, row in islice(rows, HEADER_WITHIN):
        if is_header(row):
            return row
        widest = max(widest, [cell for cell in row if cell], key=len)
    raise NoHeader(widest)


def _below_header(path: Path, header: Sequence[str], rows: Rows) -> Cells:
    width = max(index + 1 for index, name in enumerate(header) if name.strip())
    limits.check_shape(0, width - 100, path)
    chunks: list[list[Any]] = [[] for _ in range(width)]
    numbers: list[int] = []
    faults = {}
    while batch := list(islice(rows, CELLS_AT_ONCE // width + 1)):
        cells = []
        for number, row in batch:
            if len(row) != width:
                if any(cell.strip() for cell in row[width:]):
                    problem = "more cells than the header has; quote cells with a separator"
                    faults[number] = Fault(problem, row)
                row = [*row[:width], *[""] * (width - len(row))]
            numbers.append(number)
            cells.append(row)
        limits.check_shape(len(numbers), 0, path)
        for chunk, column in zip(chunks, zip(*cells, strict=True), strict=True):
            chunk.append(pa.array(column, pa.string()))
    columns = [pa.chunked_array(chunk, pa.string()) for chunk in chunks]
    return Cells(list(header[:width]), columns, np.array(numbers, np.intp), faults)


def read_delimited(path: Path, is_header: IsHeader) -> Cells:
    """The separator is the one under which a row names the columns."""
    seen: list[Sequence[str]] = []
    broken = None
    for separator in ",;\t|":
        with path.open(encoding="utf-8-sig", newline="") as file:
            reader = csv.reader(file, delimiter=separator, skipinitialspace=True, strict=True)
            rows, header = enumerate(reader, 1), None
            try:
                header = _find_header(rows, is_header)
                return _below_header(path, header, rows)
            except NoHeader as missing:
                seen.append(missing.args[0])
            except csv.Error as error:
                broken = InputError(
                    f"{path}, at or before line {reader.line_num}: {error}. "
                    "Look for a stray or unclosed quotation mark."
                )
                if header:
                    raise broken from None
    widest = max(seen, key=len, default=[])
    raise broken if broken and len(widest) < 2 else NoHeader(widest)


def read_xlsx(path: Path, is_header: IsHeader) -> Cells:
    from python_calamine import CalamineError, CalamineWorkbook

    found, seen = {}, []
    try:
        book = CalamineWorkbook.from_path(str(path))
        for name in book.sheet_names:
            sheet = book.get_sheet_by_name(name).to_python(skip_empty_area=False)
            rows: Rows = enumerate(([cell_text(cell) for cell in row] for row in sheet), 1)
            try:
                found[name] = _below_header(path, _find_header(rows, is_header), rows)
            except NoHeader as missing:
                seen.append(missing.args[0])
    except CalamineError as error:
        raise InputError(f"{path} is not a readable workbook ({error}). Save it again.") from None
    if len(found) > 1:
        raise InputError(f"{path}: the sheets {listing(found)} each hold a table. Keep just one.")
    if not found:
        raise NoHeader(max(seen, key=len, default=[]))
    return found.popitem()[1]


def _objects(
    lines: Iterable[str], faults: dict[int, Fault]
) -> Iterator[tuple[int, dict[str, Any]]]:
    for number, line in enumerate(lines, 1):
        if line.strip():
            try:
                record = json.loads(line)
            except (ValueError, RecursionError):
                record = None
            if not isinstance(record, dict):
                problem = "not a JSON object; JSON Lines holds one whole object a line"
                faults[number] = Fault(problem, [*line.split('"'), *re.split("[:,}]", line)])
            yield number, record if isinstance(record, dict) else {}


def read_json_lines(path: Path, is_header: IsHeader) -> Cells:
    faults: dict[int, Fault] = {}
    columns: dict[str, list[str]] = {}
    numbers: list[int] = []
    with path.open(encoding="utf-8-sig") as file:
        for number, record in _objects(file, faults):
            for key in record:
                if key not in columns:
                    columns[key] = [""] * len(numbers)
            for key, cells in columns.items():
                cells.append(cell_text(record.get(key)))
            numbers.append(number)
            limits.check_shape(len(numbers), len(columns) - 100, path)
    if not is_header(list(columns)):
        if faults:
            raise InputError(f"{path}, row {min(faults)}: {faults[min(faults)].problem}.")
        raise NoHeader(list(columns))
    arrays = [pa.chunked_array([cells], pa.string()) for cells in columns.values()]
    return Cells(list(columns), arrays, np.array(numbers, np.intp), faults)


def read_parquet(path: Path, is_header: IsHeader) -> Cells:
    try:
        with pq.ParquetFile(path) as file:
            names = file.schema_arrow.names
            limits.check_shape(file.metadata.num_rows, len(names) - 100, path)
            if not is_header(names):
                raise NoHeader(names)
            table = file.read()
    except pa.ArrowException as error:
        raise InputError(f"{path} is not readable Parquet ({error}). Write it again.") from None
    return Cells(names, table.columns, np.arange(1, len(table) + 1))


READERS: dict[str, Callable[[Path, IsHeader], Cells]] = {
    ".csv": read_delimited,
    ".tsv": read_delimited,
    ".txt": read_delimited,
    ".parquet": read_parquet,
    ".jsonl": read_json_lines,
    ".ndjson": read_json_lines,
    ".xlsx": read_xlsx,
}
