"""An .xlsx workbook, of which one sheet holds the table."""

import re
import zipfile
from collections.abc import Sequence
from functools import reduce
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from demur import limits
from demur.errors import InputError, listing
from demur.inputs.archives import DAMAGE, read_member
from demur.inputs.cells import Cells, IsHeader, NoHeader, cell_text, find_header, under_header

REMEDY = "Delete stray cells far from the table, or save the table as CSV."
CELL_BYTES = 32
FILLED_CELL = re.compile(rb"""<(?:\w+:)?c\s[^<>]*?\br=["']([A-Za-z]{1,9})(\d{1,12})[^<>]*(?<!/)>""")
SHARED_TEXT = re.compile(rb"<(?:\w+:)?si[\s>/]")
SHARED_CELL = re.compile(rb"""\bt=["']s["'][^<>]*>\s*<(?:\w+:)?v>(\d{1,12})""")


def _column_number(letters: bytes) -> int:
    return reduce(lambda number, letter: 26 * number + letter - 64, letters.upper(), 0)


def _check_size(path: Path) -> None:
    """A sheet is held as a full grid up to its last cell, with shared text copied to each use."""
    packed = path.stat().st_size
    with zipfile.ZipFile(path) as archive:
        limits.check_expansion(sum(m.file_size for m in archive.infolist()), packed, path, REMEDY)
        parts = {m.filename: read_member(archive, m) for m in archive.infolist()}
    shared = b"".join(part for name, part in parts.items() if "sharedstrings" in name.lower())
    lengths = [len(text) for text in SHARED_TEXT.split(shared)[1:]]
    size = 0
    for part in parts.values():
        letters, rows = set(), 0
        for cell in FILLED_CELL.finditer(part):
            letters.add(cell[1])
            rows = max(rows, int(cell[2]))
        size += CELL_BYTES * rows * max(map(_column_number, letters), default=0)
        size += sum(lengths[at] for at in map(int, SHARED_CELL.findall(part)) if at < len(lengths))
    limits.check_expansion(size, packed, path, REMEDY)


def _table(path: Path, sheet: Sequence[Sequence[Any]], is_header: IsHeader) -> Cells:
    rows = enumerate(([cell_text(cell) for cell in row] for row in sheet), 1)
    above, header = find_header(rows, is_header)
    columns = [
        pa.chunked_array([[cell_text(cell) for cell in column]], pa.string())
        for column in zip(*sheet[above:], strict=True)
    ]
    return under_header(path, header, [(np.arange(above, len(sheet)) + 1, columns)])


def sheets_of(path: Path) -> dict[str, Any]:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        _check_size(path)
        book = CalamineWorkbook.from_path(str(path))
        names = book.sheet_names
        return {n: book.get_sheet_by_name(n).to_python(skip_empty_area=False) for n in names}
    except (InputError, FileNotFoundError):
        raise
    except (CalamineError, *DAMAGE) as error:
        raise InputError(f"{path} is not a readable workbook ({error}). Save it again.") from None


def read_xlsx(path: Path, is_header: IsHeader) -> Cells:
    found, seen = {}, []
    for name, sheet in sheets_of(path).items():
        try:
            found[name] = _table(path, sheet, is_header)
        except NoHeader as missing:
            seen.append(missing.args[0])
    if len(found) > 1:
        raise InputError(f"{path}: the sheets {listing(found)} each hold a table. Keep just one.")
    if not found:
        raise NoHeader(max(seen, key=len, default=[]))
    return found.popitem()[1]
