"""The columns that manifests and saved predictions share: ids, sources and extras."""

from collections.abc import Collection
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from demur.inputs.dataset import codes
from demur.inputs.table import Table, flags
from demur.statistics.arrays import Ints


def _require_filled(table: Table, name: str, column: Any) -> None:
    empty = flags(pc.equal(column, ""))
    if empty.any():
        table.refuse(int(empty.argmax()), f"{name} is empty. Fill it in on every row.")


def _require_distinct(table: Table, images: Any) -> None:
    image = codes(pc.replace_substring_regex(images, r"^(\./)+", ""))
    repeated = image != np.arange(len(image))
    if repeated.any():
        row = int(repeated.argmax())
        table.refuse(
            row,
            f"the image {images[row].as_py()!r} is repeated from row {table.numbers[image[row]]}. "
            "Keep one row an image, and give different images different names.",
        )


def image_rows(table: Table, labels: Ints, skip: Collection[str] = ()) -> Any:
    """The `rows` of a Dataset. Absent names and ids are made from the row's place, from 0."""
    text = {name: table.text(name) for name in table.columns if name not in {*skip, "label"}}
    for name in ("image", "receipt_id"):
        if name in text:
            _require_filled(table, name, text[name])
    place = np.arange(len(table))
    if "image" in text:
        text["image"] = pc.replace_substring(text["image"], "\\", "/")
        _require_distinct(table, text["image"])
    else:
        text["image"] = pa.array(place).cast(pa.string())
    text.setdefault("receipt_id", text["image"])
    text.setdefault("source", pa.repeat("", len(table)))
    ordered = {name: text[name] for name in sorted(text)}
    return pa.table({**ordered, "_row": table.numbers, "_label": labels.astype(np.int32)})
