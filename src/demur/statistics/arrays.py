"""Turn lists, numpy arrays and torch tensors into checked numpy arrays."""

import math
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from demur.errors import InputError

Array = NDArray[Any]
Floats = NDArray[np.float64]
Ints = NDArray[np.intp]
Bools = NDArray[np.bool_]


def as_array(values: Any, name: str) -> Array:
    if hasattr(values, "detach"):
        values = values.detach().cpu()
        if "bfloat16" in str(values.dtype):  # numpy has no such type
            values = values.float()
    try:
        return np.asarray(values)
    except ValueError:
        raise InputError(f"{name}: the rows differ in length. Give a rectangular array.") from None


def as_numbers(values: Any, name: str) -> Array:
    array = as_array(values, name)
    if array.dtype.kind == "O" and all(v is None or isinstance(v, Real) for v in array.flat):
        array = array.astype(np.float64)
    if array.dtype.kind not in "fiub":
        raise InputError(f"{name}: expected numbers, got {array.dtype} values. Convert them first.")
    return array


def with_zero_column(lone: Array) -> Array:
    """A binary model's lone logit z stands for (0, z)."""
    return np.column_stack([np.zeros_like(lone), lone])


def are_one_hot(rows: Array) -> Bools:
    return np.asarray(((rows == 1).sum(axis=1) == 1) & ((rows != 0).sum(axis=1) == 1))


def as_column(array: Array, name: str, rows: int) -> Array:
    if array.ndim == 2 and array.shape[1] == 1:
        array = array[:, 0]
    if array.shape != (rows,):
        raise InputError(
            f"{name}: the shape is {array.shape}, but there are {rows} rows. Give one value a row."
        )
    return array


def refuse_first(bad: Bools, values: Array, name: str, remedy: str) -> None:
    if bad.any():
        row = int(bad.argmax())
        raise InputError(f"{name}: row {row} is {values[row]}. {remedy}")


def as_outcomes(confidence: Any, correct: Any) -> tuple[Floats, Bools]:
    """Float64 confidences in [0, 1], and whether each answer was right."""
    scores = as_numbers(confidence, "confidence")
    if scores.size == 0:
        raise InputError("confidence: there are no rows. Give one confidence an image.")
    scores = as_column(scores, "confidence", len(np.atleast_1d(scores)))
    if not (scores.min() >= 0 and scores.max() <= 1):
        remedy = "Confidences lie from 0 to 1; get them from demur.confidences(logits, T)."
        refuse_first(~((scores >= 0) & (scores <= 1)), scores, "confidence", remedy)
    right = as_column(as_numbers(correct, "correct"), "correct", len(scores))
    if right.dtype.kind != "b":
        refuse_first((right != 0) & (right != 1), right, "correct", "Give true or false, 1 or 0.")
    return scores.astype(np.float64, copy=False), right.astype(np.bool_, copy=False)


def as_temperature(value: Any, name: str = "T") -> float:
    number = as_numbers(value, name)
    if number.size != 1 or not 0 < number.item() < math.inf:
        raise InputError(f"{name} is {value}. A temperature is one finite number above 0.")
    return float(number.item())


def as_text(value: object) -> str:
    """An id or a name as text: empty when absent, and 7 and 7.0 alike as '7'."""
    if isinstance(value, str):
        return value.strip()
    if isinstance(value, bytes):
        try:
            return value.decode().strip()
        except UnicodeError:
            return value.hex()
    if isinstance(value, float | np.floating):
        return "" if math.isnan(value) else str(value).removesuffix(".0")
    return "" if value is None or str(value) == "<NA>" else str(value)


def as_codes(values: Any, name: str, rows: int) -> Ints:
    """Number the distinct ids from 0."""
    ids = as_column(as_array(values, name), name, rows)
    if ids.dtype.kind not in "iu":
        texts = np.array([as_text(value) for value in np.asarray(values, dtype=object).flat])
        refuse_first(texts == "", np.full(rows, "empty"), name, "Every row needs an id.")
        ids = texts
    return recode(ids)


def recode(ids: Array) -> Ints:
    """Number the distinct values from 0, in their order. Dense integers need no sort."""
    if ids.dtype.kind == "i" and len(ids) and ids.min() >= 0 and ids.max() < 32 * len(ids):
        present = np.zeros(int(ids.max()) + 1, np.bool_)
        present[ids] = True
        distinct, codes = np.flatnonzero(present), np.empty(len(present), np.intp)
        codes[distinct] = np.arange(len(distinct))
        return codes[ids]
    return np.unique(ids, return_inverse=True)[1]


def members(codes: Ints, count: int) -> list[Ints]:
    """The rows that hold each of the codes 0 to count - 1."""
    order = np.argsort(codes.astype(np.min_scalar_type(count)), kind="stable")
    return np.split(order, np.cumsum(np.bincount(codes, minlength=count))[:-1])


def sum_by(codes: Ints, values: Array | None = None, count: int = 0) -> Floats:
    return np.bincount(codes, values, minlength=count).astype(np.float64, copy=False)
