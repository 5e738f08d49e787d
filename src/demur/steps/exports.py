"""The row-by-row results: decisions, and the scored split as records that can be served."""

from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from demur.files import writing
from demur.inputs.dataset import Dataset, parquet_writer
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
    """In the order of the input, in which each side is already. They are merged piece by piece."""
    places = [np.asarray(side["_row"]) for side in sides]
    edges = np.arange(0, max(each[-1] for each in places) + ROWS_AT_ONCE + 1, ROWS_AT_ONCE)
    cuts = [pairwise(np.searchsorted(each, edges).tolist()) for each in places]
    with writing(path), parquet_writer(path, sides[0].drop_columns("_row").schema) as writer:
        for spans in zip(*cuts, strict=True):
            parts = (side[start:stop] for side, (start, stop) in zip(sides, spans, strict=True))
            piece = pa.concat_tables(parts)
            order = np.argsort(np.asarray(piece["_row"]), kind="stable")
            writer.write_table(piece.drop_columns("_row").take(order))


def write_records(path: Path, data: Dataset) -> None:
    fields = _ids(data) | data.label_columns()
    if data.signature.has_fields:
        fields["predicted"] = data.rows["_value"]
    RecordTable(data.signature, data.scores, fields, data.quality).write(path)
