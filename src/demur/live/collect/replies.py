"""Reviewers' answers, from a filled queue or from one of Label Studio's exports."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from pathlib import Path

from demur.errors import InputError, listing
from demur.files import write_text
from demur.inputs.cells import cell_text, is_numeric
from demur.inputs.labels import LabelMap, value_of
from demur.inputs.reshaping import is_made_of
from demur.inputs.table import Table, read_table
from demur.inputs.workbook import sheets_of
from demur.live.collect.answers import Answer, ReviewAnswers
from demur.live.collect.given import KEYS, NEW_CLASS, Given, Stored, Unclear, says_unsure
from demur.live.collect.label_studio import from_csv, from_json, is_export
from demur.live.collect.values import Values, is_marked
from demur.live.decide.batch_folder import ITEM, DecidedBatch, now
from demur.live.decide.label_studio import ASKED, choice
from demur.live.decide.queue import RECHECK
from demur.live.decide.sheets import CONFIRM, entries_of
from demur.policy.wrong import NONE_OF_THESE
from demur.serving.reading import Columns, plain
from demur.serving.scores import as_number
from demur.statistics.arrays import as_text
from demur.statistics.splitting import composed

MOST_LISTED, WIDEST_SHOWN = 30, 11
PROBLEMS = "problems.txt"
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


def _table(path: Path) -> Table:
    try:
        return read_table(path, ["label"], Columns())
    except InputError:
        with suppress(InputError):  # Label Studio's export of fields has other columns
            return read_table(path, [ASKED, "annotation_id", "annotator", "item"], Columns())
        raise


def _stored(table: Table) -> list[Stored]:
    """Of each row's label."""
    if table.path.suffix.lower() != ".xlsx":
        column = table.columns["label"]
        return [Stored.NUMBER if is_numeric(column) else Stored.UNKNOWN] * len(table)
    header, at = [*table.own_names], table.standard_names.index("label")
    sheet = next(
        rows
        for rows in sheets_of(table.path).values()
        if any([*map(cell_text, row[: len(header)])] == header for row in rows)
    )
    kinds = {str: Stored.TEXT, int: Stored.NUMBER, float: Stored.NUMBER}
    return [kinds.get(type(sheet[number - 1][at]), Stored.OTHER) for number in table.numbers]


def read_answers(path: Path) -> list[Line]:
    if path.suffix.lower() == ".json":
        return [*map(Line, from_json(path))]
    table = _table(path)
    if table.faults:
        table.refuse_faults()
    if is_export(table):
        return [*map(Line, from_csv(table))]
    if not {"item", "image"} & table.columns.keys():
        raise InputError(f"{path} has no column 'image' or 'item'. Keep the queue's columns.")
    columns, lines = {name: table.text(name).to_pylist() for name in table.columns}, []
    who = next(filter(columns.__contains__, REVIEWER_COLUMNS), "reviewer")
    for at, (number, stored) in enumerate(zip(table.numbers.tolist(), _stored(table), strict=True)):
        cells = {name: column[at] for name, column in columns.items()}
        own = [cells.pop(name, "") for name in (*KEYS, who, "answered_at")]
        own += [cells.get(name, "") for name in ("field", CONFIRM)]
        lines.append(Line(replace(Given(f"row {number}", *own), stored=stored), cells))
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


def _new_class(label: str) -> str:
    return label[len(NEW_CLASS) :].strip() if label.lower().startswith(NEW_CLASS) else ""


def _further_classes(batch: DecidedBatch) -> Iterable[str]:
    """What the model answered in the rejects, and what reviewers have named before."""
    rejects = batch.records((batch.predicted_index < 0).nonzero()[0])
    earlier = (each for answers in ReviewAnswers.load(batch).history.values() for each in answers)
    named = [*(each.study_label for each in earlier), *(each["predicted"] for each in rejects)]
    return filter(None, dict.fromkeys(named))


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
        if (stated := batch.bundle.contract.stated) and not stated.fields:
            self._admit(_further_classes(batch))

    def _admit(self, names: Iterable[str]) -> None:
        """Where the list of classes is open, reviewers may give these too."""
        for name in names:
            if not (self._name(name) or says_unsure(name)):
                self._mapped[name] = None
        self.class_of.cache_clear()

    def begin(self, lines: Sequence[tuple[Line, int]]) -> None:
        """Look over a file's lines for this batch, each with its row, before any is read."""
        if self.batch.bundle.contract.stated:
            self._admit(filter(None, (_new_class(line.given.label) for line, _ in lines)))

    def is_answered(self, given: Given) -> bool:
        return bool(given.label)

    def _name(self, label: str) -> str | None:
        further = [*self._mapped, NONE_OF_THESE]
        if label in self._mapped:
            return label
        return _class_of(label, self.classes) or _class_of(label, further)

    @cached_property
    def _by_image(self) -> dict[tuple[str, str], int]:
        rows = self._queued.nonzero()[0].tolist()
        spellings = (lambda name: composed(f"'{name}"), composed, str)
        return {
            (spell(self._images[row]), self._field(row)): row for spell in spellings for row in rows
        }

    def _field(self, row: int) -> str:
        return plain(self.batch.column("field")[row]) if self.batch.has_fields else ""

    @cached_property
    def _shown(self) -> dict[int, dict[str, object]]:
        rows = self._queued.nonzero()[0]
        return dict(zip(rows.tolist(), map(vars, entries_of(self.batch, rows)), strict=True))

    def rows(self, given: Given, named: list[int]) -> list[int]:
        """None unless all the ids agree with one place in this queue. Its items have `named`."""
        image = given.image.replace("\\", "/")
        own, found = plain(given.field) * self.batch.has_fields, self._by_image
        rows = named or [found.get((image, own), found.get((composed(image), own), -1))]
        if not all(0 <= row < len(self._queued) and self._queued[row] for row in rows):
            return []
        same_image = not named or _as_saved(given.image, self._images[rows[0]])
        same_image &= _as_saved(own, self._field(rows[0]))
        return rows if same_image and _as_saved(given.receipt_id, self._ids[rows[0]]) else []

    def _understood(self, label: str) -> Answer | None:
        """None if it is not understood."""
        if (name := self.class_of(label)) is None:
            return Answer(None) if says_unsure(label) else None
        if name in self._mapped:
            return Answer(self._mapped[name] or NONE_OF_THESE, study_label=name)
        return Answer(name)

    def answer(self, line: Line, row: int) -> Answer:
        label, is_open = line.given.label, bool(self.batch.bundle.contract.stated)
        if answer := self._understood(label) or self._understood(_new_class(label) * is_open):
            return answer
        known = f"{listing(self.classes, 12)}, '{NONE_OF_THESE}' or 'unsure'"
        more = f"; if it is a further class, write '{NEW_CLASS}' in front of it" * is_open
        raise Unclear(f"the label {label!r:.80} is not {known}{more}")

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
                if not same and (name == "predicted" or (self._understood(cell) and not rounded)):
                    return name
            elif not (anywhere or name in DISPUTED or cell.isdigit()) and self.class_of(cell):
                return name
        return None


class _FieldQueue(_Queue):
    def __init__(self, batch: DecidedBatch) -> None:
        super().__init__(batch, {})
        self._values = Values(batch)

    def begin(self, lines: Sequence[tuple[Line, int]]) -> None:
        """Excel saves only the digits of a confidence that it shows."""
        digits = [
            len(cell) < len(own)
            for line, row in lines
            if len(own := as_text(self._shown[row]["confidence"])) > WIDEST_SHOWN
            and (cell := line.others.get("confidence"))
        ]
        answers = [(line.given, row) for line, row in lines]
        self._values.begin(answers, rounded=bool(digits) and all(digits))

    def is_answered(self, given: Given) -> bool:
        return bool(given.label) or is_marked(given)

    def answer(self, line: Line, row: int) -> Answer:
        shown = line.others.get("predicted")
        return self._values.answer(line.given, row, shown)

    def misplaced(self, line: Line, row: int, recheck: bool, anywhere: bool) -> str | None:
        """Any text that has replaced what the queue showed may be a value."""
        shown = self._shown[row] | ({"reason": RECHECK} if recheck else {})
        model = self.batch.column("predicted")[row]
        for name, cell in line.others.items():
            own = shown.get(name)
            if name == "predicted" and own is not None:
                kept = self._values.still_shows(cell, row) or is_made_of(cell, model, typed=True)
            elif name == "confidence" and isinstance(own, float):
                kept = abs(as_number(cell.replace(",", ".")) - own) <= 0.5 or cell.endswith("%")
            elif name in shown:
                kept = _as_saved(cell, as_text(own))
            else:
                kept = anywhere or name in DISPUTED or not self.batch.same(cell, model)
            if cell and not kept:
                return name
        return None


def _found(given: Given, queues: Mapping[str, _Queue]) -> list[tuple[_Queue, list[int]]]:
    """The batches that have this row. Without an item, that can be several."""
    items = [ITEM.fullmatch(each) for each in given.item.split()]
    named = [each for each in items if each]
    strays = len(named) < len(items) or any(each[1] not in queues for each in named)
    if strays or len({(each[1], each[3]) for each in named}) > 1:
        return []
    within = [queues[named[0][1]]] if named else queues.values()
    found = ((queue, queue.rows(given, [int(each[2]) for each in named])) for queue in within)
    return [(queue, rows) for queue, rows in found if rows]


def read_replies(
    paths: Sequence[Path], batches: Sequence[DecidedBatch], label_map: LabelMap, reviewer: str
) -> Replies:
    """`reviewer` gave the answers that name nobody."""
    queues = {b.label.id: _FieldQueue(b) if b.has_fields else _Queue(b, label_map) for b in batches}
    replies, collected_at = Replies(), now()
    for path in paths:
        lines = [(line, _found(line.given, queues)) for line in read_answers(path)]
        anywhere = any(queue.is_answered(line.given) for line, found in lines for queue, _ in found)
        anywhere |= any(line.given.label for line, _ in lines)
        for queue in queues.values():
            queue.begin([(line, at[0]) for line, found in lines for q, at in found if q is queue])
        for line, found in lines:
            given, first = line.given, ITEM.fullmatch(line.given.item.partition(" ")[0])
            place = f"{path}, {given.place}" if len(paths) > 1 else given.place
            if first and first[1] not in queues:
                replies.others[first[1]] += bool(given.label) or is_marked(given)
                continue
            if len(found) != 1:
                what = f"{given.image or given.item!r:.80} of the receipt {given.receipt_id!r}"
                where = "in several batches; keep the column 'item'" if found else NOT_QUEUED
                if not found and any(batch.has_fields for batch in batches):
                    where += f" with the field {given.field!r:.80}"
                replies.problems.append(f"{place}: {what} is {where}")
                continue
            queue, rows = found[0]
            own = replies.of_batch.setdefault(queue.batch.label.id, [])
            recheck = first[3] if first else line.others.get("reason") == RECHECK
            if not queue.is_answered(given):
                if column := queue.misplaced(line, rows[0], bool(recheck), anywhere):
                    replies.problems.append(
                        f"{place}: the label is blank, but the column {column!r} has "
                        f"{line.others[column]!r:.80}; move the answers to the column 'label'"
                    )
                continue
            try:
                answer = queue.answer(line, rows[0])
            except Unclear as problem:
                which = f", {queue.batch.described(rows[0])}" * queue.batch.has_fields
                replies.problems.append(f"{place}{which}: {problem}")
                continue
            who, when = given.reviewer or reviewer, given.answered_at or collected_at
            answer = replace(answer, reviewer=who, answered_at=when)
            answer = replace(answer, kind="second") if recheck else answer
            own += [Reply(row, answer, path, place, DISPUTED[0] in line.others) for row in rows]
    return replies


def refuse_unsettled(paths: Sequence[Path], problems: Sequence[str], batch: DecidedBatch) -> None:
    """No search and replace settles the values of fields, so the batch gets their whole list."""
    problems, whole = [*dict.fromkeys(problems)], batch.folder / PROBLEMS
    more = [f"and {len(problems) - MOST_LISTED:,} more"] * (len(problems) > MOST_LISTED)
    if more and batch.has_fields:
        write_text(whole, "".join(f"{line}\n" for line in problems))
        more[0] += f"; {whole} lists them all"
    elif batch.has_fields:
        whole.unlink(missing_ok=True)
    if problems:
        lines = "".join(f"\n  {line}" for line in [*problems[:MOST_LISTED], *more])
        files = ", ".join(map(str, paths))
        raise InputError(f"{files}: nothing was written. Settle these, and collect again:{lines}")
