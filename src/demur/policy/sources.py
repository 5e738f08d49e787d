"""The holds on sources: those that always go to review, and those that the fit never saw."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np

from demur.statistics.arrays import Bools
from demur.statistics.categories import Categories


def _where(test: Callable[[str], bool], sources: Categories | None, rows: int) -> Bools:
    if sources is None:
        return np.full(rows, test(""))
    return np.array([test(name) for name in sources.names], np.bool_)[sources.codes]


@dataclass(frozen=True)
class SourceRule:
    """`seen` is None where the data had no sources, so that none can be called new."""

    seen: list[str] | None
    unseen: Literal["global", "review"]
    reviewed: tuple[str, ...] = ()

    @property
    def holds_unseen(self) -> bool:
        return self.unseen == "review" and self.seen is not None

    @property
    def needs_source(self) -> bool:
        return bool(self.reviewed) or self.holds_unseen

    def are_unseen(self, sources: Categories | None, rows: int) -> Bools:
        """A blank source could be any device, so it is unseen where unseen ones are held."""
        if self.seen is None:
            return np.zeros(rows, np.bool_)
        seen = {*self.seen} - {""} if self.holds_unseen else {*self.seen, ""}
        return _where(lambda name: name not in seen, sources, rows)

    def are_reviewed(self, sources: Categories | None, rows: int) -> Bools:
        return _where(self.reviewed.__contains__, sources, rows)

    def held_among(self, names: list[str]) -> set[str]:
        seen = {*(self.seen or ())} - {""}
        unseen = {*names} - seen if self.holds_unseen else set()
        return unseen | {*self.reviewed}.intersection(names)
