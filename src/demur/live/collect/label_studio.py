"""Reviewers' answers from Label Studio's exports: JSON, JSON-MIN and CSV."""

import json
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from demur.errors import InputError
from demur.inputs.cells import read_utf8
from demur.inputs.table import Table
from demur.live.collect.given import KEYS, Given
from demur.live.decide.label_studio import CONTROL
from demur.statistics.arrays import as_text

FLAT_KEYS = (*KEYS, "id", "annotation_id", "annotator", "created_at", "updated_at")


@dataclass(frozen=True)
class _Annotation:
    """`labels` is empty if it answers only the team's own questions."""

    labels: list[str]
    reviewer: str
    answered_at: str
    ground_truth: bool = False


@dataclass(frozen=True)
class _Task:
    number: str
    data: dict[str, Any]
    annotations: list[_Annotation]


def _labels(value: Any) -> list[str]:
    """What a control holds, whether it is buttons or a list with a search box."""
    if isinstance(value, list):
        return [label for each in value for label in _labels(each)]
    if isinstance(value, dict) and "taxonomy" in value:
        return _labels([path[-1] for path in value["taxonomy"]])
    if isinstance(value, dict) and "choices" in value:
        return _labels(value["choices"])
    return [text] if (text := as_text(value)) else []


def _annotation(labels: Any, person: Any, record: dict[str, Any]) -> _Annotation:
    """A person is a user's number, or in some exports a whole account."""
    if isinstance(person, dict):
        person = person.get("email") or person.get("id")
    time = as_text(record.get("updated_at") or record.get("created_at"))
    return _Annotation(_labels(labels), as_text(person), time, record.get("ground_truth") is True)


def _task(record: dict[str, Any], position: int) -> _Task:
    """From the full export, or from a flat one, which has a record for each annotation."""
    number = as_text(record.get("id")) or str(position)
    if "item" in record or "data" not in record:
        own = _annotation(record.get(CONTROL), record.get("annotator"), record)
        return _Task(number, record, [own] if own.labels or record.get("annotation_id") else [])
    annotations = []
    for each in record.get("annotations", ()):
        if not each.get("was_cancelled") and each["result"]:
            values = [part["value"] for part in each["result"] if part.get("from_name") == CONTROL]
            annotations.append(_annotation(values, each.get("completed_by"), each))
    return _Task(number, dict(record["data"]), annotations)


def _given(tasks: list[_Task], path: Path) -> Iterator[Given]:
    """Where a task has a ground truth, the other annotations are passed over."""
    made = [(as_text(task.data.get("item")), each) for task in tasks for each in task.annotations]
    if made and not any(each.labels for _, each in made):
        raise InputError(
            f"{path} has annotations, but none of them answers the control named {CONTROL!r}. "
            "Keep that name in the project's labelling config."
        )
    settled = {item for item, each in made if each.ground_truth and each.labels}
    for task in tasks:
        item, image, receipt = (as_text(task.data.get(key)) for key in KEYS[:3])
        # demur's tasks have an item and no image, so that is a question of the team's own.
        image = "" if item else image
        answers = [
            (label, each.reviewer, each.answered_at)
            for each in task.annotations
            for label in each.labels
            if each.ground_truth or item not in settled
        ]
        for answer in answers or [("", "", "")]:
            yield Given(f"task {task.number}", item, image, receipt, *answer)


def from_json(path: Path) -> Iterator[Given]:
    content = read_utf8(path)
    try:
        tasks = [_task(record, position) for position, record in enumerate(json.loads(content), 1)]
    except (ValueError, RecursionError, TypeError, AttributeError, LookupError):
        raise InputError(
            f"{path} is not an export of Label Studio. Export it as JSON, JSON-MIN or CSV."
        ) from None
    return _given(tasks, path)


def is_export(table: Table) -> bool:
    return {"annotation_id", "annotator", "item"} <= table.columns.keys()


def from_csv(table: Table) -> Iterator[Given]:
    columns = {key: table.text(key).to_pylist() for key in FLAT_KEYS if key in table.columns}
    tasks = []
    for position, cells in enumerate(zip(*columns.values(), strict=True), 1):
        record = dict(zip(columns, cells, strict=True))
        # Any answer but a single button's is written as JSON.
        if record.get(CONTROL, "").startswith(('[{"', '{"')):
            with suppress(ValueError, RecursionError, TypeError, LookupError):
                record[CONTROL] = _labels(json.loads(record[CONTROL]))
        tasks.append(_task(record, position))
    return _given(tasks, table.path)
