"""A study whose model states an answer and one confidence, as `collect` adds to it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from demur.inputs.cells import cell_text
from demur.inputs.field_labels import JUDGEMENTS, read_field_labels
from demur.inputs.predictions import SavedPredictions
from demur.live.collect.answers import Answer
from demur.live.collect.study import Record, Study
from demur.policy.wrong import EMPTY, NONE_OF_THESE, UNLABELLED, is_same_text
from demur.serving.scores import as_number
from demur.serving.stated import Stated
from demur.statistics.stated import unpaired

# What a model said: the class or the field, any value, and the confidence from 0 to 1.
Said = tuple[str, str, float]
DIGITS = 6
# These keep their type in JSON Lines.
TYPED = {"True": True, "False": False, "1": 1, "0": 0}


@dataclass(frozen=True)
class StatedRows(Study):
    """`answers` has what the model said in each row."""

    answers: Sequence[Said] = ()
    verbatim: ClassVar[Sequence[str]] = ("receipt_id", "predicted")
    misread: ClassVar[str] = (
        "Its ids, answers or labels would read differently. Store them as text."
    )

    @cached_property
    def _stated(self) -> Stated:
        """As the study is written, which may have changed since the batch's policy was made."""
        inputs = self.inputs
        return Stated(inputs.confidence_scale, inputs.match, self.bundle.contract.has_fields)

    def _said(self, name: str, predicted: str, share: float) -> Said:
        return self._stated.key(name), predicted * self._stated.fields, round(share, DIGITS)

    def _with_answers(self, data: SavedPredictions, **changes: Any) -> "Study":
        table, shares = self.table, unpaired(np.asarray(data.scores)).confidence.tolist()
        texts = (table.text(name).to_pylist() for name in (self._stated.class_column, "predicted"))
        return replace(self, answers=[*map(self._said, *texts, shares)], **changes)

    def _share(self, record: Record) -> float:
        assert self.bundle.contract.stated
        return float(record["confidence"] / self.bundle.contract.stated.scale)

    def answer_in(self, record: Record) -> Said:
        name = record[self._stated.class_column]
        return self._said(name, record["predicted"], self._share(record))

    @cached_property
    def _scores(self) -> Callable[[Record], dict[str, Any]]:
        return lambda record: {
            "confidence": float(self._stated.written(np.array(self._share(record))))
        }

    @cached_property
    def _judgements(self) -> dict[bool, Any]:
        """Right and wrong, as the column `correct` spells them."""
        spelt: dict[bool, Any] = {True: 1, False: 0}
        for cell in reversed(self.table.categories("correct").names):
            if (value := JUDGEMENTS.get(cell.casefold(), as_number(cell))) in (0, 1):
                spelt[bool(value)] = TYPED.get(cell, cell)
        return spelt

    def _is_right(self, answer: Answer, predicted: str) -> bool:
        raise NotImplementedError

    def _judgement(self, answer: Answer | None, row: Record) -> dict[str, Any]:
        if "correct" not in self.table.columns:
            return {}
        predicted = cell_text(row["predicted"])
        return {"correct": self._judgements[self._is_right(answer, predicted)] if answer else ""}


@dataclass(frozen=True)
class ClassStudy(StatedRows):
    """Its list of classes is open, so those that the bundle is `lacking` go by their keys."""

    def _known_as(self, name: str) -> str:
        key = self._stated.key(name)
        return self._spelling.get(key, key)

    @cached_property
    def _spelling(self) -> dict[str, str]:
        return {self._stated.key(name): name for name in (NONE_OF_THESE, *self.classes)}

    def _with_labels(self, data: SavedPredictions) -> "Study":
        named = [*map(self._known_as, data.signature.label_names)]
        places = {name: at for at, name in enumerate(dict.fromkeys([*self.classes, *named]))}
        labels = np.array([*map(places.__getitem__, named), UNLABELLED])[data.labels]
        lacking, order = [*places][len(self.classes) :], range(len(self.classes))
        return self._with_answers(data, labels=labels, lacking=lacking, order=order)

    def name_for(self, answer: Answer | None, predicted: str | None = None) -> str | None:
        if answer and answer.label == NONE_OF_THESE and (name := answer.study_label):
            return self._known_as((self.inputs.label_map or {}).get(name) or name)
        return super().name_for(answer)

    def _label(self, answer: Answer | None) -> dict[str, Any]:
        if answer and answer.label == NONE_OF_THESE and answer.study_label:
            return {"label": answer.study_label}
        return super()._label(answer)

    def _is_right(self, answer: Answer, predicted: str) -> bool:
        return self.name_for(answer) == self._known_as(predicted)


@dataclass(frozen=True)
class FieldStudy(StatedRows):
    """A row is named by its true value, or where the study keeps none, by its judgement."""

    verbatim: ClassVar[Sequence[str]] = ("receipt_id", "predicted", "field")

    def _with_labels(self, data: SavedPredictions) -> "Study":
        return self._with_answers(data, labels=data.labels)

    @cached_property
    def _names(self) -> list[str | None]:
        found = read_field_labels(self.table, self.inputs.match)
        pairs = zip(found.true.to_pylist(), found.right.tolist(), strict=True)
        return [str(right) if true is None else true for true, right in pairs]

    def name_at(self, row: int) -> str | None:
        return None if self.labels[row] == UNLABELLED else self._names[row]

    def name_for(self, answer: Answer | None, predicted: str | None = None) -> str | None:
        if answer is None or "label" in self.table.columns:
            return answer.label if answer else None
        return str(self._is_right(answer, predicted or ""))

    def _label(self, answer: Answer | None) -> dict[str, Any]:
        return {"label": answer.label or EMPTY if answer else ""}

    def _is_right(self, answer: Answer, predicted: str) -> bool:
        return is_same_text(predicted, answer.label or "", self.inputs.match)

    def _earlier_judgement(self, answer: Answer, row: Record) -> Any:
        """A correction rewrites its whole receipt, and the other fields keep the team's."""
        own = (self._stated.key(cell_text(row["field"])), cell_text(row["predicted"]))
        for at in self.rows_of.get(cell_text(row["receipt_id"]), ()):
            unchanged = self.answers[at][:2] == own and self.name_at(at) == answer.label
            if unchanged and self.table.cell("correct", at):
                return self._cell("correct", at)
        return None

    def _judgement(self, answer: Answer | None, row: Record) -> dict[str, Any]:
        """A blank leaves the row to the rule, and cannot pass for the team's own judgement."""
        if answer and {"label", "correct"} <= self.table.columns.keys():
            earlier = self._earlier_judgement(answer, row)
            if earlier is not None or not self.table.is_npz:
                return {"correct": earlier}
        return super()._judgement(answer, row)

    def awaits_judgement(self, answer: Answer | None, row: Record) -> bool:
        if not answer or "correct" not in self.table.columns:
            return False
        right = self._is_right(answer, cell_text(row["predicted"]))
        return not right and self._earlier_judgement(answer, row) is None
