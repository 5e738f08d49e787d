"""All of a policy that comes before its thresholds: the answer given, and the holds."""

from dataclasses import dataclass
from typing import Literal

from demur.policy.reasons import Reason
from demur.policy.sources import SourceRule
from demur.statistics.arrays import Bools
from demur.statistics.categories import Categories
from demur.statistics.scaled import Answers, Scaled

Unit = Literal["receipt", "image"]


@dataclass(frozen=True)
class Screened:
    """One entry an image. A hold sends it to review whatever its confidence."""

    scaled: Scaled
    answers: Answers
    unseen_source: Bools
    holds: dict[Reason, Bools]


@dataclass(frozen=True)
class Screening:
    unit: Unit
    sources: SourceRule

    def screen(self, scaled: Scaled, sources: Categories | None) -> Screened:
        rows = scaled.logits.shape[0]
        unseen = self.sources.are_unseen(sources, rows)
        holds = {Reason.UNSEEN_SOURCE: unseen} if self.sources.unseen == "review" else {}
        return Screened(scaled, scaled.answers(), unseen, holds)
