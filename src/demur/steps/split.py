"""The split step: calibration, validation and test, with no receipt on two sides."""

from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from demur.errors import InputError, listing
from demur.evaluation.outputs import Count, SplitSummary
from demur.files import write_json
from demur.inputs.cells import encoded
from demur.inputs.dataset import Dataset, categories, codes, write_dataset
from demur.inputs.table import flags
from demur.serving.reading import column_key
from demur.statistics.arrays import Ints, sum_by
from demur.statistics.blocks import Subset, spans
from demur.statistics.splitting import SIDES, TRAINING, linked, sides
from demur.steps.config import SplitConfig

LEFT_OUT = len(SIDES)
SIDE_NAMES = {
    **dict.fromkeys(("calibration", "calib", "cal"), 0),
    **dict.fromkeys(("validation", "valid", "val"), 1),
    "test": 2,
    **dict.fromkeys(TRAINING, LEFT_OUT),
}


def named_column(rows: Any, name: str, key: str) -> Any:
    """A column of the user's, which the config `key` has asked for."""
    own = [column for column in rows.column_names if column[0] != "_"]
    if column_key(name) not in own:
        raise InputError(f"{key} names {name!r}, but the data's columns are {listing(own, 20)}.")
    return rows[column_key(name)]


def _disagreement(rows: Any, within: Ints, value: Ints) -> tuple[Any, Any] | None:
    """The first two rows that share a code in `within` but differ in `value`."""
    first = np.full(within.max() + 1, len(within))
    np.minimum.at(first, within, np.arange(len(within)))
    differs = value != value[first[within]]
    if not differs.any():
        return None
    row = int(differs.argmax())
    return tuple(rows.take([first[within[row]], row]).to_pylist())


def _groups(rows: Any, receipt: Ints, name: str) -> Any:
    group = named_column(rows, name, "split.group")
    if column_key(name) == "receipt_id":
        return group
    empty = flags(pc.equal(group, ""))
    if empty.any():
        raise InputError(f"Row {rows['_row'][empty.argmax()]}: {name} is empty. Fill it in.")
    if pair := _disagreement(rows, receipt, codes(group)):
        a, b = pair
        raise InputError(
            f"Rows {a['_row']} and {b['_row']}: the receipt {a['receipt_id']!r} has the {name} "
            f"{a[column_key(name)]!r} and {b[column_key(name)]!r}. A receipt needs one group."
        )
    return group


def _with_copies(rows: Any, group: Any) -> Any:
    """Groups that share an image become one, under the first of their names."""
    if "_digest" not in rows.column_names:
        return group
    named = categories(group)
    joined = linked(named.codes, codes(rows["_digest"])).tolist()
    first: dict[int, str] = {}
    for code, name in zip(joined, named.names, strict=True):
        first[code] = min(first.get(code, name), name)
    return pa.chunked_array([pa.array([first[code] for code in joined]).take(named.codes)])


def _own_sides(rows: Any) -> Ints:
    given = categories(rows["split"])
    for code, name in enumerate(given.names):
        if name.casefold() not in SIDE_NAMES:
            raise InputError(
                f"Row {rows['_row'][(given.codes == code).argmax()]}: split is {name!r}. "
                "Write calibration, validation, test or train on every row, or drop the column."
            )
    return np.array([SIDE_NAMES[name.casefold()] for name in given.names])[given.codes]


def _refuse_leak(rows: Any, within: Any, side: Ints, what: str) -> None:
    if len(rows) and (pair := _disagreement(rows, codes(within), side)):
        a, b = pair
        raise InputError(
            f"The split column leaks: rows {a['_row']} and {b['_row']} (receipts "
            f"{a['receipt_id']!r} and {b['receipt_id']!r}) share {what}, but are in {a['split']} "
            f"and {b['split']}. Put them on one side, or drop the column."
        )


def _count(receipt: Ints) -> Count:
    return Count(int(np.count_nonzero(np.bincount(receipt))), len(receipt))


def split(data: Dataset, config: SplitConfig, out: Path) -> SplitSummary:
    rows, notes = data.rows, []
    ids = rows["receipt_id"]
    receipt, distinct_ids = encoded(ids)
    cluster = _with_copies(rows, _groups(rows, receipt, config.group))
    copies = _with_copies(rows, ids)
    if copies is not ids and (renamed := pc.unique(ids.filter(pc.not_equal(copies, ids)))):
        notes.append(
            f"Identical images stand under different receipt ids: {len(renamed):,} receipts, such "
            f"as {listing(renamed.to_pylist(), 3)}, repeat another's and stay on its side."
        )
    if "split" in rows.column_names:
        side = _own_sides(rows)
        _refuse_leak(rows, rows["receipt_id"], side, "a receipt")
        _refuse_leak(rows, copies, side, "an identical image")
        used = side != LEFT_OUT
        _refuse_leak(rows.filter(used), cluster.filter(used), side[used], f"a {config.group}")
        notes.append("The data's own split column was used.")
    else:
        code, names = (receipt, distinct_ids) if cluster.equals(ids) else encoded(cluster)
        side = sides(names.to_pylist(), config.salt, config.calibration, config.validation)[code]
    if "_trained" in rows.column_names:
        same = codes(copies)
        side[(sum_by(same, flags(rows["_trained"])) > 0)[same]] = LEFT_OUT
    counts = {name: _count(receipt[side == index]) for index, name in enumerate(SIDES)}
    trained = _count(receipt[side == LEFT_OUT])
    if trained.receipts:
        notes.append(
            f"{trained.receipts:,} receipts ({trained.images:,} images) that the model was trained "
            "on were left out."
        )
    internal = [name for name in ("_digest", "_trained") if name in rows.column_names]
    rows = rows.drop_columns(internal).append_column("_cluster", cluster)
    for name in SIDES:
        if not counts[name].images:
            sizes = ", ".join(f"{count.receipts:,} {side}" for side, count in counts.items())
            raise InputError(
                f"The {name} split is empty (receipts: {sizes}, {trained.receipts:,} trained on). "
                "Add receipts that the model has not seen, or change the split column or shares."
            )

    for index, name in enumerate(SIDES):
        part = Subset(data.logits, np.flatnonzero(side == index))
        blocks = (part[span] for span in spans(part, 1))
        write_dataset(out / name, blocks, part.dtype, rows.take(part.rows), data.signature)
    summary = SplitSummary(counts, trained, config.group, notes)
    write_json(out / "summary.json", summary)
    return summary
