"""The holds on sources: those that always go to review, and those that the fit never saw."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np

from demur.policy.hold import Evidence, Hold, Reason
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

    def are_unseen(self, sources: Categories | None, rows: int) -> Bools:
        """A blank source could be any device, so it is unseen where unseen ones are held."""
        if self.seen is None:
            return np.zeros(rows, np.bool_)
        seen = {*self.seen} - {""} if self.holds_unseen else {*self.seen, ""}
        return _where(lambda name: name not in seen, sources, rows)

    def held_among(self, names: list[str]) -> set[str]:
        seen = {*(self.seen or ())} - {""}
        unseen = {*names} - seen if self.holds_unseen else set()
        return unseen | {*self.reviewed}.intersection(names)


@dataclass(frozen=True)
class UnseenSource(Hold):
    rule: SourceRule
    reason, subject = Reason.UNSEEN_SOURCE.value, "blank or new sources"

    def applies(self, evidence: Evidence) -> Bools:
        return self.rule.are_unseen(evidence.sources, len(evidence.receipt))


@dataclass(frozen=True)
class HeldSource(Hold):
    names: tuple[str, ...]
    reason, subject, word = "held_source", "sources that always go to review", "held sources"

    def applies(self, evidence: Evidence) -> Bools:
        return _where(self.names.__contains__, evidence.sources, len(evidence.receipt))

    @property
    def fields(self) -> list[str]:
        return ["source"]

    @property
    def precautions(self) -> set[str]:
        return {f"{self.reason}: {name}" for name in self.names}
