"""The columns that manifests and saved predictions share: ids, sources and extras."""

from collections.abc import Collection
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from demur.errors import listing
from demur.inputs.cells import flags, is_numeric
from demur.inputs.dataset import codes
from demur.inputs.table import Table
from demur.serving.reading import QUALITY_PREFIX, respellings
from demur.statistics.arrays import Ints
from demur.statistics.splitting import first_spellings

PLACEHOLDERS = (
    *("n/a", "na", "n.a.", "#n/a", "<na>", "nan", "null", "\\n", "none", "nil"),
    *("unknown", "missing", "undefined", "tbd", "-", "--", "?"),
)
# A receipt with this many times the usual number of rows is more likely a stand-in for "no id".
OUTSIZED = 25
ONE_ROW_AN_IMAGE = "Keep one row an image, and give different images different names."
ONE_ROW_A_FIELD = (
    "Keep one row a field. Where a picture has several of a kind, number them, as in item_1 and "
    "item_2, so that a reviewer can tell which is meant."
)


def require_filled(table: Table, name: str, column: Any) -> None:
    empty = flags(pc.equal(column, ""))
    if empty.any():
        table.refuse(int(empty.argmax()), f"{name} is empty. Fill it in on every row.")


def _require_distinct(table: Table, images: Any, fields: Ints | None) -> None:
    dotted = pc.any(pc.starts_with(images, "./")).as_py()
    image = codes(pc.replace_substring_regex(images, r"^(\./)+", "") if dotted else images)
    if fields is not None and len(image):
        image = codes(pa.array(image * (int(fields.max()) + 1) + fields))
    repeated = image != np.arange(len(image))
    if repeated.any():
        row = int(repeated.argmax())
        what, remedy = f"the image {images[row].as_py()!r}", ONE_ROW_AN_IMAGE
        if fields is not None:
            what, remedy = f"the field {table.cell('field', row)!r} of {what}", ONE_ROW_A_FIELD
        table.refuse(row, f"{what} is repeated from row {table.numbers[image[row]]}. {remedy}")


def shared_placeholder(table: Table) -> tuple[int, str] | None:
    """The first of several rows whose receipt id only says that there is none, and the problem."""
    receipt, names = table.encoded("receipt_id")
    blank = pc.is_in(pc.ascii_lower(names), pa.array(PLACEHOLDERS, names.type))
    sizes = np.bincount(receipt) * flags(blank)
    if sizes.max() < 2:
        return None
    code = int(sizes.argmax())
    return int((receipt == code).argmax()), (
        f"receipt_id is {names[code].as_py()!r} on {sizes[code]:,} rows, which would count as one "
        "receipt. Give each receipt an id of its own."
    )


def _check_receipts(table: Table) -> None:
    if found := shared_placeholder(table):
        table.refuse(*found)
    receipt, names = table.encoded("receipt_id")
    sizes = np.bincount(receipt)
    if sizes.max() >= OUTSIZED and sizes.max() >= OUTSIZED * np.median(sizes):
        table.notes.append(
            f"The receipt {names[int(sizes.argmax())].as_py()!r} has {sizes.max():,} rows, where "
            f"most have about {np.median(sizes):.0f}. If that id stands for 'none', give those "
            "receipts their own ids."
        )


def _sources(table: Table) -> Any:
    """Spellings that differ only in case or spacing become the commonest of them."""
    source, names = table.encoded("source")
    listed, sizes = names.to_pylist(), np.bincount(source)
    usual = respellings(name for _, name in sorted(zip(-sizes, listed, strict=True)))
    if not usual:
        return table.text("source")
    table.notes.append(
        f"The sources {listing(usual)} differ only in case or spelling from "
        f"{listing(dict.fromkeys(usual.values()))}, and were counted as those."
    )
    return pa.array([usual.get(name, name) for name in listed], names.type).take(source)


def _measure(table: Table, name: str) -> Any:
    """A quality_ column as numbers if most of its filled cells are, and otherwise as text."""
    values = table.numbers_in([name])[:, 0]
    if is_numeric(table.columns[name]):
        return pa.array(values)
    filled = flags(pc.not_equal(table.text(name), "")).sum()
    return pa.array(values) if 2 * np.isfinite(values).sum() > filled else table.text(name)


def image_names(table: Table, *, blanks: bool = False, fields: Ints | None = None) -> Any:
    """With forward slashes, and none twice, unless for different `fields`.

    With `blanks`, rows may go without a name.
    """
    images = pc.replace_substring(table.text("image"), "\\", "/")
    if blanks:
        named = np.flatnonzero(flags(pc.not_equal(images, "")))
        part = table.only(named, *["field"] * (fields is not None))
        _require_distinct(part, images.take(named), None if fields is None else fields[named])
    else:
        require_filled(table, "image", images)
        _require_distinct(table, images, fields)
    return images


def image_rows(
    table: Table,
    labels: Ints,
    skip: Collection[str] = (),
    *,
    measures: bool = False,
    fields: Ints | None = None,
) -> Any:
    """The `rows` of a Dataset. Absent names and ids are made from the row's place, from 0.

    With `measures`, the quality_<name> columns that hold numbers stay numbers.
    """
    columns = {
        name: _measure(table, name)
        if measures and name.startswith(QUALITY_PREFIX)
        else table.text(name)
        for name in table.columns
        if name != "label" and name not in skip
    }
    if "receipt_id" in columns:
        require_filled(table, "receipt_id", columns["receipt_id"])
    if "image" in columns:
        columns["image"] = image_names(table, fields=fields)
    else:
        columns["image"] = pa.array(np.arange(len(table))).cast(pa.string())
    if "receipt_id" in columns:
        _check_receipts(table)
    ids = columns.setdefault("receipt_id", columns["image"])
    if not pc.all(pc.string_is_ascii(ids)).as_py():
        columns["receipt_id"] = pa.array(first_spellings(ids.to_pylist()), ids.type)
    columns["source"] = _sources(table) if "source" in columns else pa.repeat("", len(table))
    ordered = {name: columns[name] for name in sorted(columns)}
    return pa.table({**ordered, "_row": table.numbers, "_label": labels.astype(np.int32)})
