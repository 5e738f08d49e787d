"""What a reviewer's cells say of a field: that the model's value is right, or what is."""

import re
from collections.abc import Iterable, Sequence
from functools import cache, cached_property
from itertools import starmap

from demur.live.collect.answers import Answer, ReviewAnswers
from demur.live.collect.given import Given, Stored, Unclear, says_unsure
from demur.live.collect.reshaping import PADDED, Habit, is_made_of, is_mangled
from demur.live.decide.batch_folder import DecidedBatch
from demur.live.decide.sheets import CONFIRM
from demur.live.decide.spreadsheet import guarded, unguarded
from demur.policy.wrong import EMPTY, UNSURE, is_same_text

AS_TYPED = re.compile(r"text:\s*(.+)", re.IGNORECASE | re.DOTALL)
# No digit is among these, since it could be a value in the wrong column.
MARKS = {"x", "y", "yes", "ok", "okay", "true", "correct", "right", "same", "confirm", "confirmed"}
MARKS |= {"\N{CHECK MARK}", "\N{HEAVY CHECK MARK}", "\N{WHITE HEAVY CHECK MARK}"}
UNMARKED = ("", "n", "no", "false")
RESHAPED = "may have been reshaped by a spreadsheet; type it again after 'text:', as in 'text: 007'"
# So many reshaped labels show that a column was not kept as text, whatever else has survived.
SEVERAL = 3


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
        self._keeps_zeros = self._suspect = False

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

    def _typed(self, given: Given, row: int) -> str | None:
        cell, model = given.label, self._predicted[row]
        right = self._batch.same(cell, model)
        if says_unsure(cell):
            return None
        if not right:
            bare = cell if given.stored == Stored.EXACT else unguarded(cell)
            value = found[1] if (found := AS_TYPED.fullmatch(cell)) else bare
            # The study could not tell these two from the words that demur gives a meaning.
            if value.lower() in (EMPTY, UNSURE) and not self._batch.same(value, model):
                return "" if value.lower() == EMPTY else None
            if value != cell:
                return value
        if _is_mark(cell) and not self._read_as(self._fields[row], cell):
            raise Unclear(
                f"the label {cell!r} looks like a confirmation. To confirm a value that is shown, "
                f"leave the label blank and mark {CONFIRM!r}. If it is the value, write "
                f"'text: {cell}'"
            )
        if self._is_reshaped(given, row):
            raise Unclear(f"the label {cell!r:.80} {RESHAPED}")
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
