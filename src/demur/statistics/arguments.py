"""The logits and labels that the library's functions are given, checked."""

import warnings
from typing import Any

import numpy as np

from demur.errors import DemurWarning, InputError
from demur.statistics.agreement import UNRELATED, association, masked_rows
from demur.statistics.arrays import (
    Array,
    Ints,
    are_one_hot,
    as_column,
    as_numbers,
    refuse_first,
    with_zero_column,
)
from demur.statistics.misreading import misreading


def as_logits(values: Any) -> Array:
    """An (n, classes) array. Finiteness is checked later, block by block."""
    logits = as_numbers(values, "logits")
    if logits.size == 0:
        raise InputError("logits: there are no rows. Give one row of logits an image.")
    if logits.ndim not in (1, 2):
        raise InputError(f"logits: the shape is {logits.shape}. Give (images, classes).")
    logits = logits.reshape(len(logits), -1)
    if problem := misreading(logits, "logit"):
        warnings.warn(problem, DemurWarning, stacklevel=3)
    return with_zero_column(logits) if logits.shape[1] == 1 else logits


def as_labels(values: Any, rows: int, classes: int) -> Ints:
    """Class indices, from indices or from one-hot rows."""
    labels = as_numbers(values, "labels")
    if labels.shape == (rows, classes):
        remedy = "A row of labels must be one-hot: one 1, and 0 for every other class."
        refuse_first(~are_one_hot(labels), labels, "labels", remedy)
        labels = labels.argmax(axis=1)
    labels = as_column(labels, "labels", rows)
    if labels.dtype.kind == "f" or labels.min() < 0 or labels.max() >= classes:
        remedy = f"Labels must be class indices from 0 to {classes - 1}."
        if labels.min() == 1 and labels.max() == classes:
            remedy += " These seem to count from 1, so subtract 1 from all of them."
        elif labels.min() < 0:
            remedy += " Rows with a negative label look unlabelled, so leave them out."
        refuse_first(~np.isin(labels, np.arange(classes)), labels, "labels", remedy)
    return labels.astype(np.intp, copy=False)


def as_fit_labels(values: Any, logits: Array) -> Ints:
    """Labels that a temperature can be fitted to: never ruled out, and related to the logits."""
    labels = as_labels(values, *logits.shape)
    if len(masked := masked_rows(logits, labels)):
        raise InputError(
            f"logits: the true class of row {masked[0]} is masked with "
            f"{logits[masked[0], labels[masked[0]]]:g} (as in {len(masked):,} rows in all), which "
            "would decide the temperature alone. Correct those labels, or give unmasked logits."
        )
    if association(logits, labels).refuted:
        raise InputError(UNRELATED)
    return labels
