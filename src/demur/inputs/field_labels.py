"""Whether each field's value is right, from its label or from the study's own judgement."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from demur.inputs.cells import flags
from demur.inputs.table import Table
from demur.policy.wrong import EMPTY, UNLABELLED, UNSURE, Match, field_labels, is_same_text
from demur.serving.scores import NO_VALUE, as_number
from demur.statistics.arrays import Bools, Ints

JUDGEMENTS = {
    **dict.fromkeys(("true", "yes", "y", "right", "correct"), 1),
    **dict.fromkeys(("false", "no", "n", "wrong", "incorrect"), 0),
}
UNJUDGED, ROWS_AT_ONCE = -1, 1 << 16


@dataclass(frozen=True)
class FieldLabels:
    """`true` is each true value, as Arrow text, and null where there is only a judgement.

    A `blank` row has neither a label nor a judgement, and an `unsure` one has only that word.
    """

    true: Any
    right: Bools
    blank: Bools
    unsure: Bools

    def indices(self, field: Ints, fields: int, unlabelled: Bools) -> Ints:
        return np.where(unlabelled, UNLABELLED, field_labels(field, self.right, fields))


def _loosely(text: Any) -> Any:
    return pc.ascii_lower(pc.replace_substring(text, " ", ""))


def are_same_text(answers: Any, labels: Any, match: Match) -> Bools:
    """`is_same_text` for two Arrow columns. Printable ASCII needs none of Unicode's rules."""
    same = flags(pc.equal(answers, labels)).copy()
    differing = np.flatnonzero(~same) if match != "exact" else np.arange(0)
    for start in range(0, len(differing), ROWS_AT_ONCE):
        rows = differing[start : start + ROWS_AT_ONCE]
        span = slice(rows[0], rows[-1] + 1)  # or every chunk of the column would be joined
        pair = [each[span].take(rows - rows[0]) for each in (answers, labels)]
        same[rows] = flags(pc.equal(*map(_loosely, pair)))
        other = ~flags(pc.and_(*map(pc.ascii_is_printable, pair)))
        texts = zip(*(each.filter(other).to_pylist() for each in pair), strict=True)
        same[rows[other]] = [is_same_text(answer, label, match) for answer, label in texts]
    return same


def _judgements(table: Table) -> Ints:
    """1 for right, 0 for wrong, or UNJUDGED."""
    if "correct" not in table.columns:
        return np.full(len(table), UNJUDGED)
    cells, found = table.categories("correct"), []
    for code, cell in enumerate(cells.names):
        value = JUDGEMENTS.get(cell.casefold(), as_number(cell.replace(",", ".")))
        if value not in (0, 1) and not NO_VALUE.fullmatch(cell):
            problem = f"correct is {cell!r:.60}. Write true or false, or 1 or 0."
            table.refuse(int((cells.codes == code).argmax()), problem)
        found.append(int(value) if value in (0, 1) else UNJUDGED)
    return np.array(found, np.intp)[cells.codes]


def read_field_labels(table: Table, match: Match) -> FieldLabels:
    """A judgement in `correct` wins. Without one, a blank label is compared as the empty value."""
    judged, answers = _judgements(table), table.text("predicted")
    unjudged = judged == UNJUDGED
    if "label" not in table.columns:
        nothing = pa.chunked_array([pa.nulls(len(table), pa.string())])
        return FieldLabels(nothing, judged == 1, unjudged, np.zeros(len(table), np.bool_))
    true = table.text("label")
    lengths = np.asarray(pc.binary_length(true))

    def says(word: str) -> Bools:
        rows, found = np.flatnonzero(lengths == len(word)), np.zeros(len(table), np.bool_)
        found[rows] = flags(pc.equal(pc.ascii_lower(true.take(rows)), word))
        return found

    right, blank = are_same_text(answers, true, match), lengths == 0
    unsure, empty = says(UNSURE) & ~right, says(EMPTY) & ~right
    if empty.any():
        right[empty] = flags(pc.equal(answers.filter(empty), ""))
        true = pc.if_else(empty, "", true)
    if (unknown := (blank | unsure) & ~unjudged).any():
        true = pc.if_else(unknown, None, true)
    return FieldLabels(
        true, np.where(unjudged, right, judged == 1), blank & unjudged, unsure & unjudged
    )
