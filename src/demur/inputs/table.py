"""The one reader for manifests, saved predictions and live records."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NoReturn

import numpy as np
import pyarrow.compute as pc

from demur import limits
from demur.errors import InputError
from demur.inputs.cells import (
    BrokenRow,
    Cells,
    NoHeader,
    as_strings,
    cell_text,
    encoded,
    is_numeric,
)
from demur.inputs.cells import flags as flags
from demur.inputs.formats import READERS
from demur.inputs.header import SCORES as SCORES
from demur.inputs.header import Wanted, is_stated
from demur.inputs.npz import HOW_TO_SAVE, read_npz
from demur.inputs.numbers import number_matrix
from demur.serving.reading import FIELDS, SCORE_COLUMN, STATED, Columns, Reading, is_score, plain
from demur.statistics.arrays import Array, Bools, Ints
from demur.statistics.categories import Categories

TOTAL = re.compile(r"(grand |sub)?(total|sum|average|mean)s?:?", re.IGNORECASE)


@dataclass(frozen=True)
class Table:
    """Columns under demur's names. `faults` holds, by index, the rows that are not data.

    `notes` gathers what the user should know about how the file was read. `own_names` is the
    file's whole header, and `standard_names` has demur's name for each of those.
    """

    path: Path
    columns: dict[str, Any]
    numbers: Ints
    faults: dict[int, BrokenRow]
    class_names: list[str] | None = None
    notes: list[str] = field(default_factory=list)
    own_names: Sequence[str] = ()
    standard_names: Sequence[str] = ()
    _texts: dict[str, Any] = field(default_factory=dict, repr=False)
    _codes: dict[str, tuple[Ints, Any]] = field(default_factory=dict, repr=False)

    def __len__(self) -> int:
        return len(self.numbers)

    @property
    def is_npz(self) -> bool:
        return self.path.suffix.lower() == ".npz"

    def text(self, name: str) -> Any:
        if name not in self._texts:
            try:
                self._texts[name] = as_strings(self.columns[name])
            except (ValueError, OverflowError, KeyError, TypeError, MemoryError) as error:
                raise InputError(
                    f"{self.path}: the column {name!r} cannot be read as text ({error}). "
                    "Store it as text, or leave it out."
                ) from None
        return self._texts[name]

    def encoded(self, name: str) -> tuple[Ints, Any]:
        """Each row's code, and an Arrow array of the distinct texts in order of appearance."""
        if name not in self._codes:
            self._codes[name] = encoded(self.text(name))
        return self._codes[name]

    def categories(self, name: str) -> Categories:
        codes, names = self.encoded(name)
        return Categories(codes, names.to_pylist())

    def cell(self, name: str, row: int) -> str:
        if is_numeric(column := self.columns[name]):
            value = column[row].as_py()
            return "nan" if value != value else cell_text(value)
        return str(self.only([row], name).text(name)[0].as_py())

    def only(self, rows: Any, *names: str) -> "Table":
        """Some rows of some columns."""
        columns = {name: self.columns[name].take(rows) for name in names}
        return Table(self.path, columns, self.numbers[rows], {}, self.class_names, self.notes)

    def numbers_in(self, names: Sequence[str]) -> Array:
        return number_matrix([self.columns[name] for name in names], len(self))

    def refuse(self, row: int, problem: str) -> NoReturn:
        raise InputError(f"{self.path}, row {self.numbers[row]}: {problem}")

    def refuse_faults(self) -> None:
        if not len(self):
            raise InputError(f"{self.path} has a header but no rows. Give one row an image.")
        for row, fault in self.faults.items():
            self.refuse(row, f"{fault.problem}.")


def _read_cells(path: Path, wanted: Wanted) -> Cells:
    suffix = path.suffix.lower()
    try:
        if suffix == ".npz":
            return read_npz(path, wanted.name_arrays)
        if suffix == ".npy":
            problem = "is one array, with no name and no labels"
            raise InputError(f"{path} {problem}. Save an .npz instead: {HOW_TO_SAVE}")
        if suffix not in READERS:
            endings = ", ".join(READERS)
            raise InputError(f"{path}: demur reads .npz and tables that end in {endings}.")
        return READERS[suffix](path, wanted.is_header)
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror or error}.") from None
    except NoHeader as error:
        raise wanted.lacking(error.args[0]) from None


def _filled(table: Table) -> Bools:
    """Which rows hold anything. The columns that are read as text anyway are tried first."""
    filled = np.zeros(len(table), np.bool_)
    for name in sorted(table.columns, key=lambda name: name not in FIELDS):
        if filled.all():
            break
        column = table.columns[name]
        whole = is_numeric(column) or column.type.num_fields
        filled |= flags(column.is_valid() if whole else pc.not_equal(table.text(name), ""))
    return filled


def _total_row(table: Table) -> bool:
    """The last row starts with a word such as Total, and not because a class has that name."""
    last = len(table) - 1
    name = next((name for name in table.columns if table.cell(name, last)), None)
    if name is None or not TOTAL.fullmatch(word := table.cell(name, last)):
        return False
    if name in ("label", *STATED) and is_stated(table.columns):
        return False  # a field, or what a receipt says
    classes = [match[2] or "" for each in table.columns if (match := SCORE_COLUMN.fullmatch(each))]
    if name == "label":
        return plain(word) not in map(plain, classes) and "image" not in table.columns
    return name in ("image", "receipt_id") or pc.sum(pc.equal(table.text(name), word)).as_py() == 1


def _named(path: Path, names: Sequence[str], cells: Cells) -> dict[str, Any]:
    columns: dict[str, Any] = {}
    own = (*FIELDS, *STATED) if is_stated(names) else FIELDS
    for name, column in zip(names, cells.columns, strict=True):
        if name in columns and (name in own or is_score(name)):
            raise InputError(f"{path} has two columns that both read as {name!r}. Rename one.")
        while name in columns:
            name += "_again"
        columns[name] = column
    return columns


def read_table(
    path: Path, required: Sequence[str], names: Columns, usual: Reading | None = None
) -> Table:
    """Read the table whose header is the first row that names the `required` columns.

    The columns that `names` maps must be there. Those that `usual` maps may have demur's names.
    """
    wanted = Wanted(path, required, names, usual or Reading())
    cells = _read_cells(path, wanted)
    columns = _named(path, wanted.standard(cells.header), cells)
    table = Table(path, dict(columns), cells.numbers, {}, cells.class_names)
    keep = _filled(table)
    keep[np.searchsorted(cells.numbers, list(cells.faults))] = True
    if not keep.all():
        table = table.only(np.flatnonzero(keep), *columns)
    for nameless in [name for name in table.columns if not name or name.startswith("_")]:
        del table.columns[nameless]
    limits.check_shape(len(table), 0, path)
    for number, fault in cells.faults.items():
        table.faults[int(np.searchsorted(table.numbers, number))] = fault
    if len(table) and not table.is_npz and _total_row(table):
        table.faults[len(table) - 1] = BrokenRow(
            "this looks like a total row, not an image; delete it"
        )
    return replace(table, own_names=cells.header, standard_names=[*columns])
