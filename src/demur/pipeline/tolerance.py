"""Whether two outputs that are not the same bytes say the same thing."""

import csv
import json
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from demur.config_base import flatten
from demur.files import read_json, visible_files
from demur.inputs.dataset import Signature, map_logits
from demur.statistics.blocks import spans

# Processors differ in the last bits of float32 logits, and all later figures inherit that.
RELATIVE = ABSOLUTE = 1e-4
# Drawn from outputs that are compared, with numbers rounded for display.
DISPLAY_ONLY = (".html", ".svg", ".txt")
# A value such as 14.20 is text, however much it looks like a number.
TEXT_COLUMNS = ("label", "predicted")


def _close(old: Any, new: Any) -> bool:
    return bool(np.allclose(old, new, RELATIVE, ABSOLUTE, equal_nan=True))


def _leaves(value: Any) -> Any:
    if isinstance(value, list):
        value = dict(enumerate(value))
    return {str(k): _leaves(v) for k, v in value.items()} if isinstance(value, dict) else value


def _number(cell: str) -> float | str:
    try:
        return float(cell) if "." in cell or "e-" in cell else cell
    except ValueError:
        return cell


def _values(path: Path) -> dict[str, Any]:
    if path.suffix == ".json":
        return flatten(_leaves(json.loads(path.read_bytes())))
    with path.open(encoding="utf-8", newline="") as file:
        rows = enumerate(csv.DictReader(file), 2)
        return {
            f"row {n}, {key}": cell if key in TEXT_COLUMNS else _number(cell)
            for n, row in rows
            for key, cell in row.items()
        }


def _in_values(old: Path, new: Path) -> str | None:
    before, after = _values(old), _values(new)
    for key in {**before, **after}:
        a, b = before.get(key), after.get(key)
        numbers = isinstance(a, float) and isinstance(b, float)
        if key != "checksum" and not (_close(a, b) if numbers else a == b):
            return f"{key} was {a!r} and is now {b!r}"
    return None


def _in_logits(old: Path, new: Path) -> str | None:
    before, after = map_logits(old), map_logits(new)
    if before.shape != after.shape:
        return f"the shape was {before.shape} and is now {after.shape}"
    what, signature = "logits", new.with_name("signature.json")
    if signature.is_file() and read_json(signature, Signature).stated:
        if not np.array_equal(before[:, 0], after[:, 0]):
            return "a row has another class or field"
        what = "confidences"
    for span in spans(before):
        if not _close(before[span], after[span]):
            return f"{what} moved by {np.abs(before[span] - after[span]).max():.2g} or more"
    return None


def _in_table(old: Path, new: Path) -> str | None:
    before, after = pq.read_table(old), pq.read_table(new)
    if before.shape != after.shape or before.column_names != after.column_names:
        return "its rows or columns changed"
    for name, a, b in zip(before.column_names, before.columns, after.columns, strict=True):
        if not (_close(a, b) if pa.types.is_floating(a.type) else a.equals(b)):
            return f"the column {name.lstrip('_')} changed"
    return None


def first_difference(old: Path, new: Path) -> str | None:
    """What differs beyond tolerance between two files or folders, if anything does."""
    if old.is_dir():
        names = list(visible_files(old))
        if names != list(visible_files(new)):
            return "it holds other files"
        found = ((name, first_difference(old / name, new / name)) for name in names)
        return next((f"{name}: {difference}" for name, difference in found if difference), None)
    if old.suffix in DISPLAY_ONLY:
        return None
    try:
        return {".npy": _in_logits, ".parquet": _in_table}.get(old.suffix, _in_values)(old, new)
    except (ValueError, AttributeError):
        return "it cannot be read"
