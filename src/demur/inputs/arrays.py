"""An .npz file of predictions, presented as a table and a matrix of scores."""

import zipfile
import zlib
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa

from demur import limits
from demur.errors import InputError, listing
from demur.inputs.table import Columns, Table
from demur.statistics.arrays import Array, as_numbers, as_text

SCORE_KINDS = {"logits": "logit", "probabilities": "prob"}


@dataclass(frozen=True)
class Arrays:
    table: Table
    kind: str
    scores: Array
    classes: list[str] | None


def _check_size(path: Path, archive: zipfile.ZipFile, name: str) -> None:
    """From the array's header, before any of it is read."""
    with archive.open(f"{name}.npy") as file:
        if np.lib.format.read_magic(file) == (1, 0):
            shape = (*np.lib.format.read_array_header_1_0(file)[0], 1, 1)
            limits.check_shape(shape[0], shape[1], path)


def _load(path: Path) -> dict[str, Array]:
    try:
        with zipfile.ZipFile(path) as archive:
            for name in SCORE_KINDS:
                if f"{name}.npy" in archive.namelist():
                    _check_size(path, archive, name)
        with np.load(path, allow_pickle=False) as arrays:
            return {name: np.asarray(arrays[name]) for name in arrays.files}
    except InputError:
        raise
    except (OSError, ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(
            f"{path} cannot be read ({error}). Write it with numpy.savez, and store text as "
            "dtype str: demur never unpickles object arrays."
        ) from None


def _column(values: Array) -> object:
    if values.dtype.kind == "S":
        values = np.char.decode(values, errors="replace")
    return pa.chunked_array([values.astype(np.int8) if values.dtype.kind == "b" else values])


def read_arrays(path: Path, own: Columns) -> Arrays:
    """Every array with one value a row becomes a column. Rows are numbered from 0."""
    arrays = {own.standard(key): values for key, values in _load(path).items()}
    if "labels" in arrays:
        arrays.setdefault("label", arrays.pop("labels"))
    for standard in own.renames.values():
        if standard not in arrays:
            raise InputError(f"{path} has no {getattr(own, standard)!r}, only {listing(arrays)}.")
    name = next((name for name in SCORE_KINDS if name in arrays), None)
    if name is None:
        raise InputError(
            f"{path} holds {listing(arrays)}. Name the scores `logits` or `probabilities`."
        )
    scores = as_numbers(arrays.pop(name), f"{path}, {name}")
    if scores.ndim not in (1, 2) or not scores.size:
        raise InputError(f"{path}: {name} has the shape {scores.shape}. Give (images, classes).")
    rows, names = len(scores), arrays.pop("class_names", None)
    classes = None if names is None else [as_text(c) for c in names.astype(str).ravel().tolist()]
    columns = {}
    for key, values in arrays.items():
        if key in ("model_revision", "preprocessing") and values.size == 1:
            values = np.broadcast_to(values.ravel(), rows)
        if values.shape in ((rows,), (rows, 1)) and values.dtype.kind in "fiubUS":
            columns[key] = _column(values.ravel())
        elif key in ("label", "receipt_id", "source", "image", "split"):
            raise InputError(
                f"{path}: {key} has the shape {values.shape}, but {name} has {rows} rows. "
                "Give one value a row."
            )
    scores = scores.reshape(rows, -1)
    scores = scores.astype(np.result_type(scores.dtype, np.float32), copy=False)
    return Arrays(Table(path, columns, np.arange(rows), {}), SCORE_KINDS[name], scores, classes)
