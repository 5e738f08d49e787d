"""The row-by-row results: decisions, and the scored split as records that can be served."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from demur.files import writing
from demur.inputs.dataset import Dataset, in_one_piece, parquet_writer
from demur.inputs.record_table import ROWS_AT_ONCE, RecordTable
from demur.policy.wrong import are_wrong
from demur.serving.decisions import Decisions
from demur.statistics.arrays import Floats, Ints


def _named(codes: Ints, names: Sequence[str]) -> Any:
    """Text that is never spelt out row by row."""
    return pa.DictionaryArray.from_arrays(codes.astype(np.int32), pa.array(names))


def _ids(data: Dataset) -> dict[str, Any]:
    ids = {name: data.rows[name] for name in ("image", "receipt_id", "source")}
    return ids | (
        {"source": _named(data.sources.codes, data.sources.names)} if data.sources else {}
    )


def _answers(data: Dataset, decisions: Decisions) -> dict[str, Any]:
    named = _named(decisions.predicted_index, data.signature.classes)
    if not data.signature.has_fields:
        return {"label": _named(data.labels, data.signature.label_names), "predicted": named}
    return {
        "field": named,
        "label": data.rows["_true_value"],
        "predicted": data.rows["_value"],
        "correct": ~are_wrong(decisions.predicted_index, data.labels),
    }


def prediction_rows(side: str, data: Dataset, decisions: Decisions, nll: Floats) -> Any:
    return pa.table(
        {
            **_ids(data),
            "split": _named(np.zeros(len(data), np.intp), [side]),
            **_answers(data, decisions),
            "confidence": decisions.confidence,
            "accepted": decisions.accepted,
            "nll": pa.array(nll, from_pandas=True),
            "group": data.rows["_cluster"],
            "_row": data.rows["_row"],
        }
    )


def write_predictions(path: Path, sides: Sequence[Any]) -> None:
    """In the order of the input."""
    table = in_one_piece(pa.concat_tables(sides))
    # A stable sort merges the sides, each of which is in order already.
    order = np.argsort(np.asarray(table["_row"]), kind="stable")
    table = table.drop_columns("_row")
    with writing(path), parquet_writer(path, table.schema) as writer:
        for start in range(0, len(order), ROWS_AT_ONCE):
            writer.write_table(table.take(order[start : start + ROWS_AT_ONCE]))


def write_records(path: Path, data: Dataset) -> None:
    fields = _ids(data) | data.label_columns()
    if data.signature.has_fields:
        fields["predicted"] = data.rows["_value"]
    RecordTable(data.signature, data.scores, fields, data.quality).write(path)
