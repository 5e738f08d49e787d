"""CSV that a spreadsheet neither splits nor runs."""

import csv
import re
from collections.abc import Iterable, Iterator
from types import SimpleNamespace

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
_NUMBER = re.compile(r"[+-]?\d+(\.\d*)?([eE][+-]?\d+)?")


def spreadsheet_cell(value: object) -> object:
    """An apostrophe keeps a spreadsheet from running text as a formula."""
    formula = isinstance(value, str) and value.startswith(_FORMULA_STARTS)
    return f"'{value}" if formula and not _NUMBER.fullmatch(str(value)) else value


def exact_lines(
    rows: Iterable[Iterable[object]], separator: str = ",", end: str = "\n"
) -> Iterator[str]:
    """For demur's own readers, to which an added apostrophe would be another name."""
    # The writer quotes only the line breaks of its own terminator, so it is given both.
    # `writerow` returns what `write` does, which here is the line itself.
    writer = csv.writer(SimpleNamespace(write=str), delimiter=separator, lineterminator="\r\n")
    return (writer.writerow(row)[:-2] + end for row in rows)


def csv_lines(rows: Iterable[Iterable[object]]) -> Iterator[str]:
    return exact_lines(map(spreadsheet_cell, row) for row in rows)
