"""Add rows to a user's table, in its own format and under its own column names."""

import csv
import io
import json
from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from demur.errors import require_extra
from demur.inputs.cells import as_strings, cell_text, read_utf8
from demur.inputs.delimited import separator_of
from demur.inputs.formats import JSON_LINES
from demur.inputs.table import Table
from demur.spreadsheets import exact_lines

Row = Mapping[str, Any]
Editor = Callable[[Table, Collection[int], Sequence[list[Any]], Path], None]


def _with_lines(path: Path, kept: Sequence[str], added: Callable[[str], str], out: Path) -> None:
    """The lines that stay keep their bytes, and new ones end as the first does."""
    end = kept[0][len(kept[0].rstrip("\r\n")) :] or "\n"
    text = "".join(kept) + ("" if kept[-1].endswith(("\r", "\n")) else end) + added(end)
    marked = path.read_bytes().startswith(b"\xef\xbb\xbf")
    out.write_text(text, "utf-8-sig" if marked else "utf-8", newline="")


def _lines(path: Path) -> list[str]:
    return io.StringIO(read_utf8(path).decode(), newline="").readlines()


def _delimited(table: Table, drop: Collection[int], rows: Sequence[list[Any]], out: Path) -> None:
    lines, separator = _lines(table.path), separator_of(table.path, [*table.own_names])
    csv.field_size_limit(1 << 30)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    ends = [0, *(reader.line_num for _ in reader)]
    records = ("".join(lines[ends[n - 1] : ends[n]]) for n in range(1, len(ends)) if n not in drop)
    firsts = (table.cell(name, row) for name in table.columns for row in range(min(len(table), 9)))
    commas = any(cell.lstrip("-").replace(",", "", 1).isdigit() and "," in cell for cell in firsts)

    def written(value: Any) -> str:
        number = isinstance(value, float)
        return repr(value).replace(".", "," if commas else ".") if number else cell_text(value)

    cells = [[*map(written, row)] for row in rows]
    _with_lines(
        table.path, [*records], lambda end: "".join(exact_lines(cells, separator, end)), out
    )


def _json_lines(table: Table, drop: Collection[int], rows: Sequence[list[Any]], out: Path) -> None:
    kept = [line for number, line in enumerate(_lines(table.path), 1) if number not in drop]
    added = [json.dumps(dict(zip(table.own_names, row, strict=True))) for row in rows]
    _with_lines(table.path, kept, lambda end: "".join(line + end for line in added), out)


def _extended(column: Any, values: list[Any]) -> Any:
    """In the column's own type if that holds the new values unchanged, and otherwise as text."""
    new = pa.array([None if value == "" else value for value in values])
    kind = column.type.value_type if pa.types.is_dictionary(column.type) else column.type
    try:
        cast = new.cast(kind, safe=False)
        whole = pa.types.is_integer(kind) and pa.types.is_string(new.type)
        if not whole or cast.cast(new.type).equals(new):  # 007 is not 7
            return pa.chunked_array([*column.cast(kind).chunks, cast])
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
        pass
    return pa.chunked_array(
        [*as_strings(column).chunks, *as_strings(pa.chunked_array([new])).chunks]
    )


def _parquet(table: Table, drop: Collection[int], rows: Sequence[list[Any]], out: Path) -> None:
    with pq.ParquetFile(table.path) as file:
        old = file.read()
    old = old.filter(~np.isin(np.arange(1, len(old) + 1), [*drop]))
    columns = [
        _extended(column, [row[at] for row in rows]) for at, column in enumerate(old.columns)
    ]
    pq.write_table(pa.table(columns, names=old.column_names), out)


def _npz(table: Table, drop: Collection[int], rows: Sequence[list[Any]], out: Path) -> None:
    with np.load(table.path, allow_pickle=False) as archive:
        arrays = dict(archive)
    for at, name in enumerate(table.own_names):
        if arrays[name].shape[:1] != (len(table),):  # one value that stands for every row
            continue
        old, values = np.delete(arrays[name], [*drop], axis=0), [row[at] for row in rows]
        if old.dtype.kind in "iu" and all(str(v).isdecimal() and str(int(v)) == v for v in values):
            values = [int(value) for value in values]
        elif old.dtype.kind == "f":
            values = [np.nan if value in ("", None) else value for value in values]
        new = np.array(values, old.dtype if old.dtype.kind == "f" or not values else None)
        arrays[name] = np.concatenate([old, new.reshape(len(rows), *old.shape[1:])])
    with out.open("wb") as file:
        np.savez(file, **arrays)


def _workbook(table: Table, drop: Collection[int], rows: Sequence[list[Any]], out: Path) -> None:
    require_extra("workflow", "openpyxl")
    from openpyxl import load_workbook

    book, header = load_workbook(table.path), [*table.own_names]

    def holds_table(sheet: Any) -> bool:
        first = sheet.iter_rows(max_row=int(table.numbers[0]), values_only=True)
        return any([cell_text(cell) for cell in row][: len(header)] == header for row in first)

    sheet = next(filter(holds_table, book.worksheets), book.worksheets[0])
    for number, row in enumerate(rows, int(table.numbers[-1]) + 1):
        for at, value in enumerate(row, 1):
            cell = sheet.cell(number, at, value if isinstance(value, float) else cell_text(value))
            cell.data_type = "n" if isinstance(value, float) else "s"  # never a formula
    for number in sorted(drop, reverse=True):
        sheet.delete_rows(number)
    book.save(out)


EDITORS: dict[str, Editor] = {
    ".parquet": _parquet,
    ".npz": _npz,
    ".xlsx": _workbook,
    **dict.fromkeys(JSON_LINES, _json_lines),
}


def write_edited(table: Table, drop: Sequence[int], add: Sequence[Row], out: Path) -> None:
    """A copy of the table's file without the rows at `drop`. `add` has demur's column names."""
    rows = [[row.get(name, "") for name in table.standard_names] for row in add]
    editor = EDITORS.get(table.path.suffix.lower(), _delimited)
    editor(table, set(table.numbers[[*drop]].tolist()), rows, out)
