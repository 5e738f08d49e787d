"""CSV and its kin, parsed by Arrow. Every cell stays text, and every row is accounted for."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from statistics import mode
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from demur import limits
from demur.errors import InputError
from demur.inputs.cells import (
    HEADER_WITHIN,
    Cells,
    IsHeader,
    NoHeader,
    as_one_cell,
    find_header,
    flags,
    read_utf8,
    under_header,
)
from demur.statistics.arrays import Ints

SEPARATORS = ",;\t|"
QUOTED = '"(?:[^"]|"")*"'
STRAY_QUOTE = "Look for a stray or unclosed quotation mark."


def _parse(
    path: Path, content: bytes, separator: str, width: int
) -> Iterator[tuple[Ints, Sequence[Any]]]:
    """The rows' numbers and columns: first for the rows of `width` cells, then for each other."""
    others: dict[int, dict[int, str]] = defaultdict(dict)

    def set_aside(row: Any) -> str:
        others[row.actual_columns][row.number] = row.text
        return "skip"

    names = [str(index) for index in range(width)]
    table = csv.read_csv(
        pa.BufferReader(content),
        # Arrow numbers the rows only when it reads them on one thread.
        csv.ReadOptions(column_names=names, use_threads=False, block_size=limits.ROW_BYTES),
        csv.ParseOptions(
            delimiter=separator,
            newlines_in_values=True,
            ignore_empty_lines=False,
            invalid_row_handler=set_aside,
        ),
        csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()), check_utf8=False),
    )
    aside = np.array([number for rows in others.values() for number in rows], np.intp)
    yield np.delete(np.arange(1, len(table) + len(aside) + 1), aside - 1), table.columns
    for count, rows in others.items():
        limits.check_columns(count, f"{path}, row {next(iter(rows))}")
        text = "".join(f"{row}\n" for row in rows.values())
        yield np.array(list(rows)), next(_parse(path, text.encode(), separator, count))[1]


def _first_rows(content: bytes, separator: str) -> Iterator[tuple[int, list[str]]]:
    """Cut by a pattern, since Arrow must be told the number of columns before it starts."""
    cell = re.compile(
        f' *(?:"((?:[^"]++|"")*+)" *(?![^{separator}\r\n])|([^{separator}\r\n]*+))'
        "(\r\n|.|\\Z)".encode(),
        re.DOTALL,
    )
    number, row = 1, []
    for match in cell.finditer(content):
        row.append((match[2] if match[1] is None else match[1].replace(b'""', b'"')).decode())
        if match[3] != separator.encode():
            yield number, row
            number, row = number + 1, []


def _well_quoted(path: Path, content: bytes, separator: str) -> bytes:
    """Arrow would run on past a stray quotation mark, and merge rows without a word."""
    end = f"{separator}\r\n"
    cell = f'(?:{QUOTED}| *(?:[^" {end}][^{end}]*)?)'

    def is_sound(text: bytes) -> bool:
        whole = f"\\A(?:{cell}[{end}])*{cell}\\z"
        return bool(pc.match_substring_regex(as_one_cell(text), whole)[0].as_py())

    if is_sound(content):
        return content
    quoted = '"(?:[^"]++|"")*+"'
    tidy = re.sub(f"(?<![^{end}]) *({quoted}) *".encode(), rb"\1", content)
    if is_sound(tidy):
        return tidy
    sound = re.match(f'(?:(?:{quoted}|(?! *")[^{end}]*+)[{end}])*+'.encode(), tidy)
    line = len((tidy[: sound.end() if sound else 0] + b".").splitlines())
    raise InputError(f"{path}, line {line}: a quoted cell does not end properly. {STRAY_QUOTE}")


def _refuse_swallowed_rows(path: Path, cells: Cells, separator: str) -> None:
    """Two stray marks in one column make a sound cell of all the rows between them."""
    last = len(cells.columns) - 1
    for index, column in enumerate(cells.columns if last > 1 else ()):
        rows = np.flatnonzero(flags(pc.match_substring_regex(column, "[\r\n]")))
        for row, text in zip(rows, column.take(rows).to_pylist(), strict=True):
            first, *between, final = (line.count(separator) for line in re.split("\r\n?|\n", text))
            if (first, final) == (last - index, index) and set(between) <= {0, last}:
                raise InputError(
                    f"{path}, row {cells.numbers[row]}: the quoted cell under "
                    f"{cells.header[index]!r} holds whole rows of the table. {STRAY_QUOTE}"
                )


def _line_count(content: bytes) -> int:
    ends = max(content.count(end) if end in content else 0 for end in (b"\n", b"\r"))
    return ends + (not content.endswith((b"\n", b"\r")))


def _read(path: Path, content: bytes, separator: str, above: int, header: Sequence[str]) -> Cells:
    """`above` is the number of the header's row."""
    limits.check_columns(len(header), path)
    quotes = b'"' in content
    content = _well_quoted(path, content, separator) if quotes else content
    if len(header) > limits.EXPANSION // 4:
        # Each empty line becomes a whole row of empty cells, of four bytes each.
        size = 4 * len(header) * _line_count(content)
        limits.check_expansion(size, len(content), path, "Delete its empty lines.")
    below = islice(_first_rows(content, separator), above, above + HEADER_WITHIN)
    usual = mode([len(row) for _, row in below if len(row) > 1] or [len(header)])
    parts = []
    try:
        for numbers, columns in _parse(path, content, separator, min(usual, 2 * len(header))):
            start = int(np.searchsorted(numbers, above, "right"))
            parts.append((numbers[start:], [column[start:] for column in columns]))
    except pa.ArrowInvalid:
        raise InputError(
            f"{path} has a row that is past the limit of {limits.ROW_BYTES:,} bytes. "
            "Leave out the column with the long cells."
        ) from None
    cells = under_header(path, header, parts)
    if quotes and _line_count(content) > above + len(cells.numbers):
        _refuse_swallowed_rows(path, cells, separator)
    return cells


def read_delimited(path: Path, is_header: IsHeader) -> Cells:
    """The separator is the one under which a row names the columns."""
    # Arrow's fast scan can stop at a zero byte and miss a quotation mark behind it.
    content, seen = read_utf8(path).replace(b"\0", "\N{REPLACEMENT CHARACTER}".encode()), []
    for separator in SEPARATORS:
        try:
            above, header = find_header(_first_rows(content, separator), is_header)
        except NoHeader as missing:
            seen.append(missing.args[0])
            continue
        # Under the wrong separator, a whole header can pass for one column such as logit_a;...
        if len(header) > 1 or not any(other in header[0] for other in SEPARATORS):
            return _read(path, content, separator, above, header)
    raise NoHeader(max(seen, key=len, default=[]))


def separator_of(path: Path, header: list[str]) -> str:
    """Of a file that was read with this header."""
    content = read_utf8(path)

    def fits(separator: str) -> bool:
        rows = islice(_first_rows(content, separator), HEADER_WITHIN)
        return any(row[: len(header)] == header for _, row in rows)

    return next(filter(fits, SEPARATORS))
