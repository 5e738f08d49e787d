"""The logits and labels that the library's functions are given, checked."""

from typing import Any

import numpy as np

from demur.errors import InputError
from demur.statistics.arrays import (
    Array,
    Ints,
    as_column,
    as_numbers,
    refuse_first,
    with_zero_column,
)


def as_logits(values: Any) -> Array:
    """An (n, classes) array. Finiteness is checked later, block by block."""
    logits = as_numbers(values, "logits")
    if logits.size == 0:
        raise InputError("logits: there are no rows. Give one row of logits an image.")
    if logits.ndim not in (1, 2):
        raise InputError(f"logits: the shape is {logits.shape}. Give (images, classes).")
    return with_zero_column(logits) if logits.ndim == 1 or logits.shape[1] == 1 else logits


def as_labels(values: Any, rows: int, classes: int) -> Ints:
    labels = as_column(as_numbers(values, "labels"), "labels", rows)
    if labels.dtype.kind == "f" or labels.min() < 0 or labels.max() >= classes:
        remedy = f"Labels must be class indices from 0 to {classes - 1}."
        refuse_first(~np.isin(labels, np.arange(classes)), labels, "labels", remedy)
    return labels.astype(np.intp, copy=False)
