"""Reviewers' answers as a batch keeps them, and what they make of each image."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property
from itertools import compress
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np

from demur.files import read_json, write_json
from demur.live.decide.batch_folder import DecidedBatch
from demur.live.decide.queue import Place
from demur.policy.wrong import NONE_OF_THESE
from demur.statistics.arrays import Array, Bools, Ints

NO_ANSWER, UNSURE = -1, -2  # in place of a class index


@dataclass(frozen=True)
class Answer:
    """`label` is a class of the batch's model, NONE_OF_THESE, or None for unsure.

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
    def shown(self) -> str:
        return self.study_label or self.label or "unsure"

    def says_as(self, other: "Answer") -> bool:
        return (self.label, self.study_label) == (other.label, other.study_label)


_unrecorded = cache(Answer)  # a month has a million answers, and few distinct ones


@dataclass(frozen=True)
class ReviewAnswers:
    """answers.json. `labels` has each answered image's present label, and `history` its answers.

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

    def of(self, image: str) -> list[Answer]:
        """Oldest first."""
        if recorded := self.history.get(image):
            return recorded
        return [_unrecorded(self.labels[image])] if image in self.labels else []


class Standing(NamedTuple):
    """What an image's answers come to. `present` is the one that counts."""

    first: Answer
    second: Answer | None
    present: Answer
    awaits: Literal["", "recheck", "lead"]

    @classmethod
    def of(cls, answers: Sequence[Answer], checked: str | None) -> "Standing":
        """`checked` is the model's answer, for an image whose answer is rechecked if it differs."""
        if len(answers) == 1 and answers[0].label == checked:  # as most are
            return cls(answers[0], None, answers[0], "")
        latest: dict[str, Answer] = {answer.kind: answer for answer in answers}
        first, second = latest["first"], latest.get("second")
        if ruling := latest.get("ruling"):
            return cls(first, second, ruling, "")
        if second is None:
            differs = checked is not None and first.label not in (None, checked)
            return cls(first, None, first, "recheck" if differs else "")
        if second.label == checked:
            return cls(first, second, second, "")
        return cls(first, second, first, "" if second.label == first.label else "lead")


@dataclass(frozen=True)
class ReviewedBatch:
    """A decided batch with its answers. Each array has an entry an image.

    A label is a class index, NO_ANSWER, UNSURE, or the number of classes for a true class that the
    model lacks.
    """

    batch: DecidedBatch
    answers: ReviewAnswers

    @cached_property
    def checked(self) -> Array:
        """The model's answer in the fair sample, and None elsewhere."""
        return np.where(self.batch.column("sample"), self.batch.column("predicted"), np.array(None))

    @cached_property
    def standings(self) -> dict[int, Standing]:
        """By row, for the answered images."""
        images, checked = self.batch.column("image").tolist(), self.checked
        rows = compress(range(len(images)), map(self.answers.labels.__contains__, images))
        return {row: Standing.of(self.answers.of(images[row]), checked[row]) for row in rows}

    @cached_property
    def _answered(self) -> Ints:
        return np.fromiter(self.standings, np.intp)

    def _column(self, blank: object, values: Sequence[object]) -> Array:
        column = np.full(len(self.batch.rows), blank, object if blank == "" else np.intp)
        column[self._answered] = values
        return column

    def _indices(self, labels: Sequence[str | None]) -> Ints:
        classes = self.batch.bundle.contract.classes
        index: dict[str | None, int] = defaultdict(lambda: len(classes), {None: UNSURE})
        index.update({name: at for at, name in enumerate(classes)})
        return self._column(NO_ANSWER, [index[label] for label in labels])

    @cached_property
    def label(self) -> Ints:
        """The present one."""
        return self._indices([each.present.label for each in self.standings.values()])

    @cached_property
    def first_label(self) -> Ints:
        return self._indices([each.first.label for each in self.standings.values()])

    @cached_property
    def first_reviewer(self) -> Array:
        """Blank for an unnamed one."""
        return self._column("", [each.first.reviewer for each in self.standings.values()])

    @cached_property
    def awaits(self) -> Array:
        """What the answer still needs: "recheck", "lead" or nothing."""
        return self._column("", [each.awaits for each in self.standings.values()])

    @cached_property
    def rechecked(self) -> Bools:
        """The images that have had a second opinion."""
        had = [each.second is not None for each in self.standings.values()]
        return self._column(0, had).astype(np.bool_)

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
        """By row, the true classes that the model lacks."""
        lacking = self.label == self.batch.bundle.contract.width
        named = ((row, each.present.study_label) for row, each in self.standings.items())
        return {row: name or NONE_OF_THESE for row, name in named if lacking[row]}


def read_batch(folder: Path) -> ReviewedBatch:
    """A batch of any format, with whatever answers it has."""
    batch = DecidedBatch.load(folder)
    return ReviewedBatch(batch, ReviewAnswers.load(batch))
