"""Reviewers' answers from Label Studio's exports: JSON, JSON-MIN and CSV."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from demur.errors import InputError
from demur.inputs.cells import read_utf8
from demur.inputs.table import Table
from demur.live.collect.given import KEYS, Given
from demur.statistics.arrays import as_text

FLAT_KEYS = (*KEYS, "annotator", "updated_at")


def _answers(task: dict[str, Any]) -> Iterator[tuple[Any, Any, Any]]:
    """Label, reviewer and time, from the full export or from the minimal one."""
    if "data" not in task:
        label = task.get("label")
        for each in label["choices"] if isinstance(label, dict) else [label]:
            yield each, task.get("annotator"), task.get("updated_at")
    for annotation in task.get("annotations", ()):
        for result in () if annotation.get("was_cancelled") else annotation["result"]:
            for each in result["value"].get("choices", ()):
                yield each, annotation.get("completed_by"), annotation.get("updated_at")


def from_json(path: Path) -> Iterator[Given]:
    content = read_utf8(path)
    try:
        for number, task in enumerate(json.loads(content), 1):
            ids = [task.get("data", task).get(key) for key in KEYS[:3]]
            for answer in [*_answers(task)] or [("",)]:
                yield Given(f"task {task.get('id', number)}", *map(as_text, [*ids, *answer]))
    except (ValueError, RecursionError, TypeError, AttributeError, KeyError):
        raise InputError(
            f"{path} is not an export of Label Studio. Export it as JSON, JSON-MIN or CSV."
        ) from None


def is_export(table: Table) -> bool:
    return {"annotation_id", "annotator", "item"} <= table.columns.keys()


def from_csv(table: Table) -> Iterator[Given]:
    blank = [""] * len(table)
    columns = [table.text(key).to_pylist() if key in table.columns else blank for key in FLAT_KEYS]
    for number, *cells in zip(table.numbers.tolist(), *columns, strict=True):
        yield Given(f"row {number}", *cells)
