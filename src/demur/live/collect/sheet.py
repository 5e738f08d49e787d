"""Add rows to a workbook's sheet by editing its XML.

A library that loads and saves the workbook would lose its drawings and the results of its formulas.
"""

import posixpath
import re
import zipfile
from collections.abc import Collection, Sequence
from typing import Any
from xml.etree.ElementTree import fromstring
from xml.sax.saxutils import escape

from demur.errors import InputError
from demur.inputs.cells import HEADER_WITHIN, cell_text
from demur.inputs.table import Table

DATA = re.compile(r"(.*?<(\w+:|)sheetData\b[^>]*>)(.*)(</\2sheetData>.*)", re.DOTALL)
ROW = re.compile(r"<(?:\w+:)?row\b([^>]*?)(?:/>|>(.*?)</(?:\w+:)?row>)", re.DOTALL)
NUMBER = re.compile(r"""\sr=["'](\d+)""")
CONTENT, FORMULA = re.compile(r"<(\w+:)?(v|is|f)\b"), re.compile(r"<(\w+:)?f\b")
LAST_ROW = re.compile(r"""(<(?:\w+:)?dimension ref=["']\w+:[A-Z]+)(\d+)""")
# The format spells what XML cannot hold as _x0001_, and so needs an escape for that text too.
UNSPELT = re.compile(r"[\x00-\x08\x0b-\x1f\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4}_)")


def sheet_part(table: Table) -> str:
    """The name, within the workbook's zip, of the sheet that the table was read from."""
    from python_calamine import CalamineWorkbook

    header = [*table.own_names]
    with CalamineWorkbook.from_path(str(table.path)) as book:
        name = next(
            name
            for name in book.sheet_names
            for row in book.get_sheet_by_name(name).to_python(False, HEADER_WITHIN)
            if [*map(cell_text, row[: len(header)])] == header
        )
    with zipfile.ZipFile(table.path) as archive:
        sheets = fromstring(archive.read("xl/workbook.xml")).iterfind(".//{*}sheet")
        links = fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    sheet = next(each for each in sheets if each.get("name") == name)
    link = next(value for key, value in sheet.items() if key.endswith("}id"))
    target = next(each.attrib["Target"] for each in links if each.get("Id") == link)
    return posixpath.normpath(posixpath.join("/xl", target))[1:]


def _letters(column: int) -> str:
    return (_letters(column // 26 - 1) if column >= 26 else "") + chr(65 + column % 26)


def _cell(place: str, value: Any) -> str:
    """A number or inline text, so never a formula."""
    if not (text := cell_text(value)):
        return ""
    if isinstance(value, float):
        return f'<c r="{place}"><v>{text}</v></c>'
    text = escape(UNSPELT.sub(lambda found: f"_x{ord(found[0]):04X}_", text))
    return f'<c r="{place}" t="inlineStr"><is><t>{text}</t></is></c>'


def edited_sheet(xml: bytes, drop: Collection[int], rows: Sequence[list[Any]]) -> bytes:
    """A dropped row is left empty, so that no cell moves from under a formula."""
    if not (parts := DATA.fullmatch(xml.decode(errors="surrogateescape"))):
        raise InputError("Its sheet is stored in a way that demur cannot edit.")
    head, prefix, data, tail = parts.groups()
    kept, number, last = {}, 0, 0
    for row in ROW.finditer(data):
        number = int(given[1]) if (given := NUMBER.search(row[1])) else number + 1
        if number in drop and FORMULA.search(row[0]):
            raise InputError(f"Row {number} holds a formula. Replace that with its value.")
        kept[number] = f'<{prefix}row r="{number}"/>' if number in drop else row[0]
        last = number if CONTENT.search(kept[number]) else last
    for number, values in enumerate(rows, last + 1):
        cells = "".join(_cell(f"{_letters(at)}{number}", each) for at, each in enumerate(values))
        kept[number] = re.sub("(</?)", rf"\1{prefix}", f'<row r="{number}">{cells}</row>')
    head = LAST_ROW.sub(lambda ref: f"{ref[1]}{max(int(ref[2]), last + len(rows))}", head)
    text = head + "".join(kept[number] for number in sorted(kept)) + tail
    return text.encode(errors="surrogateescape")
