"""The table formats by their file endings, and JSON Lines, which needs little code."""

import json
import re
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pyarrow as pa

from demur import limits
from demur.errors import InputError
from demur.inputs.cells import BrokenRow, Cells, IsHeader, NoHeader, cell_text, read_utf8
from demur.inputs.delimited import read_delimited
from demur.inputs.parquet import read_parquet
from demur.inputs.workbook import read_xlsx

JSON_LINES = (".jsonl", ".ndjson")


def _object(line: bytes) -> dict[str, str] | None:
    try:
        record = json.loads(line.decode())
        cells = {key: cell_text(value) for key, value in record.items()}
        # JSON can spell half of a surrogate pair, which is no text.
        "".join([*cells, *cells.values()]).encode()
    except (ValueError, RecursionError, AttributeError):
        return None
    return cells


def read_json_lines(path: Path, is_header: IsHeader) -> Cells:
    content, faults = read_utf8(path), {}
    lines = {n: line for n, line in enumerate(content.splitlines(), 1) if line.strip()}
    limits.check_shape(len(lines), 0, path)
    records = []
    for number, line in lines.items():
        if (record := _object(line)) is None:
            problem = "not a JSON object; JSON Lines holds one whole object a line"
            text = line.decode()
            faults[number] = BrokenRow(problem, [*text.split('"'), *re.split("[:,}]", text)])
        records.append(record or {})
    header = list({key: None for record in records for key in record})
    if not is_header(header):
        if faults:
            raise InputError(f"{path}, row {min(faults)}: {faults[min(faults)].problem}.")
        raise NoHeader(header)
    limits.check_columns(len(header), path)
    remedy = "Give every line the same keys."
    limits.check_expansion(8 * len(header) * len(records), len(content), path, remedy)
    columns = [  # null where a line lacks the key
        pa.chunked_array([[record.get(key) for record in records]], pa.large_string())
        for key in header
    ]
    return Cells(header, columns, np.array(list(lines), np.intp), faults)


READERS: dict[str, Callable[[Path, IsHeader], Cells]] = {
    ".csv": read_delimited,
    ".tsv": read_delimited,
    ".txt": read_delimited,
    ".parquet": read_parquet,
    **dict.fromkeys(JSON_LINES, read_json_lines),
    ".xlsx": read_xlsx,
}
