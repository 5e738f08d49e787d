"""The row-by-row results: decisions, and the scored split as records that can be served."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from demur.inputs.dataset import REPEATING, Dataset, write_parquet
from demur.serving.decisions import Decisions
from demur.statistics.arrays import Floats

VALUES_AT_ONCE = 1 << 22


def prediction_rows(side: str, data: Dataset, decisions: Decisions, nll: Floats) -> Any:
    classes = pa.array(data.signature.classes)
    return pa.table(
        {
            **{name: data.rows[name] for name in ("image", "receipt_id", "source")},
            "split": pa.repeat(side, len(data)),
            "label": classes.take(data.labels),
            "predicted": classes.take(decisions.predicted_index),
            "confidence": decisions.confidence,
            "accepted": decisions.accepted,
            "nll": nll,
            "group": data.rows["_cluster"],
            "_row": data.rows["_row"],
        }
    )


def write_predictions(path: Path, sides: Sequence[Any]) -> None:
    """In the order of the input."""
    table = pa.concat_tables(sides).combine_chunks()
    # A stable sort merges the sides, each of which is in order already.
    order = np.argsort(np.asarray(table["_row"]), kind="stable")
    write_parquet(path, table.drop_columns("_row").take(order))


def _records(data: Dataset, rows: slice) -> Any:
    signature, block = data.signature, np.ascontiguousarray(data.logits[rows].T)
    columns = {name: data.rows[name][rows] for name in ("image", "receipt_id", "source")}
    columns |= signature.label_column(data.labels[rows])
    if signature.model_revision is not None:
        columns["model_revision"] = pa.repeat(signature.model_revision, block.shape[1])
    if signature.preprocessing is not None:
        columns["preprocessing"] = pa.repeat(json.dumps(signature.preprocessing), block.shape[1])
    columns |= {name: values[rows] for name, values in data.quality.items()}
    names = [f"logit_{name}" for name in signature.classes]
    return pa.table({**columns, **dict(zip(names, block, strict=True))})


def write_records(path: Path, data: Dataset) -> None:
    step = min(VALUES_AT_ONCE // data.logits.shape[1] + 1, 1 << 17)
    schema, repeating = _records(data, slice(1)).schema, list(REPEATING)
    with pq.ParquetWriter(path, schema, use_dictionary=repeating, write_statistics=False) as writer:
        for start in range(0, len(data), step):
            writer.write_table(_records(data, slice(start, start + step)))
