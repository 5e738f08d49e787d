"""The row-by-row results: decisions, and the scored split as records that can be served."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from demur.inputs.cells import roomy
from demur.inputs.dataset import REPEATING, Dataset
from demur.serving.decisions import Decisions
from demur.statistics.arrays import Floats, Ints

VALUES_AT_ONCE, ROWS_AT_ONCE = 1 << 22, 1 << 17


def _named(codes: Ints, names: Sequence[str]) -> Any:
    """Text that is spelt out only when it is written."""
    return pa.DictionaryArray.from_arrays(codes.astype(np.int32), pa.array(names))


def _writer(path: Path, schema: Any) -> Any:
    return pq.ParquetWriter(path, schema, use_dictionary=list(REPEATING), write_statistics=False)


def prediction_rows(side: str, data: Dataset, decisions: Decisions, nll: Floats) -> Any:
    classes = data.signature.classes
    return pa.table(
        {
            **{name: data.rows[name] for name in ("image", "receipt_id", "source")},
            "split": _named(np.zeros(len(data), np.intp), [side]),
            "label": _named(data.labels, classes),
            "predicted": _named(decisions.predicted_index, classes),
            "confidence": decisions.confidence,
            "accepted": decisions.accepted,
            "nll": nll,
            "group": data.rows["_cluster"],
            "_row": data.rows["_row"],
        }
    )


def write_predictions(path: Path, sides: Sequence[Any]) -> None:
    """In the order of the input."""
    table = pa.concat_tables(sides)
    table = pa.table([roomy(each) for each in table.columns], table.column_names).combine_chunks()
    # A stable sort merges the sides, each of which is in order already.
    order = np.argsort(np.asarray(table["_row"]), kind="stable")
    table = table.drop_columns("_row")
    plain = pa.schema([(f.name, getattr(f.type, "value_type", f.type)) for f in table.schema])
    with _writer(path, plain) as writer:
        for start in range(0, len(order), ROWS_AT_ONCE):
            writer.write_table(table.take(order[start : start + ROWS_AT_ONCE]).cast(plain))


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
    step = min(VALUES_AT_ONCE // data.logits.shape[1] + 1, ROWS_AT_ONCE)
    with _writer(path, _records(data, slice(1)).schema) as writer:
        for start in range(0, len(data), step):
            writer.write_table(_records(data, slice(start, start + step)))
