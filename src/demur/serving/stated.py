"""The records of a model that states an answer and one confidence, alike in a study and live."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from demur.calibration.beta import on_unit_scale
from demur.errors import listing
from demur.policy.wrong import Match, compared_as
from demur.serving.checked import Arranged, Fault, Rejection
from demur.serving.scores import as_number, is_word
from demur.statistics.arrays import Array, Floats, Ints, as_text
from demur.statistics.categories import Categories
from demur.statistics.scaled import Answers
from demur.statistics.stated import paired

# How many confidences show another scale, and not a few bad records or doubtful answers.
FEWEST_TOO_HIGH, FEWEST_FRACTIONS, FEWEST_TOO_LOW = 3, 5, 20
NEARLY_ALL = 0.95
# A sum of probabilities can pass 1 in its last bits.
ROUNDED_UP = 1 + 1e-6
NO_ANSWER = Rejection(Fault.MISSING_FIELD, "predicted")
WITH_A_POINT = re.compile(r"[+-]?[0-9]+\.[0-9]*(e[+-]?[0-9]+)?", re.IGNORECASE)


def class_key(name: str, match: Match) -> str:
    """Names with one key are one class. A column of numbers with a gap writes 2 as 2.0."""
    if WITH_A_POINT.fullmatch(name) and (number := float(name)).is_integer():
        return str(int(number))
    return compared_as(name, match)


def _most(some: Array, every: Array, fewest: int) -> bool:
    return len(some) >= max(fewest, NEARLY_ALL * len(every))


def _likely_scale(highest: float) -> str:
    usual = (1, 3, 4, 5, 10, 100, 1000)
    return next((f"{each}" for each in usual if highest <= each), f"{highest:g}")


@dataclass(frozen=True)
class Stated:
    """Full confidence is written as `scale`, and text is compared by `match`.

    With `fields`, answers are free text, and the contract's classes are the fields' names.
    `judged` says that the study had its own judgement of them, which wins over `match`.
    """

    scale: float = 1.0
    match: Match = "loose"
    fields: bool = False
    judged: bool = False

    @property
    def columns(self) -> list[str]:
        return [*["field"] * self.fields, "predicted", "confidence"]

    @property
    def class_column(self) -> str:
        return self.columns[0]

    def key(self, name: str) -> str:
        """`match` is about answers, and a field's name is none."""
        return class_key(name, "loose" if self.fields else self.match)

    def places(self, names: Categories, classes: Sequence[str]) -> Ints:
        """Each row's place among the `classes`, or -1."""
        known = {self.key(name): at for at, name in enumerate(classes)}
        return np.array([known.get(self.key(name), -1) for name in names.names], np.intp)[
            names.codes
        ]

    def number(self, confidence: Any) -> float:
        """NaN for what is none. A spreadsheet shows and saves 0.95 as 95%."""
        if isinstance(confidence, str) and (text := confidence.strip()).endswith("%"):
            return as_number(text[:-1].replace(",", ".")) / 100 * self.scale
        return np.nan if isinstance(confidence, bool | np.bool_) else as_number(confidence)

    def written(self, share: Floats) -> Floats:
        """Back on the model's own scale, without the digits that dividing added."""
        return share if self.scale == 1 else np.round(share * self.scale, 12)

    def _full_confidence(self, confidence: Array, confirmed: bool) -> float | None:
        """About the highest of these confidences, if as a whole they are on another scale."""
        known = confidence[np.isfinite(confidence) & (confidence > 0)]
        fractions, tenths = known[known <= 1], known[known <= self.scale / 10]
        if (known > self.scale * ROUNDED_UP).sum() >= max(FEWEST_TOO_HIGH, len(known) // 2 + 1):
            return float(np.quantile(known, NEARLY_ALL, method="higher"))
        if self.scale > 1 and _most(fractions, known, FEWEST_FRACTIONS) and (fractions % 1).any():
            return float(fractions.max())
        if self.scale > 10 and _most(tenths, known, FEWEST_TOO_LOW) and not confirmed:
            return float(tenths.max())
        return None

    def other_scale(self, confidence: Array, *, confirmed: bool = False) -> str | None:
        """A very bad day can lie low, so that is no sign once a user has `confirmed` the scale."""
        known = confidence[np.isfinite(confidence) & (confidence != 0)]
        if _most(known[known < 0], known, FEWEST_TOO_HIGH):
            return (
                "the confidences are negative, as log-probabilities are. Give e to the power of "
                "each, which runs from 0 to 1."
            )
        if (highest := self._full_confidence(known, confirmed)) is None:
            return None
        return (
            f"the confidences run to about {highest:g}, but full confidence should be written as "
            f"{self.scale:g}. Convert them, or tell the command what full confidence is, as in "
            f"inputs.confidence_scale={_likely_scale(highest)}."
        )

    def parts_on_other_scales(
        self, confidence: Array, parts: Mapping[str, Categories]
    ) -> dict[int, Rejection]:
        """All the rows of such a source or field, since a 1 among them is not what it seems."""
        rejections: dict[int, Rejection] = {}
        if self.scale == 1 and not (confidence > ROUNDED_UP).any():
            return rejections
        for kind, part in parts.items():
            for name, rows in part.groups():
                enough = len(rows) >= FEWEST_TOO_LOW
                if enough and (highest := self._full_confidence(confidence[rows], True)):
                    detail = (
                        f"the confidences of the {kind} {name!r:.60} run to about {highest:g}, not "
                        f"to {self.scale:g}; put them all on one scale"
                    )
                    rejection = Rejection(Fault.OTHER_SCALE, detail)
                    rejections |= dict.fromkeys(rows.tolist(), rejection)
        return rejections

    def _bad_confidence(self, written: Any) -> Rejection:
        if not (text := as_text(written)):
            return Rejection(Fault.MISSING_FIELD, "confidence")
        kind = "a word, not a" if is_word(text) else "no"
        detail = f"{text!r:.60} is {kind} number from 0 to {self.scale:g}"
        return Rejection(Fault.BAD_CONFIDENCE, detail)

    def _bad_class(self, name: str, classes: Sequence[str]) -> Rejection:
        if not name:
            return Rejection(Fault.MISSING_FIELD, self.class_column)
        kind = "fields" if self.fields else "classes"
        detail = f"{name!r:.60} is not one of the study's {kind} {listing(classes)}"
        return Rejection(Fault.WRONG_LABEL_MAP, detail)

    def arrange(
        self,
        classes: Sequence[str],
        names: Categories,
        confidence: Array,
        written: Callable[[int], Any],
        sources: Categories | None,
    ) -> Arranged:
        """`names` are the `class_column`, and `written` gives a row's confidence as it came."""
        predicted, share = self.places(names, classes), on_unit_scale(confidence, self.scale)
        unknown, improper = predicted < 0, ~((share >= 0) & (share <= ROUNDED_UP))
        rejections = {
            row: self._bad_confidence(written(row))
            if improper[row]
            else self._bad_class(names.names[names.codes[row]], classes)
            for row in np.flatnonzero(unknown | improper).tolist()
        }
        parts = {"source": sources} if sources else {}
        parts |= {"field": names} if self.fields else {}
        rejections |= self.parts_on_other_scales(confidence, parts)
        predicted[unknown], share[improper] = 0, 0
        scores = paired(Answers(predicted, np.minimum(share, 1)))
        return Arranged(scores, rejections, self.other_scale(confidence))
