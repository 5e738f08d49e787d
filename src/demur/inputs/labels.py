"""Labels, written as class names, indices or one-hot rows, to class indices."""

import difflib
import json
import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pyarrow as pa

from demur.errors import InputError, listing
from demur.inputs.config import InputsConfig
from demur.inputs.header import ONE_HOT_PREFIX, one_hot_columns
from demur.inputs.rows import PLACEHOLDERS
from demur.inputs.score_columns import first_cells, list_matrix
from demur.inputs.table import Table
from demur.policy.wrong import NONE_OF_THESE, UNLABELLED, UNSURE, Match, in_classes
from demur.serving.reading import Columns, LabelKind, Reading, column_key, plain
from demur.serving.scores import TRUTH, as_number, unpacked
from demur.serving.stated import class_key
from demur.statistics.arrays import Bools, Ints, are_one_hot
from demur.statistics.categories import Categories

WRAPPED = re.compile(r"(?:tensor\(|np\.\w+\(|\[)?(.*?)(?:,0*)?[)\]]?", re.DOTALL)
LabelMap = Mapping[str, str | None]
ONE_HOT_LACKING = "A class without a score needs a column of class names, and inputs.label_map."
MOST_SLIPS, MOST_COMPARED = 2, 200
NUMBERED = re.compile(r"\D*([0-9]{1,9})\D*")


def whole_number(text: str) -> int | None:
    """In any spelling, such as 2, +2, 2,0, 2.0e+00 or tensor(2)."""
    number = as_number(match[1] if (match := WRAPPED.fullmatch(text)) else text)
    return int(number) if abs(number) < 1e9 and number.is_integer() else None


def value_of(text: str) -> int | None:
    """1, 1.0 and True are one value, which exports spell as they like."""
    return TRUTH.get(text.casefold(), whole_number(text))


@dataclass(frozen=True)
class Labels:
    """`kind` is how numbers were read, or "auto" where the classes leave no doubt about that.

    An index is UNLABELLED, or a place among the model's classes and then those that it is
    `lacking`. `unsure` counts the words that stood for no answer. `otherwise` is the reading that
    demur passed over, where it had to choose between two.
    """

    indices: Ints
    kind: LabelKind
    lacking: list[str] = field(default_factory=list)
    unsure: dict[str, int] = field(default_factory=dict)
    otherwise: Ints | None = None


@dataclass(frozen=True)
class _Classes:
    """`lone` says that the second class is the positive one of a binary model.

    A model that states its answers has a `match` by which they are compared with labels.
    """

    names: Sequence[str]
    lone: bool
    match: Match | None = None

    @cached_property
    def _by_key(self) -> dict[str, int]:
        return {class_key(name, self.match or "exact"): at for at, name in enumerate(self.names)}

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
        if self.match and (key := class_key(label, self.match)) in self._by_key:
            return self._by_key[key]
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
            table.refuse(
                int(given[0]), f"{problem} Give the class's name or index. {ONE_HOT_LACKING}"
            )
        rows[given] = found
    else:
        columns = [ONE_HOT_PREFIX + column_key(name) for name in classes]
        texts = [table.categories(name) for name in columns]
        values = [np.array([value_of(n or "0") for n in t.names], float)[t.codes] for t in texts]
        rows = np.column_stack(values)
    blank = ~rows.any(axis=1) & optional
    if (bad := ~are_one_hot(rows) & ~blank).any():
        problem = "the label is not one-hot. Give one class a 1, and every other class a 0."
        table.refuse(int(bad.argmax()), f"{problem} {ONE_HOT_LACKING}")
    return np.where(blank, UNLABELLED, rows.argmax(axis=1))


def _slip(label: str, given: list[str], classes: _Classes, kind: LabelKind) -> str | None:
    """What went wrong, if a label that names no class looks like a fault and not a new class."""
    count, names = len(classes.names), classes.names
    numbers = {whole_number(each) for each in given}
    if alike := [name for name in names if plain(name) == plain(label) and kind != "index"]:
        return (
            f"the label {label!r} differs only in case or spelling from the class "
            f"{alike[0]!r}. Spell it one way throughout."
        )
    if count in numbers and numbers <= set(range(1, count + 1)) and kind != "name":
        return (
            f"the label {label!r} is no index from 0 to {count - 1}, and none is 0, so the labels "
            "seem to count from 1. Subtract 1 from all of them, or write the classes' names: "
            "correcting this row alone would leave the rest off by one. If it is a class that the "
            "model lacks, map it to null in inputs.label_map."
        )
    if kind == "auto" and numbers <= set(range(count)):
        return (
            f"the label {label!r} is no class name, and with the classes {listing(names, 12)} "
            "numbers could be names or indices. Write the classes' names, or set "
            "inputs.labels=index if 0 means the first of these, 1 the second, and so on. If it is "
            "a class that the model lacks, map it to null in inputs.label_map."
        )
    return None


def _unknown(label: str, rows: int, classes: _Classes, kind: LabelKind) -> str:
    if _is_blank(label, classes):
        return (
            f"the label is {label or 'empty'}, as on {rows:,} rows in all, which look unlabelled. "
            "Label them, delete them, or set inputs.unlabelled=true if they are a fair draw of "
            "your receipts."
        ) + " If it is the first of two classes, write 0." * (
            bool(label) and len(classes.names) == 2
        )
    if _is_unsure(label, classes):
        return f"the label is {label!r}, which is no answer. Label the row, or delete it."
    known = f"not one of the classes {listing(classes.names, 12)}"
    known = f"no index from 0 to {len(classes.names) - 1}" if kind == "index" else known
    return (
        f"the label {label!r} is {known}. Correct it if it is a slip. If it is a true class, "
        f"say what this model calls it in inputs.label_map, or that it lacks it: "
        f"{{{json.dumps(label, ensure_ascii=False)}: null}}."
    )


def _are_indices(table: Table, given: list[str], classes: _Classes) -> bool:
    """Names win. Where most labels are indices, the odd ones out are the mistake to point at."""
    indices = sum(classes.by_index(label) is not None for label in given)
    stored = table.columns["label"].type
    if table.is_npz and pa.types.is_integer(stored) and indices == len(given):
        return True  # whole numbers beside an array of scores are its column indices
    names = sum(classes.by_name(label) is not None for label in given)
    return not classes.ambiguous and names < len(given) and indices >= max(len(given) / 2, names)


def _is_blank(label: str, classes: _Classes) -> bool:
    """Empty, or a negative number such as -1, which is how an array says that."""
    return classes.by_name(label) is None and (not label or (value_of(label) or 0) < 0)


def _is_unsure(label: str, classes: _Classes) -> bool:
    words = (UNSURE, *PLACEHOLDERS)
    return label.casefold() in words and plain(label) not in map(plain, classes.names)


def _mapped(
    table: Table, written: Sequence[str], classes: _Classes, label_map: LabelMap, live: bool
) -> dict[str, int | None]:
    """The labels that the map or NONE_OF_THESE settles: each one's class, or None if lacking."""
    keys, targets = _Classes([*label_map], False), [*label_map.values()]
    for label, target in label_map.items():
        if target is not None and classes.by_name(target) is None:
            raise InputError(
                f"inputs.label_map maps {label!r} to {target!r}, but the model's classes are "
                f"{listing(classes.names, 12)}. Give one of those, or null if it has no such class."
            )
    places = {label: at for label in written if (at := keys.by_name(label)) is not None}
    unused = [key for at, key in enumerate(label_map) if at not in places.values()]
    if unused and not live:
        raise InputError(
            f"inputs.label_map names {listing(unused)}, but the labels in {table.path} are "
            f"{listing(sorted(filter(None, written)), 20)}. Correct the map."
        )
    nameless = [n for n in written if plain(n) == plain(NONE_OF_THESE) and n not in classes.names]
    return dict.fromkeys(nameless) | {
        label: None if (target := targets[at]) is None else classes.by_name(target)
        for label, at in places.items()
    }


def read_labels(
    table: Table,
    classes: Sequence[str],
    kind: LabelKind,
    label_map: LabelMap | None = None,
    *,
    lone: bool = False,
    blanks: bool = False,
    live: bool = False,
    match: Match | None = None,
) -> Labels:
    """With `blanks`, rows may lack a label.

    In a study, a label that names no class is refused, since it is usually a slip. In `live`
    records it is a class that the model lacks, and a word such as `unsure` is no label.
    """
    known, labels = _Classes(classes, lone, match), written_labels(table)
    if labels is None:
        if label_map and not live:
            raise InputError(f"inputs.label_map needs names, but {table.path} has one-hot labels.")
        return Labels(_one_hot(table, classes, blanks), "name" if known.ambiguous else "auto")
    counts = dict(zip(labels.names, np.bincount(labels.codes).tolist(), strict=True))
    place = _mapped(table, labels.names, known, label_map or {}, live)
    rest = [label for label in labels.names if label not in place]
    aside = [n for n in rest if (live and _is_unsure(n, known)) or (blanks and _is_blank(n, known))]
    unsure = {label: counts[label] for label in aside if label}
    given = [label for label in rest if label not in aside]
    chosen = kind == "auto" and known.ambiguous
    if kind == "auto" and _are_indices(table, given, known):
        kind = "index"
    for label in given:
        place[label] = known.by_index(label) if kind == "index" else known.by_name(label)
        if place[label] is None and live and value_of(label) is None:
            place[label] = known.by_name(label)  # a reviewer's answer, where the study had indices
        if place[label] is None and ((slip := _slip(label, given, known, kind)) or not live):
            row = int((labels.codes == labels.names.index(label)).argmax())
            table.refuse(row, slip or _unknown(label, counts[label], known, kind))
    if {*place.values()} == {None} and len(given) >= max(len(classes), 3):
        raise InputError(
            f"{table.path}: none of the labels {listing(given)} is one of the classes "
            f"{listing(classes, 12)}. Check the label column and the label map."
        )
    # Results hold names, so a lacking class cannot share one with a class of the model's.
    named = {
        n: NONE_OF_THESE if plain(n) == plain(NONE_OF_THESE) or n in classes else n for n in place
    }
    lacking = sorted({named[label] for label, at in place.items() if at is None})
    beyond = {name: len(classes) + at for at, name in enumerate(lacking)}
    indices = {label: beyond[named[label]] if at is None else at for label, at in place.items()}
    found = [indices.get(label, UNLABELLED) for label in labels.names]
    other_way = known.by_name if kind == "index" else known.by_index
    other = [other_way(n) if n in given else at for n, at in zip(labels.names, found, strict=True)]
    otherwise = np.array(other, np.intp)[labels.codes] if chosen and None not in other else None
    read_as: LabelKind = "auto" if not known.ambiguous else "index" if kind == "index" else "name"
    read_as = "name" if match else read_as
    return Labels(np.array(found, np.intp)[labels.codes], read_as, lacking, unsure, otherwise)


def further_classes(table: Table, answered: Sequence[str], config: InputsConfig) -> list[str]:
    """The true classes that a model which states its answers never gave, the commonest first.

    No list of classes says which labels are slips, so one is refused only if it looks it.
    """
    known, labels = _Classes(answered, False, config.match), table.categories("label")
    mapped, counts = _Classes(list(config.label_map or ()), False), np.bincount(labels.codes)
    further: dict[str, str] = {}
    for code in np.argsort(-counts, kind="stable").tolist():
        label = labels.names[code]
        settled = known.by_name(label) is not None or mapped.by_name(label) is not None
        no_class = _is_blank(label, known) or _is_unsure(label, known)
        if settled or no_class or plain(label) == plain(NONE_OF_THESE):
            continue
        rare = counts[code] <= MOST_SLIPS and len(answered) <= MOST_COMPARED
        if (
            rare
            and not re.search(r"\d", label)
            and (alike := difflib.get_close_matches(label, answered, 1, 0.75))
        ):
            table.refuse(
                int((labels.codes == code).argmax()),
                f"the label {label!r} is never an answer, and looks like a slip for {alike[0]!r}. "
                "Correct it. If it is a true class, say in inputs.label_map that the model lacks "
                f"it: {{{json.dumps(label, ensure_ascii=False)}: null}}. If answers are free "
                "text, add a column `field`.",
            )
        further.setdefault(class_key(label, config.match), label)
    return [*further.values()]


def require_whole_receipts(table: Table, blank: Bools, remedy: str) -> None:
    if blank.any() and "receipt_id" in table.columns:
        receipt = table.encoded("receipt_id")[0]
        if (partly := blank & np.isin(receipt, receipt[~blank])).any():
            row = int(partly.argmax())
            named = table.cell("receipt_id", row)
            table.refuse(row, f"the label is empty, but the receipt {named!r} has other {remedy}")


def study_labels(
    table: Table,
    classes: Sequence[str],
    config: InputsConfig,
    *,
    lone: bool = False,
    stated: bool = False,
) -> Labels:
    """A receipt is labelled whole or not at all, and some label is one of the model's classes."""
    labels = read_labels(
        table,
        classes,
        "name" if stated else config.labels,
        config.label_map,
        lone=lone,
        blanks=config.unlabelled,
        match=config.match if stated else None,
    )
    blank = labels.indices == UNLABELLED
    if not in_classes(labels.indices, len(classes)).any():
        raise InputError(f"{table.path}: no row is labelled with one of the model's classes.")
    if blank.any() and np.ptp(labels.indices[~blank]) == 0:
        raise InputError(
            f"{table.path}: all the labelled rows are of one class, so the blank or negative "
            "labels seem to stand for another. If the labels are -1 and 1, write 0 for -1."
        )
    require_whole_receipts(
        table, blank, "images with labels. Label all of a receipt's images, or none."
    )
    return labels


def reading_of(table: Table, names: Columns, labels: Labels) -> Reading:
    shadowed = [name for name in names.renames.values() if f"other_{name}" in table.columns]
    return Reading(names, labels.kind, tuple(shadowed))


def has_labels(table: Table) -> bool:
    return "label" in table.columns or bool(one_hot_columns(list(table.columns)))
