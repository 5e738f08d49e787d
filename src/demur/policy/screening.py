"""All of a policy that comes before its thresholds: the answer given, and the holds."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from demur.policy.fusing import Fusion
from demur.policy.guard import Guard
from demur.policy.reasons import Reason
from demur.policy.sources import SourceRule
from demur.statistics.arrays import Bools, Floats, Ints
from demur.statistics.categories import Categories
from demur.statistics.scaled import Answers, Scaled

Unit = Literal["receipt", "image"]


@dataclass(frozen=True)
class Screened:
    """One entry an image. A hold sends it to review whatever its confidence.

    `own` are the images' answers before any fusing.
    """

    scaled: Scaled
    answers: Answers
    own: Answers
    unseen_source: Bools
    holds: dict[Reason, Bools]

    @property
    def held(self) -> Bools | None:
        """None if the policy has no holds at all."""
        return np.any([*self.holds.values()], axis=0) if self.holds else None


@dataclass(frozen=True)
class Screening:
    unit: Unit
    sources: SourceRule
    fusion: Fusion | None = None
    guard: Guard | None = None

    def screen(
        self,
        scaled: Scaled,
        sources: Categories | None,
        receipt: Ints | None = None,
        quality: Floats | None = None,
    ) -> Screened:
        """Fusing reads `receipt`, numbered from 0 without gaps. The guard reads `quality`."""
        rows, holds = scaled.logits.shape[0], {}
        answers = own = scaled.answers()
        unseen = self.sources.are_unseen(sources, rows)
        if self.sources.holds_unseen:
            holds[Reason.UNSEEN_SOURCE] = unseen
        if self.sources.reviewed:
            holds[Reason.HELD_SOURCE] = self.sources.are_reviewed(sources, rows)
        if self.guard:
            unmeasured = np.ones(rows, np.bool_)
            unusual = unmeasured if quality is None else self.guard.unusual(quality)
            holds[Reason.UNUSUAL_PICTURE] = unusual
        if self.fusion:
            scaled, fused = self.fusion.fuse(
                scaled, own, np.arange(rows) if receipt is None else receipt
            )
            answers = Answers(fused.predicted, fused.confidence)
            holds[Reason.PHOTOS_DISAGREE] = fused.disagree
        return Screened(scaled, answers, own, unseen, holds)
