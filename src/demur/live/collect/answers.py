"""Reviewers' answers as a batch keeps them, and what they make of each image."""

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property
from itertools import compress, repeat, starmap
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np

from demur.files import read_json, write_json
from demur.live.decide.batch_folder import DecidedBatch
from demur.live.decide.queue import Place
from demur.policy.wrong import EMPTY, NONE_OF_THESE
from demur.statistics.arrays import Array, Bools, Ints

NO_ANSWER, UNSURE = -1, -2  # in place of a class index
Same = Callable[[str | None, str | None], bool]


@dataclass(frozen=True)
class Answer:
    """`label` is a class of the batch's model, NONE_OF_THESE, a field's value, or None for unsure.

    `study_label` is what was written, if that was a label of the study that the model knows by
    another name or lacks. A `second` opinion answers a recheck, and a `ruling` replaces what came
    of one. Before any recheck, a later `first` answer replaces an earlier one.
    """

    label: str | None
    kind: Literal["first", "second", "ruling"] = "first"
    reviewer: str = ""
    answered_at: str = ""
    study_label: str = ""

    @property
    def is_sure(self) -> bool:
        """An empty value is an answer too."""
        return self.label is not None

    @property
    def shown(self) -> str:
        return "unsure" if self.label is None else self.study_label or self.label or EMPTY

    def says_as(self, other: "Answer", same: Same = operator.eq) -> bool:
        return same(self.label, other.label) and self.study_label == other.study_label


_unrecorded = cache(Answer)  # a month has a million answers, and few distinct ones


@dataclass(frozen=True)
class ReviewAnswers:
    """answers.json. `labels` has each answered row's present label, and `history` its answers.

    Both go by the batch's `keys`.

    `joined` lists the receipts that were sent to the project's study, and `filled` those that it
    had without a label. The `unwritten` are on their way there, and stay listed after a kill.
    Format 1 has no history.
    """

    labels: dict[str, str | None] = field(default_factory=dict)
    joined: list[str] = field(default_factory=list)
    history: dict[str, list[Answer]] = field(default_factory=dict)
    filled: list[str] = field(default_factory=list)
    unwritten: list[str] = field(default_factory=list)

    @classmethod
    def load(cls, batch: DecidedBatch) -> "ReviewAnswers":
        path = batch.folder / "answers.json"
        return read_json(path, cls) if path.exists() else cls()

    def save(self, batch: DecidedBatch) -> None:
        if self != self.load(batch):
            write_json(batch.folder / "answers.json", self)

    def of(self, key: str) -> list[Answer]:
        """Oldest first."""
        if recorded := self.history.get(key):
            return recorded
        return [_unrecorded(self.labels[key])] if key in self.labels else []


class Standing(NamedTuple):
    """What an image's answers come to. `present` is the one that counts."""

    first: Answer
    second: Answer | None
    present: Answer
    awaits: Literal["", "recheck", "lead"]

    @classmethod
    def of(
        cls, answers: Sequence[Answer], checked: str | None, same: Same = operator.eq
    ) -> "Standing":
        """`checked` is the model's answer, for an image whose answer is rechecked if it differs."""
        if len(answers) == 1 and answers[0].label == checked:  # as most are
            return cls(answers[0], None, answers[0], "")
        latest: dict[str, Answer] = {answer.kind: answer for answer in answers}
        first, second = latest["first"], latest.get("second")
        if ruling := latest.get("ruling"):
            return cls(first, second, ruling, "")
        if second is None:
            differs = (
                checked is not None and first.label is not None and not same(first.label, checked)
            )
            return cls(first, None, first, "recheck" if differs else "")
        if same(second.label, checked):
            return cls(first, second, second, "")
        return cls(first, second, first, "" if same(second.label, first.label) else "lead")


@dataclass(frozen=True)
class ReviewedBatch:
    """A decided batch with its answers. Each array has an entry a row.

    A label is a class index, NO_ANSWER, UNSURE, or the number of classes for a true class that the
    model lacks. For free text it is the field's index where the model's value is right, and the
    number of fields where it is not.
    """

    batch: DecidedBatch
    answers: ReviewAnswers

    @cached_property
    def checked(self) -> Array:
        """The model's answer in the fair sample, and None elsewhere."""
        return np.where(self.batch.column("sample"), self.batch.column("predicted"), np.array(None))

    def standing(self, row: int) -> Standing:
        return Standing.of(
            self.answers.of(self.batch.keys[row]), self.checked[row], self.batch.same
        )

    @cached_property
    def _answered(self) -> list[int]:
        keys = self.batch.keys
        return [*compress(range(len(keys)), map(self.answers.labels.__contains__, keys))]

    @cached_property
    def standings(self) -> dict[int, Standing]:
        """By row, for the answered ones."""
        return {row: self.standing(row) for row in self._answered}

    @cached_property
    def _cases(self) -> tuple[Ints, dict[int, Standing]]:
        """For each answered row the first that differs only in when it was answered, and those.

        A long history has millions of answers, and few such cases.
        """
        rows, history, first = self._answered, self.answers.history, dict[object, int]()
        keys = [*map(self.batch.keys.__getitem__, rows)]
        said = [
            (each[0].reviewer, each[0].study_label) if len(each) == 1 else each and id(each)
            for each in map(history.get, keys, repeat(()))
        ]
        model = (self.batch.column(name)[rows].tolist() for name in ("predicted", "sample"))
        index = self.batch.predicted_index[rows].tolist()
        cases = zip(map(self.answers.labels.get, keys), said, index, *model, strict=True)
        alike = np.fromiter(map(first.setdefault, cases, rows), np.intp)
        return alike, {row: self.standing(row) for row in first.values()}

    def _column(self, blank: object, value: Callable[[int, Standing], object]) -> Array:
        column = np.full(len(self.batch.rows), blank, object if blank == "" else np.intp)
        alike, cases = self._cases
        column[[*cases]] = [*starmap(value, cases.items())]
        column[self._answered] = column[alike]
        return column

    @cached_property
    def _places(self) -> dict[str, int]:
        return {name: at for at, name in enumerate(self.batch.bundle.contract.classes)}

    def _index(self, row: int, answer: Answer) -> int:
        batch, past_the_end = self.batch, len(self._places)
        if answer.label is None:
            return UNSURE
        if not batch.has_fields:
            return self._places.get(answer.label, past_the_end)
        right = batch.same(answer.label, batch.column("predicted")[row])
        return int(batch.predicted_index[row]) if right else past_the_end

    @cached_property
    def label(self) -> Ints:
        """The present one."""
        return self._column(NO_ANSWER, lambda row, each: self._index(row, each.present))

    @cached_property
    def first_label(self) -> Ints:
        return self._column(NO_ANSWER, lambda row, each: self._index(row, each.first))

    @cached_property
    def first_reviewer(self) -> Array:
        """Blank for an unnamed one."""
        return self._column("", lambda _, each: each.first.reviewer)

    @cached_property
    def awaits(self) -> Array:
        """What the answer still needs: "recheck", "lead" or nothing."""
        return self._column("", lambda _, each: each.awaits)

    @cached_property
    def rechecked(self) -> Bools:
        """The rows that have had a second opinion."""
        return self._column(0, lambda _, each: each.second is not None).astype(np.bool_)

    @cached_property
    def overturned(self) -> Bools:
        """The rechecked images whose first answer was replaced."""
        overturned: Bools = self.rechecked & (self.label != self.first_label)
        return overturned

    @cached_property
    def by(self) -> Array:
        """Who gave the final label: "model", "reviewer", "overflow" or "pending".

        Spare capacity is optional, so the model's answer stands until somebody has looked.
        """
        place, label = self.batch.column("place"), self.label
        unseen = np.isin(place, [Place.NONE, Place.SPARE]) & (label == NO_ANSWER)
        cases = [label >= 0, unseen, place == Place.OVERFLOW]
        return np.select(cases, ["reviewer", "model", "overflow"], "pending")

    @property
    def lacking_names(self) -> dict[int, str]:
        """By row, the true classes that the model lacks. A wrong value of a field is none."""
        lacking = (self.label == self.batch.bundle.contract.width) & (not self.batch.has_fields)
        rows = np.flatnonzero(lacking).tolist()
        return {row: self.standing(row).present.study_label or NONE_OF_THESE for row in rows}


def read_batch(folder: Path) -> ReviewedBatch:
    """A batch of any format, with whatever answers it has."""
    batch = DecidedBatch.load(folder)
    return ReviewedBatch(batch, ReviewAnswers.load(batch))
