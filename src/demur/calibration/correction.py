"""The interface of a calibrator: a correction that comes on top of the temperature."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from demur import limits
from demur.statistics.arrays import Array, Floats, Ints
from demur.statistics.blocks import Rows
from demur.statistics.scaled import Scaled
from demur.statistics.softmax import losses


class Correction(ABC):
    """A calibrator is a frozen dataclass that derives from this, and a line in methods.py.

    A bundle stores its fields, of which `form`, its name in the config, must be one.
    """

    form: str
    description: ClassVar[str]  # completes "The calibrator fitted ..."
    changes_answers: ClassVar[bool] = True
    most_classes: ClassVar[int] = limits.CLASSES
    auto_classes: ClassVar[int] = 0  # `auto` tries it on up to this many classes

    @classmethod
    @abstractmethod
    def fit(cls, scaled: Scaled, labels: Ints) -> Self: ...

    @abstractmethod
    def apply(self, log_probabilities: Floats) -> Floats:
        """New logits. Both have the shape (classes, rows), and no row may depend on another."""

    @property
    def classes(self) -> int | None:
        """How many it was fitted on, or None if it suits any number."""
        return None

    @classmethod
    def held_out_losses(cls, scaled: Scaled, labels: Ints, folds: Sequence[Ints]) -> list[Array]:
        """The NLL of each fold's rows, under a fit on the other folds."""
        found = []
        for fold in folds:
            rest = np.concatenate([other for other in folds if other is not fold])
            fitted = cls.fit(scaled.take(rest), labels[rest])
            found.append(losses(corrected(scaled.take(fold), fitted).logits, labels[fold], 1.0))
        return found


@dataclass(frozen=True)
class Corrected:
    """Logits that are corrected only when read. Row i takes `corrections[which[i]]`, if any."""

    base: Scaled
    corrections: Mapping[int, Correction]
    which: Ints | None

    @property
    def shape(self) -> tuple[int, ...]:
        return self.base.logits.shape

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(np.float64)

    def __getitem__(self, rows: Rows, /) -> Floats:
        logits = self.base.log_probabilities(rows)
        if self.which is None:
            return self.corrections[0].apply(logits).T
        which = self.which[rows]
        for code in self.corrections.keys() & np.unique(which).tolist():
            own = which == code
            logits[:, own] = self.corrections[code].apply(logits[:, own])
        return logits.T


def corrected(scaled: Scaled, correction: Correction | None) -> Scaled:
    return Scaled(Corrected(scaled, {0: correction}, None), 1.0) if correction else scaled
