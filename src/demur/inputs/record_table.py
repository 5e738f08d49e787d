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

VALUES_AT_ONCE, ROWS_AT_ONCE = 1 << 22, 1 << 17


@dataclass(frozen=True)
class RecordTable:
    """`fields` and `quality` hold a value for each row. The `rejected` rows get NaN for logits."""

    model: Contract | Signature
    logits: Array
    fields: Mapping[str, Any]
    quality: Mapping[str, Array]
    rejected: Bools | None = None

    def rows(self, span: slice) -> Any:
        model, logits = self.model, self.logits[span]
        if self.rejected is not None:
            logits = np.where(self.rejected[span, None], np.nan, logits)
        columns = {name: values[span] for name, values in self.fields.items()}
        if model.model_revision is not None:
            columns["model_revision"] = pa.repeat(model.model_revision, len(logits))
        if model.preprocessing is not None:
            columns["preprocessing"] = pa.repeat(json.dumps(model.preprocessing), len(logits))
        columns |= {name: values[span] for name, values in self.quality.items()}
        block = np.ascontiguousarray(logits.T, np.result_type(logits, np.float32))
        names = [f"logit_{name}" for name in model.classes]
        return pa.table(columns | dict(zip(names, block, strict=True)))

    def write(self, path: Path) -> None:
        step = min(VALUES_AT_ONCE // self.logits.shape[1] + 1, ROWS_AT_ONCE)
        with writing(path), parquet_writer(path, self.rows(slice(1)).schema) as writer:
            for start in range(0, len(self.logits), step):
                writer.write_table(self.rows(slice(start, start + step)))
