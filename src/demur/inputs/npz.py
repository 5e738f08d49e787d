"""An .npz file of predictions, presented as a table. Its rows are numbered from 0."""

import math
import zipfile
from collections.abc import Callable, Mapping
from pathlib import Path
from tokenize import TokenError
from typing import Any

import numpy as np
import pyarrow as pa

from demur import limits
from demur.errors import InputError
from demur.inputs.archives import DAMAGE
from demur.inputs.cells import Cells
from demur.serving.reading import FIELDS, STATED, is_score
from demur.statistics.arrays import Array, as_text

HOW_TO_SAVE = "numpy.savez('predictions.npz', logits=logits, labels=labels)"
CLASS_LISTS = ("class_names", "classes")
Shape = tuple[int, ...]
# From the arrays' names to demur's names for them.
Naming = Callable[[list[str]], list[str]]


def _declared(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> tuple[Shape, int]:
    """An array's shape, and its size in memory, from its header alone."""
    with archive.open(member) as file:
        old = np.lib.format.read_magic(file) == (1, 0)
        read = np.lib.format.read_array_header_1_0 if old else np.lib.format.read_array_header_2_0
        shape, _, dtype = read(file)
    return shape, math.prod(max(side, 1) for side in shape) * max(dtype.itemsize, 4)


def _load(path: Path, naming: Naming) -> tuple[dict[str, Array], dict[str, str]]:
    """The arrays by their own names, and demur's name for each."""
    with zipfile.ZipFile(path) as archive:
        members = {m.filename[:-4]: m for m in archive.infolist() if m.filename.endswith(".npy")}
        limits.check_columns(len(members), path)
        declared = {key: _declared(archive, member) for key, member in members.items()}
        limits.check_shape(max((s[0] for s, _ in declared.values() if s), default=0), 0, path)
        names = dict(zip(members, naming(list(members)), strict=True))
        for key, (shape, _) in declared.items():
            if is_score(names[key]):
                limits.check_shape(0, (*shape, 0, 0)[1], path)
        size, remedy = sum(size for _, size in declared.values()), "Save it with numpy.savez."
        limits.check_expansion(size, path.stat().st_size, path, remedy)
        arrays = {}
        for key, member in members.items():
            with archive.open(member) as file:
                arrays[key] = np.lib.format.read_array(file, allow_pickle=False)
    return arrays, names


def _column(values: Array) -> Any:
    """A matrix becomes a column of lists, with no copy."""
    if values.dtype.kind == "f":
        wide = values.dtype.itemsize > 4
        values = values.astype(np.float64 if wide else np.float32, copy=False)
    values = values.astype(values.dtype.newbyteorder("="), copy=False)
    if values.ndim == 2 and values.shape[1] > 1:
        return pa.chunked_array(
            [pa.FixedSizeListArray.from_arrays(values.ravel(), values.shape[1])]
        )
    column = pa.array(values.ravel())
    return column if isinstance(column, pa.ChunkedArray) else pa.chunked_array([column])


def _cells(path: Path, arrays: dict[str, Array], names: Mapping[str, str]) -> Cells:
    """Every array with one value a row becomes a column."""
    scores = [key for key in arrays if is_score(names[key])]
    lead = max(
        scores or [k for k in arrays if names[k] == "confidence"], key=lambda k: arrays[k].size
    )
    if arrays[lead].dtype.kind not in "fiub":
        raise InputError(f"{path}, {lead}: expected numbers, got {arrays[lead].dtype} values.")
    if arrays[lead].ndim not in (1, 2) or not arrays[lead].size:
        shape = arrays[lead].shape
        raise InputError(f"{path}: {lead} has the shape {shape}. Give (images, classes).")
    rows, columns, classes = len(arrays[lead]), {}, None
    for key, values in arrays.items():
        name, kind = names[key], values.dtype.kind
        if name in ("model_revision", "preprocessing") and values.size == 1:
            values = np.broadcast_to(values.ravel(), rows)
            size, remedy = rows * len(as_text(values.item(0))), f"Shorten its {name}."
            limits.check_expansion(
                size, path.stat().st_size, path, remedy, limits.UNPACKED_TEXT_BYTES
            )
        single = values.shape in ((rows,), (rows, 1)) and kind in "fiubUS"
        matrix = values.ndim == 2 and kind in "fiub" and (is_score(name) or name == "label")
        if name in CLASS_LISTS and (name == "class_names" or values.size != rows):
            classes = [as_text(each) for each in values.ravel().tolist()]
        elif (single or matrix) and len(values) == rows and values.size:
            columns[key] = _column(values)
        elif name in FIELDS or (name in STATED and not scores):
            raise InputError(
                f"{path}: {name} has the shape {values.shape}, but {lead} has {rows} rows. "
                "Give one value a row."
            )
    return Cells(list(columns), list(columns.values()), np.arange(rows), {}, classes)


def read_npz(path: Path, naming: Naming) -> Cells:
    """`naming` must refuse a file in which no array holds scores or confidences."""
    try:
        return _cells(path, *_load(path, naming))
    except (InputError, FileNotFoundError):
        raise
    except (*DAMAGE, TokenError, SyntaxError, TypeError) as error:
        raise InputError(
            f"{path} cannot be read ({error}). Write it with {HOW_TO_SAVE}, and store text as "
            "dtype str: demur never unpickles object arrays."
        ) from None
