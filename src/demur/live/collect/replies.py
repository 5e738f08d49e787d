"""Reviewers' answers, from a filled queue or from one of Label Studio's exports."""

import math
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from pathlib import Path

from demur.errors import InputError, listing
from demur.inputs.labels import LabelMap, value_of
from demur.inputs.table import read_table
from demur.live.collect.answers import Answer
from demur.live.collect.given import KEYS, Given
from demur.live.collect.label_studio import from_csv, from_json, is_export
from demur.live.decide.batch_folder import ITEM, DecidedBatch, now
from demur.live.decide.label_studio import choice
from demur.live.decide.queue import RECHECK
from demur.live.decide.sheets import entries_of
from demur.policy.wrong import NONE_OF_THESE
from demur.serving.reading import Columns, plain
from demur.statistics.arrays import as_text
from demur.statistics.splitting import composed

NO_ANSWER = ("unsure", "not_sure", "unclear", "unreadable", "?")
MOST_LISTED = 30
NOT_QUEUED = "not in this batch's queue"
DISPUTED = ("first_answer", "first_reviewer", "second_answer", "second_reviewer")
REVIEWER_COLUMNS = ("reviewer", "reviewed_by", "annotator")


@dataclass(frozen=True)
class Line:
    """An answer as it was written, with the other cells of its row in a sheet."""

    given: Given
    others: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Reply:
    """An answer to one row of a batch. Its `kind` says whether to the queue or to a recheck.

    A row of the sheet of disputes `settles` one.
    """

    row: int
    answer: Answer
    file: Path
    place: str
    settles: bool = False


@dataclass(frozen=True)
class Replies:
    """By batch id, for each batch that a file has rows of. `others` counts answers to the rest."""

    of_batch: dict[str, list[Reply]] = field(default_factory=dict)
    others: Counter[str] = field(default_factory=Counter)
    problems: list[str] = field(default_factory=list)


def read_answers(path: Path) -> list[Line]:
    if path.suffix.lower() == ".json":
        return [*map(Line, from_json(path))]
    table = read_table(path, ["label"], Columns())
    if table.faults:
        table.refuse_faults()
    if is_export(table):
        return [*map(Line, from_csv(table))]
    if not {"item", "image"} & table.columns.keys():
        raise InputError(f"{path} has no column 'image' or 'item'. Keep the queue's columns.")
    columns, lines = {name: table.text(name).to_pylist() for name in table.columns}, []
    who = next(filter(columns.__contains__, REVIEWER_COLUMNS), "reviewer")
    for at, number in enumerate(table.numbers.tolist()):
        cells = {name: column[at] for name, column in columns.items()}
        own = [cells.pop(name, "") for name in (*KEYS, who, "answered_at")]
        lines.append(Line(Given(f"row {number}", *own), cells))
    return lines


def _as_saved(written: str, own: str) -> bool:
    """Whether a spreadsheet could have made `written` of `own`, as it makes 7 of 007."""
    written, own = composed(written), composed(own)
    if written in ("", own, f"'{own}") or written.casefold() == own.casefold():
        return True
    try:
        tolerance = 1e-2 if "e+" in written.lower() else 1e-14
        return math.isclose(float(written.replace(",", ".")), float(own), rel_tol=tolerance)
    except ValueError:
        return all(re.fullmatch(r"\d+([-/.:]\d+)+( [\d:]+)?", text) for text in (written, own))


def _as_typed(name: str) -> str:
    """Without the control characters, which nobody can see or type."""
    return plain(re.sub(r"[\x00-\x1f\x7f]", "", name))


def _class_of(label: str, classes: Sequence[str]) -> str | None:
    """By name alone, since a reviewer knows of no index. It must fit just one class."""
    for spell in (str, choice, plain, _as_typed, value_of):
        for text in (label, label.removeprefix("'")):
            fitting = [name for name in classes if spell(name) == spell(text) not in (None, "")]
            if len(fitting) == 1:
                return fitting[0]
    return None


class _Queue:
    """`label_map` has further labels of the study, which reviewers may give."""

    def __init__(self, batch: DecidedBatch, label_map: LabelMap) -> None:
        self.batch, self._queued = batch, batch.queued
        self._images, self._ids = batch.column("image"), batch.column("receipt_id")
        self.classes = classes = batch.bundle.contract.classes
        known = [*classes, None]
        mapped = {**(batch.bundle.contract.label_map or {}), **label_map}
        self._mapped = {k: v for k, v in mapped.items() if k not in classes and v in known}
        self.class_of = cache(self._name)

    def _name(self, label: str) -> str | None:
        further = [*self._mapped, NONE_OF_THESE]
        if label in self._mapped:
            return label
        return _class_of(label, self.classes) or _class_of(label, further)

    @cached_property
    def _by_image(self) -> dict[str, int]:
        rows = self._queued.nonzero()[0].tolist()
        spellings = (lambda name: composed(f"'{name}"), composed, str)
        return {spell(self._images[row]): row for spell in spellings for row in rows}

    @cached_property
    def _shown(self) -> dict[int, dict[str, object]]:
        rows = self._queued.nonzero()[0]
        return dict(zip(rows.tolist(), map(vars, entries_of(self.batch, rows)), strict=True))

    def rows(self, given: Given, named: list[int]) -> list[int]:
        """None unless all the ids agree with one place in this queue. Its items have `named`."""
        image = given.image.replace("\\", "/")
        rows = named or [self._by_image.get(image, self._by_image.get(composed(image), -1))]
        if not all(0 <= row < len(self._queued) and self._queued[row] for row in rows):
            return []
        same_image = not named or _as_saved(given.image, self._images[rows[0]])
        return rows if same_image and _as_saved(given.receipt_id, self._ids[rows[0]]) else []

    def answer(self, label: str) -> Answer | None:
        """None if it is not understood."""
        if (name := self.class_of(label)) is None:
            return Answer(None) if plain(label) in NO_ANSWER else None
        if name in self._mapped:
            return Answer(self._mapped[name] or NONE_OF_THESE, study_label=name)
        return Answer(name)

    def misplaced(self, line: Line, row: int, recheck: bool, anywhere: bool) -> str | None:
        """The column with what looks like this row's answer.

        The team's own columns may hold anything, so they count only if none is `anywhere` else.
        """
        if not line.others:
            return None
        shown = self._shown[row] | ({"reason": RECHECK} if recheck else {})
        for name, cell in line.others.items():
            if name in shown:
                own = as_text(shown[name])
                rounded = name == "confidence" and cell in ("0", "1") and bool(own)
                same = _as_saved(cell, own) or (self.class_of(cell) or cell) == own
                if not same and (name == "predicted" or (self.answer(cell) and not rounded)):
                    return name
            elif not (anywhere or name in DISPUTED or cell.isdigit()) and self.class_of(cell):
                return name
        return None


def _found(given: Given, queues: Mapping[str, _Queue]) -> list[tuple[_Queue, list[int]]]:
    """The batches that have this row. Without an item, that can be several."""
    items = [ITEM.fullmatch(each) for each in given.item.split()]
    named = [each for each in items if each]
    if len(named) < len(items) or len({(each[1], each[3]) for each in named}) > 1:
        return []
    within = [queues[named[0][1]]] if named else queues.values()
    found = ((queue, queue.rows(given, [int(each[2]) for each in named])) for queue in within)
    return [(queue, rows) for queue, rows in found if rows]


def read_replies(
    paths: Sequence[Path], batches: Sequence[DecidedBatch], label_map: LabelMap, reviewer: str
) -> Replies:
    """`reviewer` gave the answers that name nobody."""
    queues, replies = {batch.label.id: _Queue(batch, label_map) for batch in batches}, Replies()
    collected_at = now()
    for path in paths:
        lines = read_answers(path)
        anywhere = any(line.given.label for line in lines)
        for line in lines:
            given, first = line.given, ITEM.fullmatch(line.given.item.partition(" ")[0])
            place = f"{path}, {given.place}" if len(paths) > 1 else given.place
            if first and first[1] not in queues:
                replies.others[first[1]] += bool(given.label)
                continue
            if len(found := _found(given, queues)) != 1:
                what = f"{given.image or given.item!r:.80} of the receipt {given.receipt_id!r}"
                where = "in several batches; keep the column 'item'" if found else NOT_QUEUED
                replies.problems.append(f"{place}: {what} is {where}")
                continue
            queue, rows = found[0]
            own = replies.of_batch.setdefault(queue.batch.label.id, [])
            recheck = first[3] if first else line.others.get("reason") == RECHECK
            if not given.label:
                if column := queue.misplaced(line, rows[0], bool(recheck), anywhere):
                    replies.problems.append(
                        f"{place}: the label is blank, but the column {column!r} has "
                        f"{line.others[column]!r:.80}; move the answers to the column 'label'"
                    )
            elif answer := queue.answer(given.label):
                who, when = given.reviewer or reviewer, given.answered_at or collected_at
                answer = replace(answer, reviewer=who, answered_at=when)
                answer = replace(answer, kind="second") if recheck else answer
                own += [Reply(row, answer, path, place, DISPUTED[0] in line.others) for row in rows]
            else:
                known = f"{listing(queue.classes, 12)}, '{NONE_OF_THESE}' or 'unsure'"
                replies.problems.append(f"{place}: the label {given.label!r:.80} is not {known}")
    return replies


def refuse_unsettled(paths: Sequence[Path], problems: Sequence[str]) -> None:
    if problems := [*dict.fromkeys(problems)]:
        more = [f"and {len(problems) - MOST_LISTED:,} more"] * (len(problems) > MOST_LISTED)
        lines = "".join(f"\n  {line}" for line in [*problems[:MOST_LISTED], *more])
        files = ", ".join(map(str, paths))
        raise InputError(f"{files}: nothing was written. Settle these, and collect again:{lines}")
