"""The scores in a table: a column for each class, or one column of lists."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from demur import limits
from demur.errors import InputError, listing
from demur.inputs.cells import flags, is_numeric, is_text
from demur.inputs.header import SCORES
from demur.inputs.table import Table
from demur.serving.reading import KINDS, PACKED, SCORE_COLUMN, plain
from demur.serving.scores import as_number, is_word, stated_classes, unpacked
from demur.statistics.arrays import Array, as_text
from demur.statistics.misreading import Kind

ROWS_LOOKED_AT = 200


class UnevenScores(InputError):
    """The rows do not all hold the same classes' scores, so they make no one matrix."""


@dataclass(frozen=True)
class Scores:
    """`names` are the classes, where the file names them. `columns` is empty for lists."""

    kind: Kind
    values: Array
    names: list[str] | None
    columns: list[str]


def first_cells(table: Table, name: str) -> list[str]:
    """The text of a column's first filled cells."""
    column = table.columns[name]
    filled = pc.not_equal(column, "").fill_null(False) if is_text(column) else column.is_valid()
    rows = np.flatnonzero(flags(filled))[: 1 if _is_list(column) else ROWS_LOOKED_AT]
    return [cell for cell in table.only(rows, name).text(name).to_pylist() if cell]


def _is_list(column: Any) -> bool:
    kinds = (pa.types.is_list, pa.types.is_large_list, pa.types.is_fixed_size_list)
    return any(is_kind(column.type) for is_kind in kinds)


def _holds_lists(table: Table, name: str) -> bool:
    if is_numeric(column := table.columns[name]) or _is_list(column):
        return _is_list(column)
    return any(not isinstance(unpacked(cell), str) for cell in first_cells(table, name))


def _holds_words(table: Table, name: str) -> bool:
    if is_numeric(table.columns[name]) or not all(map(is_word, first_cells(table, name))):
        return False
    cells = [cell for cell in pc.unique(table.text(name)).to_pylist() if cell]
    return bool(cells) and all(map(is_word, cells))


def _uneven(table: Table, row: int, problem: str) -> UnevenScores:
    return UnevenScores(f"{table.path}, row {table.numbers[row]}: {problem}")


def _same_length(table: Table, name: str, lengths: Array) -> int:
    usual = int(np.bincount(lengths).argmax())
    limits.check_shape(0, usual, table.path)
    if (odd := (lengths != usual) | (lengths == 0)).any():
        row = int(odd.argmax())
        cell = table.cell(name, row)
        raise _uneven(
            table,
            row,
            f"{name} is {cell!r:.60}, not a list as long as the others. Correct the row.",
        )
    return usual


def _with_gaps(table: Table, cells: list[Mapping[Any, Any]]) -> tuple[Array, list[str]]:
    """A column for every key, with NaN where a mapping lacks it."""
    keys = sorted(
        {key for cell in cells for key in cell},
        key=lambda key: key.zfill(9) if key.isdecimal() else key,
    )
    limits.check_shape(0, len(keys), table.path)
    size, remedy = 8 * len(cells) * len(keys), "Use a random sample of the receipts."
    packed = table.path.stat().st_size
    limits.check_expansion(size, packed, table.path, remedy, limits.UNPACKED_BULK_BYTES)
    values, place = np.full((len(cells), len(keys)), np.nan), {k: at for at, k in enumerate(keys)}
    for row, cell in enumerate(cells):
        given = {place[key]: as_number(value) for key, value in cell.items() if value is not None}
        # What is no number must not pass for a gap.
        values[row, [*given]] = [np.inf if np.isnan(each) else each for each in given.values()]
    return values, [as_text(key) for key in keys]


def list_matrix(table: Table, name: str, *, gaps: bool = False) -> tuple[Array, list[str] | None]:
    """A column of lists or mappings as a matrix, with the mappings' keys.

    With `gaps`, the mappings may differ in their keys.
    """
    column = table.columns[name]
    if _is_list(column) and not column.type.value_type.num_fields:
        lengths = pc.list_value_length(column).fill_null(0).to_numpy()
        width, flat = _same_length(table, name, lengths), pc.list_flatten(column)
        if is_numeric(flat) or flat.type == pa.bool_():
            narrow = flat.type in (pa.float32(), pa.float16())
            values = flat.cast(pa.float32() if narrow else pa.float64(), safe=False).to_numpy()
            return values.reshape(len(table), width), None
    cells = [unpacked(cell) for cell in table.text(name).to_pylist()]
    keys = list(cells[0]) if isinstance(cells[0], Mapping) else None
    mappings = gaps and all(isinstance(cell, Mapping) for cell in cells)
    if mappings and any(cell.keys() != cells[0].keys() for cell in cells):
        return _with_gaps(table, cells)
    for row, cell in enumerate(cells):
        if (set(cell) if isinstance(cell, Mapping) else None) != (keys and set(keys)):
            raise _uneven(table, row, f"{name} names other classes than the first row. Mend it.")
        if keys:
            cells[row] = [as_number(cell[key]) for key in keys]
    _same_length(table, name, np.array([isinstance(c, list) and len(c) for c in cells], np.intp))
    return np.array(cells, np.float64), keys and [as_text(key) for key in keys]


def _stated(table: Table) -> list[str] | None:
    """The order of the classes in a list of scores, where the file gives it."""
    if "classes" not in table.columns:
        return table.class_names
    text = table.text("classes")
    if (other := flags(pc.not_equal(text, text[0]))).any():
        raise _uneven(table, int(other.argmax()), "classes differs from the first row. Mend it.")
    try:
        return stated_classes(text[0].as_py())
    except ValueError:
        raise _uneven(table, 0, 'classes is not a list of names, such as ["a", "b"].') from None


def _packed(table: Table, kind: Kind, name: str, gaps: bool) -> Scores:
    if not _holds_lists(table, name):
        return Scores(kind, table.numbers_in([name]), table.class_names, [name])
    values, keys = list_matrix(table, name, gaps=gaps)
    return Scores(kind, values, keys or _stated(table), [])


def table_scores(table: Table, classes: Collection[str] = (), *, gaps: bool = False) -> Scores:
    """Logits come before probabilities. A column for one of `classes` always counts as scores."""
    known = set(map(plain, classes))
    for kind in KINDS:
        found = (SCORE_COLUMN.fullmatch(name) for name in table.columns)
        named = {match[0]: match[2] for match in found if match and match[1] == kind and match[2]}
        words = [c for c in named if plain(named[c]) not in known and _holds_words(table, c)]
        if words:
            table.notes.append(f"{listing(words)} holds text, so it was not taken for a class.")
        named = {column: name for column, name in named.items() if column not in words}
        packed = [n for n in table.columns if n == kind or PACKED.get(n) == kind]
        if packed and len(named) < 2:
            return _packed(table, kind, max(packed, key=len), gaps)
        if named:
            return Scores(kind, table.numbers_in([*named]), [*named.values()], [*named])
    raise UnevenScores(f"{table.path}: give each class's scores a column of its own, {SCORES}.")
