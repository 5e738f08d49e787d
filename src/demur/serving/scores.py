"""How scores are written and turned into logits, alike for auditing and for serving."""

import json
import re
from typing import Any

import numpy as np

from demur.statistics.arrays import Array, as_text

# A probability of exactly 0 becomes the smallest positive float, whose logarithm is finite.
SMALLEST = 5e-324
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


def log_probabilities(probabilities: Array, floor: float | None) -> Array:
    logits: Array = np.log(np.maximum(probabilities.astype(np.float64), floor or SMALLEST))
    return logits


def with_complement(lone: Array) -> Array:
    """A binary model's lone probability p stands for (1 - p, p)."""
    return np.column_stack([1 - lone.astype(np.float64), lone])
