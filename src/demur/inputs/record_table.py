"""Records as demur writes them, in the form that `demur decide` and `demur monitor` read."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from demur.files import writing
from demur.inputs.dataset import Signature, parquet_writer
from demur.serving.contract import Contract
from demur.statistics.arrays import Array, Bools
from demur.statistics.stated import unpaired

VALUES_AT_ONCE, ROWS_AT_ONCE = 1 << 22, 1 << 17


@dataclass(frozen=True)
class RecordTable:
    """`fields` and `quality` hold a value for each row. The `rejected` rows get NaN for scores.

    Where answers are free text, `fields` has `predicted` too, and may have `field` as it was given.
    """

    model: Contract | Signature
    scores: Array
    fields: Mapping[str, Any]
    quality: Mapping[str, Array]
    rejected: Bools | None = None

    def _score_columns(self, span: slice) -> dict[str, Any]:
        classes, stated, scores = self.model.classes, self.model.stated, self.scores[span]
        rejected = None if self.rejected is None else self.rejected[span]
        if stated:
            answers = unpaired(scores)
            named = pa.array(classes).take(pa.array(answers.predicted, mask=rejected))
            confidence = pa.array(stated.written(answers.confidence), mask=rejected)
            return {stated.class_column: named, "confidence": confidence}
        if rejected is not None:
            scores = np.where(rejected[:, None], np.nan, scores)
        block = np.ascontiguousarray(scores.T, np.result_type(scores, np.float32))
        return dict(zip((f"logit_{name}" for name in classes), block, strict=True))

    def rows(self, span: slice) -> Any:
        model, count = self.model, len(self.scores[span])
        columns = {name: values[span] for name, values in self.fields.items()}
        if model.model_revision is not None:
            columns["model_revision"] = pa.repeat(model.model_revision, count)
        if model.preprocessing is not None:
            columns["preprocessing"] = pa.repeat(json.dumps(model.preprocessing), count)
        columns |= {name: values[span] for name, values in self.quality.items()}
        scores = self._score_columns(span)
        return pa.table(columns | {name: scores[name] for name in scores if name not in columns})

    def write(self, path: Path) -> None:
        step = min(VALUES_AT_ONCE // self.scores.shape[1] + 1, ROWS_AT_ONCE)
        with writing(path), parquet_writer(path, self.rows(slice(1)).schema) as writer:
            for start in range(0, len(self.scores), step):
                writer.write_table(self.rows(slice(start, start + step)))
