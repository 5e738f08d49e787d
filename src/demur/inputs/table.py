"""The one reader for manifests, saved predictions and live records."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NoReturn

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import BaseModel, ConfigDict

from demur import limits
from demur.errors import InputError, listing
from demur.inputs.formats import READERS, Cells, Fault, NoHeader, cell_text
from demur.serving.scores import SCORE_COLUMN, plain
from demur.statistics.arrays import Array, Bools, Ints

SCORES = "logit_<class>"
TOTAL = re.compile(r"(grand |sub)?(total|sum|average|mean)s?:?", re.IGNORECASE)


class Columns(BaseModel):
    """The user's own names for demur's columns."""

    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True)

    image: str | None = None
    receipt_id: str | None = None
    label: str | None = None
    source: str | None = None
    split: str | None = None
    logit_prefix: str | None = None
    prob_prefix: str | None = None

    @property
    def renames(self) -> dict[str, str]:
        return {column_key(own): name for name, own in self if own and "prefix" not in name}

    def standard(self, name: str) -> str:
        """demur's name for a column. A score column keeps the spelling of its class."""
        name, key = name.strip(), column_key(name)
        if key in self.renames:
            return self.renames[key]
        for kind, prefix in (("logit", self.logit_prefix), ("prob", self.prob_prefix)):
            if prefix and name.casefold().startswith(prefix.casefold()):
                return f"{kind}_{name[len(prefix) :].strip()}".removesuffix("_")
        if score := SCORE_COLUMN.fullmatch(name):
            return f"{score[1].lower()}_{score[2]}" if score[2] else score[1].lower()
        # A column that only happens to have a name that the user has given to another.
        return f"other_{key}" if key in self.renames.values() else key


def column_key(name: str) -> str:
    """Leading underscores go, since they mark demur's own columns."""
    return plain(name).strip("_")


def as_strings(column: Any) -> Any:
    """Any Arrow column as trimmed text, with "" for an empty cell."""
    if pa.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    if column.type in (pa.string(), pa.large_string()) or pa.types.is_integer(column.type):
        return pc.utf8_trim_whitespace(column.cast(pa.string()).fill_null(""))
    cells = column.to_pylist(maps_as_pydicts="lossy")
    return pa.chunked_array(
        [["" if isinstance(c, bytes) else cell_text(c) for c in cells]], "string"
    )


def flags(mask: Any) -> Bools:
    return np.asarray(mask.to_numpy(zero_copy_only=False), np.bool_)


def _is_numeric(column: Any) -> bool:
    return bool(pa.types.is_floating(column.type) or pa.types.is_integer(column.type))


def _number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        return np.nan


@dataclass(frozen=True)
class Table:
    """Columns under demur's names. `faults` holds, by index, the rows that are not data."""

    path: Path
    columns: dict[str, Any]
    numbers: Ints
    faults: dict[int, Fault]

    def __len__(self) -> int:
        return len(self.numbers)

    def text(self, name: str) -> Any:
        return as_strings(self.columns[name])

    def cell(self, name: str, row: int) -> str:
        return cell_text(self.columns[name][row].as_py())

    def refuse(self, row: int, problem: str) -> NoReturn:
        raise InputError(f"{self.path}, row {self.numbers[row]}: {problem}")

    def refuse_faults(self) -> None:
        if not len(self):
            raise InputError(f"{self.path} has a header but no rows. Give one row an image.")
        for row, fault in self.faults.items():
            self.refuse(row, f"{fault.problem}.")

    def score_columns(self) -> tuple[str, dict[str, str]]:
        """The kind, "logit" before "prob", and the class that each of its columns names."""
        found = [match for name in self.columns if (match := SCORE_COLUMN.fullmatch(name))]
        kind = "logit" if any(match[1] == "logit" for match in found) else "prob"
        named = {match[0]: match[2] or "" for match in found if match[1] == kind}
        limits.check_shape(len(self), len(named), self.path)
        return kind, named

    def numbers_in(self, names: Sequence[str]) -> Array:
        """An (n, len(names)) array with NaN for each cell that is not a number.

        The decimal mark is the one that most cells use. A cell with the other is not guessed at.
        """
        columns = [self.columns[name] for name in names]
        narrow = all(column.type in (pa.float32(), pa.float16()) for column in columns)
        columns = [column if _is_numeric(column) else as_strings(column) for column in columns]
        texts = [column for column in columns if not _is_numeric(column)]
        points, commas = (
            sum(pc.sum(pc.match_substring(text, mark)).as_py() or 0 for text in texts)
            for mark in ".,"
        )
        values = np.empty((len(self), len(names)), np.float32 if narrow else np.float64)
        for index, column in enumerate(columns):
            if not _is_numeric(column):
                column = pc.replace_substring(column, "\N{MINUS SIGN}", "-")
                if commas > points:
                    column = pc.replace_substring(pc.replace_substring(column, ".", "?"), ",", ".")
            try:
                values[:, index] = column.cast(pa.float64(), safe=False).to_numpy()
            except pa.ArrowInvalid:
                values[:, index] = [_number(text) for text in column.to_pylist()]
        return values


def _has(name: str, header: Sequence[str]) -> bool:
    if name == SCORES:
        return any(SCORE_COLUMN.fullmatch(c) or c in ("logits", "probabilities") for c in header)
    return name in header


def _read_cells(path: Path, required: Sequence[str], names: Columns) -> Cells:
    if path.suffix.lower() not in READERS:
        raise InputError(f"{path}: demur reads tables that end in {', '.join(READERS)}.")
    required = [*dict.fromkeys([*required, *names.renames.values()])]

    def missing(row: Sequence[str]) -> list[str]:
        header = [names.standard(cell) for cell in row]
        return [name for name in required if not _has(name, header)]

    try:
        return READERS[path.suffix.lower()](path, lambda row: not missing(row))
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror or error}.") from None
    except UnicodeError:
        lines = path.read_bytes().splitlines()
        bad = (
            n for n, line in enumerate(lines, 1) if line.decode(errors="replace").encode() != line
        )
        raise InputError(
            f"{path}, row {next(bad, 1)}: the text has another encoding than UTF-8. "
            "Save the file as UTF-8 (in Excel, 'CSV UTF-8')."
        ) from None
    except NoHeader as error:
        seen = error.args[0]
        if not seen:
            raise InputError(f"{path} is empty. Give a header and one row an image.") from None
        wanted = [getattr(names, name, None) or name for name in missing(seen)]
        raise InputError(
            f"{path} has no column {listing(wanted)}; its columns are {listing(seen, 12)}. Rename "
            "them, or map your own names with inputs.columns (--column for decide and monitor)."
        ) from None


def _filled(columns: Sequence[Any], rows: int) -> Bools:
    filled = np.zeros(rows, np.bool_)
    for column in columns:
        if filled.all():
            break
        filled |= flags(
            column.is_valid() if _is_numeric(column) else pc.not_equal(as_strings(column), "")
        )
    return filled


def _total_row(table: Table) -> bool:
    """The last row starts with a word such as Total, and not because a class has that name."""
    last = len(table) - 1
    name = next((name for name in table.columns if table.cell(name, last)), None)
    if name is None or not TOTAL.fullmatch(word := table.cell(name, last)):
        return False
    is_class = any(plain(word) == plain(known) for known in table.score_columns()[1].values())
    if name == "label":
        return not is_class and "image" not in table.columns
    return name in ("image", "receipt_id") or pc.sum(pc.equal(table.text(name), word)).as_py() == 1


def read_table(path: Path, required: Sequence[str], names: Columns) -> Table:
    """Read the table whose header is the first row that names the `required` columns."""
    cells = _read_cells(path, required, names)
    columns: dict[str, Any] = {}
    for own, column in zip(cells.header, cells.columns, strict=True):
        name = names.standard(own)
        if name in columns and (name in Columns.model_fields or _has(SCORES, [name])):
            raise InputError(f"{path} has two columns that both read as {name!r}. Rename one.")
        while name in columns:
            name += "_again"
        if name:
            columns[name] = column
    keep = _filled(cells.columns, len(cells.numbers)) | np.isin(cells.numbers, list(cells.faults))
    if not keep.all():
        columns = {name: column.filter(keep) for name, column in columns.items()}
    numbers = cells.numbers[keep]
    faults = {int(np.searchsorted(numbers, n)): fault for n, fault in cells.faults.items()}
    table = Table(path, columns, numbers, faults)
    if len(table) and _total_row(table):
        faults[len(table) - 1] = Fault("this looks like a total row, not an image; delete it")
    return table
