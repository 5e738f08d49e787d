"""Labels, written as class names, indices or one-hot rows, to class indices."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pyarrow as pa

from demur.errors import InputError, listing
from demur.inputs.header import ONE_HOT_PREFIX, one_hot_columns
from demur.inputs.score_columns import first_cells, list_matrix
from demur.inputs.table import Table
from demur.serving.reading import Columns, LabelKind, Reading, column_key, plain
from demur.serving.scores import TRUTH, unpacked
from demur.statistics.arrays import Ints, are_one_hot
from demur.statistics.categories import Categories

WHOLE = re.compile(r"(?:tensor\(|\[)?(-?[0-9]{1,9})(?:[.,]0*)?[)\]]?")
NUMBERED = re.compile(r"\D*([0-9]{1,9})\D*")


def whole_number(text: str) -> int | None:
    return int(match[1]) if (match := WHOLE.fullmatch(text)) else None


def value_of(text: str) -> int | None:
    """1, 1.0 and True are one value, which exports spell as they like."""
    return TRUTH.get(text.casefold(), whole_number(text))


@dataclass(frozen=True)
class Labels:
    """`kind` is how numbers were read, or "auto" where the classes leave no doubt about that.

    An index of -1 means no label. `unknown` counts the labels that name no class. `otherwise`
    is the reading that demur passed over, where it had to choose between two.
    """

    indices: Ints
    kind: LabelKind
    unknown: dict[str, int] = field(default_factory=dict)
    otherwise: Ints | None = None


@dataclass(frozen=True)
class _Classes:
    """`lone` says that the second class is the positive one of a binary model."""

    names: Sequence[str]
    lone: bool

    @cached_property
    def _positions(self) -> tuple[dict[str, int], dict[int | None, int]]:
        values = [value_of(name) for name in self.names]
        by_value = {value: at for at, value in enumerate(values)}
        by_value.pop(None, None)
        distinct = len(by_value) == len(values) - values.count(None)
        # macOS stores é as e and an accent, and other systems as one character.
        spelt = {
            unicodedata.normalize(form, name): at
            for form in ("NFC", "NFD")
            for at, name in enumerate(self.names)
        }
        exact = {name: at for at, name in enumerate(self.names)}
        return spelt | exact, by_value if distinct else {}

    def by_name(self, label: str) -> int | None:
        exact, by_value = self._positions
        if label not in exact and self.lone and not by_value:
            return TRUTH.get(label.casefold())
        return exact.get(label, by_value.get(value_of(label)))

    def by_index(self, label: str) -> int | None:
        number = value_of(label) if len(self.names) == 2 else whole_number(label)
        return number if number is not None and 0 <= number < len(self.names) else None

    @cached_property
    def ambiguous(self) -> bool:
        """Whether a number could mean one class by its name and another by its place."""
        for at, name in enumerate(self.names):
            if (value := value_of(name)) not in (None, at) and 0 <= (value or 0) <= len(self.names):
                return True
        numbers = [int(match[1]) for name in self.names if (match := NUMBERED.fullmatch(name))]
        series = len(set(numbers)) == len(self.names) >= max(numbers, default=0)
        return series and numbers != sorted(numbers)


def written_labels(table: Table) -> Categories | None:
    """The label column as text, or None if the labels are one-hot."""
    if "label" not in table.columns:
        return None
    cells = map(unpacked, first_cells(table, "label"))
    one_hot = any(isinstance(c, list) and len(c) > 1 and not np.isnan(c).any() for c in cells)
    return None if one_hot else table.categories("label")


def _one_hot(table: Table, classes: Sequence[str], optional: bool) -> Ints:
    if "label" in table.columns:
        given = np.arange(len(table))
        if optional:
            given = given[np.asarray(table.text("label")) != ""]
        rows = np.zeros((len(table), len(classes)))
        found = list_matrix(table.only(given, "label"), "label")[0] if len(given) else rows[:0]
        if found.shape[1] != len(classes):
            problem = f"the label is a list of {found.shape[1]}, for {len(classes)} classes."
            table.refuse(int(given[0]), f"{problem} Give the class's name or index.")
        rows[given] = found
    else:
        columns = [ONE_HOT_PREFIX + column_key(name) for name in classes]
        texts = [table.categories(name) for name in columns]
        values = [np.array([value_of(n or "0") for n in t.names], float)[t.codes] for t in texts]
        rows = np.column_stack(values)
    blank = ~rows.any(axis=1) & optional
    if (bad := ~are_one_hot(rows) & ~blank).any():
        problem = "the label is not one-hot. Give one class a 1, and every other class a 0."
        table.refuse(int(bad.argmax()), problem)
    return np.where(blank, -1, rows.argmax(axis=1))


def _problem(label: str, rows: int, given: list[str], classes: _Classes, kind: LabelKind) -> str:
    count, names = len(classes.names), classes.names
    numbers = {whole_number(each) for each in given}
    number = whole_number(label)
    if not label:
        return "the label is empty. Label the row, or delete it if it is not an image."
    if number is not None and number < 0:
        return (
            f"the label is {label}, as on {rows:,} rows in all, which look unlabelled. "
            "Label them, or delete them."
        )
    if alike := [name for name in names if plain(name) == plain(label) and kind != "index"]:
        return (
            f"the label {label!r} differs only in case or spelling from the class "
            f"{alike[0]!r}. Spell it one way throughout."
        )
    if count in numbers and numbers <= set(range(1, count + 1)) and kind != "name":
        return (
            f"the label {label!r} is no index from 0 to {count - 1}, and none is 0, so the labels "
            "seem to count from 1. Subtract 1 from all of them, or write the classes' names: "
            "correcting this row alone would leave the rest off by one."
        )
    if kind == "auto" and numbers <= set(range(count)):
        return (
            f"the label {label!r} is no class name, and with the classes {listing(names, 12)} "
            "numbers could be names or indices. Write the classes' names, or set "
            "inputs.labels=index if 0 means the first of these, 1 the second, and so on."
        )
    if kind == "index":
        return f"the label {label!r} is no index from 0 to {count - 1}. Correct it."
    return (
        f"the label {label!r} is not one of the classes {listing(names, 12)}. "
        "Correct it, or check the label map."
    )


def _are_indices(table: Table, given: list[str], classes: _Classes) -> bool:
    """Names win. Where most labels are indices, the odd ones out are the mistake to point at."""
    indices = sum(classes.by_index(label) is not None for label in given)
    stored = table.columns["label"].type
    if table.is_npz and pa.types.is_integer(stored) and indices == len(given):
        return True  # whole numbers beside an array of scores are its column indices
    names = sum(classes.by_name(label) is not None for label in given)
    return not classes.ambiguous and names < len(given) and indices >= max(len(given) / 2, names)


def _is_no_answer(label: str, classes: _Classes) -> bool:
    """A word such as `unsure`, or -1. Other numbers and near misses point to a fault."""
    if classes.by_name(label) is not None or plain(label) in map(plain, classes.names):
        return False
    return (value := value_of(label)) is None or value < 0


def read_labels(
    table: Table,
    classes: Sequence[str],
    kind: LabelKind,
    *,
    lone: bool = False,
    optional: bool = False,
) -> Labels:
    """With `optional`, rows may lack a label, or have one that names no class."""
    known, labels = _Classes(classes, lone), written_labels(table)
    if labels is None:
        return Labels(_one_hot(table, classes, optional), "name" if known.ambiguous else "auto")
    counts = dict(zip(labels.names, np.bincount(labels.codes).tolist(), strict=True))
    aside = {name: n for name, n in counts.items() if optional and _is_no_answer(name, known)}
    given = [name for name in labels.names if name not in aside]
    if not given and len(words := [name for name in aside if name]) >= max(len(classes), 3):
        raise InputError(
            f"{table.path}: none of the labels {listing(words)} is one of the classes "
            f"{listing(classes, 12)}. Check the label column and the label map."
        )
    chosen = kind == "auto" and known.ambiguous
    if kind == "auto" and _are_indices(table, given, known):
        kind = "index"
    indices = []
    for code, label in enumerate(labels.names):
        index = known.by_index(label) if kind == "index" else known.by_name(label)
        if index is None and optional and value_of(label) is None:
            index = known.by_name(label)  # a reviewer's answer, where the study had indices
        if index is None and label not in aside:
            problem = _problem(label, counts[label], given, known, kind)
            table.refuse(int((labels.codes == code).argmax()), problem)
        indices.append(-1 if index is None else index)
    aside.pop("", None)
    read_as: LabelKind = "index" if kind == "index" else "name"
    found = np.array(indices, np.intp)[labels.codes]
    other = [*map(known.by_name if kind == "index" else known.by_index, labels.names)]
    otherwise = np.array(other, np.intp)[labels.codes] if chosen and None not in other else None
    return Labels(found, read_as if known.ambiguous else "auto", aside, otherwise)


def reading_of(table: Table, names: Columns, labels: Labels) -> Reading:
    shadowed = [name for name in names.renames.values() if f"other_{name}" in table.columns]
    return Reading(names, labels.kind, tuple(shadowed))


def has_labels(table: Table) -> bool:
    return "label" in table.columns or bool(one_hot_columns(list(table.columns)))
