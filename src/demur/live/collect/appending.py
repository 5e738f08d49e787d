"""Add rows to a user's table, in its own format and names, and change none of its other cells."""

import io
import json
import posixpath
import re
import zipfile
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import fromstring
from xml.sax.saxutils import escape

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from demur.errors import InputError
from demur.files import exact_lines
from demur.inputs.cells import HEADER_WITHIN, cell_text, read_utf8
from demur.inputs.delimited import separator_of
from demur.inputs.formats import JSON_LINES
from demur.inputs.header import is_stated
from demur.inputs.npz import CLASS_LISTS
from demur.inputs.table import Table
from demur.policy.wrong import OFFERED

Row = Mapping[str, Any]
# A sheet is edited as XML. A library that loads and saves the workbook would lose its drawings and
# the results of its formulas.
DATA = re.compile(r"(.*?<(\w+:|)sheetData\b[^>]*>)(.*)(</\2sheetData>.*)", re.DOTALL)
ROW = re.compile(r"<(?:\w+:)?row\b([^>]*?)(?:/>|>(.*?)</(?:\w+:)?row>)", re.DOTALL)
NUMBER = re.compile(r"""\sr=["'](\d+)""")
CONTENT, FORMULA = re.compile(r"<(\w+:)?(v|is|f)\b"), re.compile(r"<(\w+:)?f\b")
LAST_ROW = re.compile(r"""(<(?:\w+:)?dimension ref=["']\w+:[A-Z]+)(\d+)""")
# The format spells what XML cannot hold as _x0001_, and so needs an escape for that text too.
UNSPELT = re.compile(r"[\x00-\x08\x0b-\x1f\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4}_)")


def _added_names(table: Table) -> Sequence[str]:
    """The columns that `write_edited` has put after the file's own."""
    return table.standard_names[len(table.own_names) :]


def _with_lines(path: Path, kept: Sequence[str], added: Iterable[str], out: Path) -> None:
    """The lines that stay keep their bytes, and new ones end as the first does."""
    end = kept[0][len(kept[0].rstrip("\r\n")) :] or "\n"
    text = "".join(kept) + ("" if kept[-1].endswith(("\r", "\n")) else end)
    text += "".join(line + end for line in added)
    marked = path.read_bytes().startswith(b"\xef\xbb\xbf")
    out.write_text(text, "utf-8-sig" if marked else "utf-8", newline="")


def _delimited(table: Table, drop: Collection[int], rows: Sequence[list[Any]], out: Path) -> None:
    separator = separator_of(table.path, [*table.own_names])
    field = f'(?: *"(?:[^"]++|"")*+")?[^{separator}\r\n]*+'
    record = f"(?!\\Z){field}(?:[{separator}]{field})*+(?:\r\n?|\n|\\Z)"
    records = enumerate(re.findall(record, read_utf8(table.path).decode()), 1)
    lines = dict(records)
    if added := _added_names(table):
        header = max(n for n in range(1, table.numbers[0]) if lines[n].strip(f"{separator} \r\n"))
        for number in [header, *table.numbers.tolist()]:
            text = lines[number].rstrip("\r\n")
            cells = "".join(separator + name * (number == header) for name in added)
            lines[number] = text + cells + lines[number][len(text) :]
    kept = [text for number, text in lines.items() if number not in drop]
    # A value of 14,20 is text, and says nothing of how the file writes its numbers.
    numbers = ["confidence"] if is_stated(table.columns) else table.columns
    firsts = (table.cell(name, row) for name in numbers for row in range(min(len(table), 9)))
    commas = any(cell.lstrip("-").replace(",", "", 1).isdigit() and "," in cell for cell in firsts)

    def written(value: Any) -> str:
        number = isinstance(value, float)
        return repr(value).replace(".", "," if commas else ".") if number else cell_text(value)

    _with_lines(table.path, kept, exact_lines((map(written, r) for r in rows), separator, ""), out)


def _json_lines(table: Table, drop: Collection[int], rows: Sequence[list[Any]], out: Path) -> None:
    lines = io.StringIO(read_utf8(table.path).decode(), newline="")
    kept = [line for number, line in enumerate(lines, 1) if number not in drop]
    names = [*table.own_names, *_added_names(table)]
    added = [json.dumps(dict(zip(names, row, strict=True))) for row in rows]
    _with_lines(table.path, kept, added, out)


def _typed(values: Sequence[Any], kind: Any) -> Any:
    """The values in the type of the column that they join, or None if that would alter one."""
    texts = pa.array([cell_text(value) or None for value in values], pa.string())
    try:
        if pa.types.is_nested(kind):
            return pa.array([text and json.loads(text) for text in texts.to_pylist()], kind)
        if pa.types.is_dictionary(kind):
            plain = _typed(values, kind.value_type)
            return None if plain is None else plain.dictionary_encode().cast(kind)
        if pa.types.is_null(kind):
            return texts
        typed = texts.cast(kind)
    except (ValueError, TypeError, NotImplementedError):
        return None
    altered = pa.types.is_integer(kind) and typed.cast(pa.string()) != texts  # 007 is not 7
    return None if altered else typed


def _require_ids(table: Table, name: str, whole_numbers: bool, kind: object) -> None:
    """Only ids, answers and labels may turn into text, since demur reads their 7 and '7' alike."""
    standard = dict(zip(table.own_names, table.standard_names, strict=False)).get(name)
    if not (whole_numbers and standard in ("image", "receipt_id", "label", "predicted", "field")):
        raise InputError(
            f"{name!r} has the type {kind}, which cannot hold what the new rows have for it, or "
            "a blank. Store it as text, or leave it out."
        )


def _parquet(table: Table, drop: Collection[int], rows: Sequence[list[Any]], out: Path) -> None:
    with pq.ParquetFile(table.path) as file:
        old, codec = file.read(), file.metadata.row_group(0).column(0).compression
    for name in _added_names(table):
        old = old.append_column(name, pa.nulls(len(old), pa.string()))
    if drop:
        old = old.filter(~np.isin(np.arange(1, len(old) + 1), [*drop]))
    fields, columns, metadata = [], [], old.schema.metadata
    for at, (field, column) in enumerate(zip(old.schema, old.columns, strict=True)):
        values, kind = [row[at] for row in rows], field.type
        if pa.types.is_dictionary(kind):
            codes = len({*map(str, values)}) + len(column.unique())
            if codes >= 2 ** (kind.index_type.bit_width - 1):
                kind = pa.dictionary(pa.int32(), kind.value_type, kind.ordered)
        if (new := _typed(values, kind)) is None:
            _require_ids(table, field.name, pa.types.is_integer(kind), kind)
            # pandas would take its own note of the old type over the file's.
            new, metadata = _typed(values, pa.string()), None
        nullable = field.nullable or new.null_count > 0
        fields.append(field.with_type(new.type).with_nullable(nullable))
        columns.append(pa.chunked_array([*column.cast(new.type).chunks, new]))
    compression = {"UNCOMPRESSED": "NONE", "LZ4_RAW": "LZ4"}.get(codec, codec)
    pq.write_table(pa.table(columns, pa.schema(fields, metadata)), out, compression=compression)


def _npz(table: Table, drop: Collection[int], rows: Sequence[list[Any]], out: Path) -> None:
    def edited(part: str, content: bytes) -> bytes:
        name = part.removesuffix(".npy")
        old = np.load(io.BytesIO(content), allow_pickle=False) if name != part else np.empty(0)
        at = table.own_names.index(name) if name in table.own_names else None
        if old.shape[:1] != (len(table),) or (at is None and name in CLASS_LISTS):
            return content
        old, shape = np.delete(old, [*drop], axis=0), (len(rows), *old.shape[1:])
        values = np.full(shape, "") if at is None else np.array([r[at] for r in rows], object)
        np.save(buffer := io.BytesIO(), _longer(table, name, old, values.reshape(shape)))
        return buffer.getvalue()

    _repacked(table.path, edited, out)
    with zipfile.ZipFile(out, "a") as archive:
        for at, name in enumerate(_added_names(table), len(table.own_names)):
            with archive.open(f"{name}.npy", "w") as file:
                np.save(file, [""] * (len(table) - len(drop)) + [row[at] for row in rows])


def _longer(table: Table, name: str, old: Any, values: Any) -> Any:
    flat, kind = values.ravel().tolist(), old.dtype.kind
    new: Any = np.array([cell_text(value) for value in flat], str)
    if kind == "S":
        new = np.char.encode(new, "utf-8")
    elif kind != "U":
        typed = _typed(flat, pa.from_numpy_dtype(old.dtype)) if kind in "fiubM" else None
        if typed is None or (typed.null_count and kind in "iub"):
            _require_ids(table, name, kind in "iu", old.dtype)
        else:
            new = typed.to_numpy(zero_copy_only=False).astype(old.dtype)
    return np.concatenate([old, new.reshape(values.shape)])


def _workbook(table: Table, drop: Collection[int], rows: Sequence[list[Any]], out: Path) -> None:
    sheet, added = sheet_part(table), [*enumerate(_added_names(table), len(table.own_names))]

    def edited(part: str, xml: bytes) -> bytes:
        return edited_sheet(xml, drop, rows, added, table.numbers[0]) if part == sheet else xml

    _repacked(table.path, edited, out)


def _repacked(path: Path, edited: Callable[[str, bytes], bytes], out: Path) -> None:
    with zipfile.ZipFile(path) as old, zipfile.ZipFile(out, "w") as new:
        for member in old.infolist():
            new.writestr(member, edited(member.filename, old.read(member)))


def write_edited(table: Table, drop: Sequence[int], add: Sequence[Row], out: Path) -> None:
    """A copy of the table's file without the rows at `drop`. `add` has demur's column names.

    Of those that the file lacks, only OFFERED is added to it.
    """
    if OFFERED not in table.standard_names and any(row.get(OFFERED) for row in add):
        table = replace(table, standard_names=[*table.standard_names, OFFERED])
    rows = [[row.get(name, "") for name in table.standard_names] for row in add]
    suffix = table.path.suffix.lower()
    binary = {".parquet": _parquet, ".npz": _npz, ".xlsx": _workbook}
    editor = binary.get(suffix, _json_lines if suffix in JSON_LINES else _delimited)
    editor(table, set(table.numbers[[*drop]].tolist()), rows, out)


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


def edited_sheet(
    xml: bytes,
    drop: Collection[int],
    rows: Sequence[list[Any]],
    headings: Sequence[tuple[int, str]] = (),
    first_row: int = 2,
) -> bytes:
    """A dropped row is left empty, so that no cell moves from under a formula.

    `headings` are the places and names of new columns.
    """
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
    for at, name in headings:
        header = max(n for n in kept if n < first_row and CONTENT.search(kept[n]))
        cell = re.sub("(</?)", rf"\1{prefix}", _cell(f"{_letters(at)}{header}", name))
        kept[header] = kept[header].replace(f"</{prefix}row>", f"{cell}</{prefix}row>")
        head = re.sub(r"(<(?:\w+:)?dimension ref=.\w+:)[A-Z]+", rf"\g<1>{_letters(at)}", head)
    for number, values in enumerate(rows, last + 1):
        cells = "".join(_cell(f"{_letters(at)}{number}", each) for at, each in enumerate(values))
        kept[number] = re.sub("(</?)", rf"\1{prefix}", f'<row r="{number}">{cells}</row>')
    head = LAST_ROW.sub(lambda ref: f"{ref[1]}{max(int(ref[2]), last + len(rows))}", head)
    text = head + "".join(kept[number] for number in sorted(kept)) + tail
    return text.encode(errors="surrogateescape")
