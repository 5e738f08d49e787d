"""How scores are written and found in a record, alike for auditing and for serving."""

import json
import math
import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from demur.serving.checked import Breach, Fault
from demur.serving.reading import KINDS, PACKED, SCORE_COLUMN, plain
from demur.statistics.arrays import Array, as_array, as_text
from demur.statistics.misreading import Kind

NUMBER = r"[+-]?(?:(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:e[+-]?[0-9]+)?|inf|infinity|nan)"
TRUTH = {"false": 0, "true": 1}
NO_VALUE = re.compile(r"|#.*|n\.?/?a\.?|<na>|nan|null|none|nil|missing|unknown|[-?.]+", re.I)
_NUMBER = re.compile(NUMBER, re.IGNORECASE)
_PRINTED = re.compile(r"(?:tensor\(|array\()?[\[(]+([^\[\]]*?)[\])]+(?:, *\w+=.*\))?", re.DOTALL)
_NUMPY_SCALAR = re.compile(r"np\.float\d+\(([^()]*)\)")


def stated_classes(declared: Any) -> list[str] | None:
    """A record's `classes` field, which is a list or JSON text. Anything else is a ValueError."""
    if not isinstance(declared, list | tuple | np.ndarray) and not as_text(declared):
        return None
    try:
        listed = json.loads(declared) if isinstance(declared, str) else declared
        return [as_text(name) for name in listed]
    except (TypeError, RecursionError) as error:
        raise ValueError(error) from None


def is_word(value: object) -> bool:
    """Text that is neither a number, in any notation, nor a mark for a missing one."""
    if not isinstance(value, str) or NO_VALUE.fullmatch(text := value.strip()):
        return False
    return not (_NUMBER.fullmatch(text) or re.match(r"\W*\d[\d.,\s]*(e\W?\d+)?\W*$", text, re.I))


def as_number(value: Any) -> float:
    """NaN for what is no number. Python alone would read 1_0 as ten."""
    if isinstance(value, str):
        value = value.strip().replace("\N{MINUS SIGN}", "-")
        if not _NUMBER.fullmatch(value):
            return np.nan
    try:
        return float(value)
    except (ValueError, TypeError, OverflowError):
        return np.nan


def unpacked(text: str) -> Any:
    """The list or mapping in a cell: as JSON, or as Python, numpy or torch print one."""
    text = text.strip()
    if text.startswith("{"):
        for spelling in (text, text.replace("'", '"')):
            try:
                return json.loads(spelling)
            except (ValueError, RecursionError):
                continue
    elif printed := _PRINTED.fullmatch(_NUMPY_SCALAR.sub(r"\1", text)):
        inner = printed[1].strip().removesuffix(",")
        pieces = inner.split(",") if "," in inner else inner.split()
        pieces = [piece.strip().strip('"').lower() for piece in pieces]
        return [as_number(TRUTH.get(piece, piece)) for piece in pieces]
    return text


class Layout(NamedTuple):
    """What a row of scores is: its kind, its length and the classes that it names, if any."""

    kind: Kind
    width: int
    names: tuple[str, ...] | None


def _flat(record: Mapping[str, Any], kind: Kind, classes: Sequence[str]) -> dict[str, Any]:
    """The kind's fields by the class that they name, less those that only share the prefix."""
    flat = {
        match[2] or "": value
        for key, value in record.items()
        if key.startswith(kind) and (match := SCORE_COLUMN.fullmatch(key))
    }
    for name in [name for name, value in flat.items() if isinstance(value, str)]:
        if name and is_word(flat[name]) and plain(name) not in map(plain, classes):
            del flat[name]
    return {name: value for name, value in flat.items() if name} if len(flat) > 2 else flat


def _find(record: Mapping[str, Any], classes: Sequence[str]) -> tuple[Kind, Any]:
    for kind in KINDS:
        flat = _flat(record, kind, classes)
        for field in [field for field in PACKED if PACKED[field] == kind]:
            value = record.get(field)
            absent = value is None or (isinstance(value, float) and math.isnan(value))
            if len(flat) < 2 and not absent:
                return kind, value
        if flat:
            return kind, flat.get("", flat) if len(flat) == 1 else flat
    raise Breach(Fault.MISSING_FIELD, "logits")


def scores_of(
    record: Mapping[str, Any], stated: Sequence[str] | None, classes: Sequence[str]
) -> tuple[Layout, Array]:
    """`stated` is the order that the record gives for a list, and `classes` are the model's."""
    kind, values = _find(record, classes)
    values = unpacked(values) if isinstance(values, str) else values
    if isinstance(values, Mapping):
        stated, values = [as_text(name) for name in values], list(values.values())
    try:
        scores = np.atleast_1d(as_array(values, "logits"))
    except (ValueError, TypeError, OverflowError):
        scores = np.array([""])
    if scores.dtype.kind not in "fiub":
        listed = values if isinstance(values, list | tuple) else scores.ravel().tolist()
        numbers = [as_number(value) for value in listed]
        if scores.size == 1 and math.isnan(numbers[0]):
            raise Breach(Fault.NON_FINITE_LOGIT, "the scores are not all numbers")
        scores = np.array(numbers) if scores.ndim == 1 else scores
    if scores.ndim != 1:
        raise Breach(Fault.WRONG_CLASS_COUNT, f"the scores have the shape {scores.shape}")
    return Layout(kind, len(scores), None if stated is None else tuple(stated)), scores
