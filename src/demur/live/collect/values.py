"""What a reviewer's cells say of a field: that the model's value is right, or what is."""

import re
from collections.abc import Iterable, Sequence
from functools import cache, cached_property
from itertools import starmap

from demur.inputs.reshaping import PADDED, SEVERAL, Habit, is_made_of, is_mangled
from demur.inputs.spreadsheet import guarded, unguarded
from demur.live.collect.answers import Answer, ReviewAnswers
from demur.live.collect.given import Given, Stored, Unclear, says_unsure
from demur.live.decide.batch_folder import DecidedBatch
from demur.live.decide.sheets import CONFIRM
from demur.policy.wrong import EMPTY, UNSURE, is_same_text

AS_TYPED = re.compile(r"text:\s*(.+)", re.IGNORECASE | re.DOTALL)
# No digit is among these, since it could be a value in the wrong column.
MARKS = {"x", "y", "yes", "ok", "okay", "true", "correct", "right", "same", "confirm", "confirmed"}
MARKS |= {"\N{CHECK MARK}", "\N{HEAVY CHECK MARK}", "\N{WHITE HEAVY CHECK MARK}"}
UNMARKED = ("", "n", "no", "false")
# What people write for an empty value or for no answer, without its spaces and punctuation.
FILLERS = {"", "empty", "blank", "none", "na", "nan", "null", "nil", "nothing", "missing"}
FILLERS |= {"novalue", "unsure", "notsure", "unclear", "unreadable", "illegible", "unknown"}
PUNCTUATION = re.compile(r"""[][\s()<>{}'"`?!./_\u2010-\u2015-]""")


def is_marked(given: Given) -> bool:
    return given.confirm.casefold() not in UNMARKED


def _is_mark(cell: str) -> bool:
    return cell.casefold().strip("().! \N{VARIATION SELECTOR-16}") in MARKS


class Values:
    """Reads the answers to one batch. What it says never gives away a value that was hidden."""

    def __init__(self, batch: DecidedBatch) -> None:
        self._batch, self._predicted = batch, batch.column("predicted")
        self._fields, self._habit = batch.column("field"), cache(self._habit_of)
        self._read_as = cache(self._is_read_as)
        self._keeps_zeros = self._suspect = self._quotes_some = self._quotes_most = False

    def _values_of(self, field: str) -> Iterable[str]:
        return filter(None, self._predicted[self._fields == field])

    def _habit_of(self, field: str) -> Habit:
        return Habit(self._values_of(field))

    def _is_read_as(self, field: str, word: str) -> bool:
        """A field such as `paid` does have the value yes."""
        return any(self._batch.same(word, value) for value in {*self._values_of(field)})

    @cached_property
    def _earlier(self) -> ReviewAnswers:
        return ReviewAnswers.load(self._batch)

    def begin(self, answers: Sequence[tuple[Given, int]], *, rounded: bool) -> None:
        """Look over a file's answers, with their rows. A spreadsheet leaves it `rounded`."""
        self._keeps_zeros = any(PADDED.fullmatch(given.label) for given, _ in answers)
        self._suspect = False
        reshaped = sum(starmap(self._is_reshaped, answers))
        self._keeps_zeros &= reshaped < SEVERAL
        self._suspect = bool(rounded or reshaped) and not self._keeps_zeros
        # An apostrophe before a number is always a guard, so only text shows a reviewer's habit.
        texts = [
            (given.label, self._predicted[row])
            for given, row in answers
            if given.label and unguarded(f"'{given.label}") != given.label
        ]
        same = self._batch.same
        quoted = [
            (cell, model) for cell, model in texts if cell[0] == "'" and not same(cell, model)
        ]
        most, several = 2 * len(quoted) > len(texts), len(quoted) >= SEVERAL
        self._quotes_most = most and several
        self._quotes_some = most or several or any(same(cell[1:], model) for cell, model in quoted)

    def _is_reshaped(self, given: Given, row: int) -> bool:
        cell, model, stored = given.label, self._predicted[row], given.stored
        right, typed = self._batch.same(cell, model), stored in (Stored.NUMBER, Stored.OTHER)
        if not cell or stored == Stored.EXACT:
            return False
        if not right and (is_mangled(cell) or stored == Stored.OTHER):
            return True
        if stored == Stored.TEXT:
            return False
        earlier = [each.label for each in self._earlier.of(self._batch.keys[row])]
        others = (each for each in (model, *earlier) if each and not self._batch.same(cell, each))
        if any(is_made_of(cell, each, typed=typed) for each in others):
            return True
        # Even the model's own 14.2 may have been typed as 14.20.
        if right and self._keeps_zeros and not typed:
            return False
        suspect = (typed or self._suspect) and not right
        return self._habit(self._fields[row]).misses(
            cell, model or "", typed=typed, suspect=suspect
        )

    def _bare(self, given: Given, model: str | None) -> str:
        """Without an apostrophe that is no part of the value."""
        cell = given.label
        if given.stored == Stored.EXACT or not cell.startswith("'"):
            return cell
        if self._quotes_most:
            return cell[1:]
        if self._batch.same(cell, model):
            return cell
        if self._quotes_some and unguarded(cell) == cell:
            raise Unclear(
                f"the label {cell!r:.80} starts with an apostrophe. Take that away, or if the "
                "picture has it, write 'text:' in front of it"
            )
        return unguarded(cell)

    def _typed(self, given: Given, row: int) -> str | None:
        model, field = self._predicted[row], self._fields[row]
        if says_unsure(cell := self._bare(given, model)):
            return None
        found = None if self._batch.same(cell, model) else AS_TYPED.fullmatch(cell)
        value = found[1] if found else cell
        # The study could not tell these two from the words that demur gives a meaning.
        if value.lower() in (EMPTY, UNSURE) and not self._batch.same(value, model):
            return "" if value.lower() == EMPTY else None
        if found:
            return value
        if _is_mark(cell) and not self._read_as(field, cell):
            raise Unclear(
                f"the label {cell!r} looks like a confirmation. To confirm a value that is shown, "
                f"leave the label blank and mark {CONFIRM!r}. If it is the value, write "
                f"'text: {cell}'"
            )
        if PUNCTUATION.sub("", cell).casefold() in FILLERS and not self._read_as(field, cell):
            raise Unclear(
                f"the label {given.label!r:.80} may be no value; write {EMPTY} if the receipt has "
                f"none, {UNSURE} if you cannot tell, or 'text:' in front if the picture says so"
            )
        if cell == given.label and self._is_reshaped(given, row):
            raise Unclear(
                f"the label {cell!r:.80} may have been reshaped by a spreadsheet; type it again "
                f"after 'text:', as in 'text: {self._habit(field).example(cell)}'"
            )
        return cell

    def _confirmed(self, given: Given, row: int, shown: str | None) -> str:
        model = self._predicted[row]
        if not _is_mark(given.confirm):
            raise Unclear(
                f"the column {CONFIRM!r} has {given.confirm!r:.80}; write x there to confirm, or "
                "the true value under 'label'"
            )
        if model is None or self._batch.column("sample")[row]:
            raise Unclear("no value was shown here to confirm; type what the picture says")
        if shown is not None and not self.still_shows(shown, row):
            raise Unclear(
                f"{shown!r:.80} is confirmed, but the model read {model!r:.80}; take the mark "
                "away, and type the true value under 'label'"
            )
        return str(model)

    def still_shows(self, cell: str, row: int) -> bool:
        """Some spreadsheets hide the apostrophe, and do not save it."""
        model = self._predicted[row]
        return any(is_same_text(cell, each, "loose") for each in (guarded(model), model))

    def answer(self, given: Given, row: int, shown: str | None) -> Answer:
        """`shown` is the sheet's cell under `predicted`, if it has kept that column."""
        if not is_marked(given):
            return Answer(self._typed(given, row))
        value = self._confirmed(given, row, shown)
        if given.label and not self._batch.same(self._typed(given, row), value):
            raise Unclear(
                f"{value!r:.80} is confirmed, but the label is {given.label!r:.80}; keep one"
            )
        return Answer(value)
