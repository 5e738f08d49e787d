"""Reviewers' answers from Label Studio's exports: JSON, JSON-MIN and CSV."""

import json
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from demur.errors import InputError
from demur.inputs.cells import read_utf8
from demur.inputs.table import Table
from demur.live.collect.given import KEYS, NEW_CLASS, Given, Stored
from demur.live.decide.label_studio import ASKED, CONFIRMED, CONTROL, MARK, OTHER_CLASS, VALUE
from demur.policy.wrong import NONE_OF_THESE
from demur.statistics.arrays import as_text

FLAT_KEYS = (*KEYS, "id", "annotation_id", "annotator", "created_at", "updated_at")
AS_JSON = ('[{"', '{"choices"', '{"taxonomy"', '{"text"')
FIELD_CONTROL = re.compile(f"(?:{VALUE}|{MARK})[0-9]{{1,9}}")


@dataclass(frozen=True)
class _Annotation:
    """`labels` has the answers by control, and none if only the team's own questions got one."""

    labels: dict[str, list[str]]
    reviewer: str
    answered_at: str
    ground_truth: bool = False


@dataclass(frozen=True)
class _Task:
    number: str
    data: dict[str, Any]
    annotations: list[_Annotation]


def _labels(value: Any) -> list[str]:
    """What a control holds, whether it is buttons, a list with a search box or a box for text."""
    if isinstance(value, list):
        return [label for each in value for label in _labels(each)]
    if isinstance(value, dict) and "taxonomy" in value:
        return _labels([path[-1] for path in value["taxonomy"]])
    if isinstance(value, dict) and value.keys() & {"choices", "text"}:
        return _labels(value.get("choices", value.get("text")))
    return [text] if (text := as_text(value)) else []


def _is_control(name: str, data: dict[str, Any]) -> bool:
    return bool(FIELD_CONTROL.fullmatch(name)) if ASKED in data else name in (CONTROL, OTHER_CLASS)


def _annotation(
    results: Iterable[tuple[str, Any]], data: dict[str, Any], person: Any, record: dict[str, Any]
) -> _Annotation:
    """A person is a user's number, or in some exports a whole account."""
    if isinstance(person, dict):
        person = person.get("email") or person.get("id")
    time = as_text(record.get("updated_at") or record.get("created_at"))
    labels: dict[str, list[str]] = {}
    for name, value in results:
        if _is_control(name, data) and (found := _labels(value)):
            labels.setdefault(name, []).extend(found)
    return _Annotation(labels, as_text(person), time, record.get("ground_truth") is True)


def _task(record: dict[str, Any], position: int) -> _Task:
    """From the full export, or from a flat one, which has a record for each annotation."""
    number = as_text(record.get("id")) or str(position)
    if "item" in record or "data" not in record:
        own = _annotation(record.items(), record, record.get("annotator"), record)
        return _Task(number, record, [own] if own.labels or record.get("annotation_id") else [])
    annotations = []
    for each in record.get("annotations", ()):
        if not each.get("was_cancelled") and each["result"]:
            results = [
                (as_text(part.get("from_name")), part.get("value")) for part in each["result"]
            ]
            annotations.append(_annotation(results, record["data"], each.get("completed_by"), each))
    return _Task(number, dict(record["data"]), annotations)


def _answers(task: _Task, labels: dict[str, list[str]]) -> Iterator[tuple[str, str, str]]:
    """The item, the label and any confirmation of each."""
    item = as_text(task.data.get("item"))
    if ASKED not in task.data:
        named = [f"{NEW_CLASS} {name}" for name in labels.get(OTHER_CLASS, ())]
        picked = [each for each in labels.get(CONTROL, ()) if not (named and each == NONE_OF_THESE)]
        yield from ((item, label, "") for label in (*picked, *named))
        return
    for at, own in enumerate(item.split()):
        marks, values = labels.get(f"{MARK}{at}", []), labels.get(f"{VALUE}{at}", [])
        said = [*values, *(mark for mark in marks if mark != CONFIRMED)]
        confirm = "x" * (CONFIRMED in marks)
        yield from ((own, label, confirm) for label in said or [""] * bool(confirm))


def _given(tasks: list[_Task], path: Path, stored: Stored) -> Iterator[Given]:
    """Where a task has a ground truth, the other annotations are passed over."""
    made = [each for task in tasks for each in task.annotations]
    of_fields = any(ASKED in task.data for task in tasks)
    if made and not any(each.labels for each in made):
        name = f"{VALUE}0" if of_fields else CONTROL
        raise InputError(
            f"{path} has annotations, but none of them answers the control named {name!r}. "
            "Keep that name in the project's labelling config."
        )
    truths = ((task, each) for task in tasks for each in task.annotations if each.ground_truth)
    settled = {item for task, each in truths for item, *_ in _answers(task, each.labels)}
    for task in tasks:
        item, image, receipt = (as_text(task.data.get(key)) for key in KEYS[:3])
        # demur's tasks have an item and no image, so that is a question of the team's own.
        image = "" if item else image
        blank = Given(f"task {task.number}", item, image, receipt, label="", stored=stored)
        answers = [
            replace(
                blank,
                item=own,
                label=label,
                confirm=confirm,
                reviewer=each.reviewer,
                answered_at=each.answered_at,
            )
            for each in task.annotations
            for own, label, confirm in _answers(task, each.labels)
            if each.ground_truth or own not in settled
        ]
        yield from answers or [blank]


def from_json(path: Path) -> Iterator[Given]:
    content = read_utf8(path)
    try:
        tasks = [_task(record, position) for position, record in enumerate(json.loads(content), 1)]
    except (ValueError, RecursionError, TypeError, AttributeError, LookupError):
        raise InputError(
            f"{path} is not an export of Label Studio. Export it as JSON, JSON-MIN or CSV."
        ) from None
    return _given(tasks, path, Stored.EXACT)


def is_export(table: Table) -> bool:
    return {"annotation_id", "annotator", "item"} <= table.columns.keys()


def from_csv(table: Table) -> Iterator[Given]:
    controls = [name for name in table.columns if _is_control(name, table.columns)]
    keys = [key for key in (*FLAT_KEYS, ASKED, *controls) if key in table.columns]
    columns = {key: table.text(key).to_pylist() for key in keys}
    tasks = []
    for position, cells in enumerate(zip(*columns.values(), strict=True), 1):
        record = dict(zip(columns, cells, strict=True))
        # Any answer but a single button's is written as JSON.
        for name in (name for name in controls if record[name].startswith(AS_JSON)):
            with suppress(ValueError, RecursionError, TypeError, LookupError):
                record[name] = _labels(json.loads(record[name]))
        tasks.append(_task(record, position))
    return _given(tasks, table.path, Stored.UNKNOWN)
