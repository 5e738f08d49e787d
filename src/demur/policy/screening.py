"""All of a policy that comes before its thresholds: the answer given, and the holds."""

from dataclasses import dataclass
from functools import reduce
from typing import Literal

import numpy as np

from demur.policy.fusing import Fusion, PhotosDisagree
from demur.policy.guard import Guard, UnusualPicture
from demur.policy.hold import Evidence, Hold
from demur.policy.sources import HeldSource, SourceRule, UnseenSource
from demur.statistics.arrays import Bools, Floats, Ints
from demur.statistics.categories import Categories
from demur.statistics.scaled import Answers, Scaled
from demur.statistics.stated import Confidences

Unit = Literal["receipt", "image"]


@dataclass(frozen=True)
class Screened:
    """One entry an image. `holds` says which images each of the policy's holds applies to."""

    scaled: Scaled | Confidences
    answers: Answers
    evidence: Evidence
    unseen_source: Bools
    holds: list[tuple[Hold, Bools]]

    @property
    def held(self) -> Bools:
        nothing = np.zeros(len(self.unseen_source), np.bool_)
        return reduce(np.logical_or, (held for _, held in self.holds), nothing)


@dataclass(frozen=True)
class Screening:
    unit: Unit
    sources: SourceRule
    fusion: Fusion | None = None
    guard: Guard | None = None

    @property
    def holds(self) -> list[Hold]:
        """The one list of holds: those that are on, in the order that a decision names them."""
        every = [
            UnseenSource(self.sources) if self.sources.holds_unseen else None,
            HeldSource(self.sources.reviewed) if self.sources.reviewed else None,
            UnusualPicture(self.guard) if self.guard else None,
            PhotosDisagree() if self.fusion else None,
        ]
        return [hold for hold in every if hold]

    @property
    def precautions(self) -> set[str]:
        return {each for hold in self.holds for each in hold.precautions}

    def screen(
        self,
        scaled: Scaled | Confidences,
        sources: Categories | None,
        receipt: Ints | None = None,
        quality: Floats | None = None,
    ) -> Screened:
        """Fusing reads `receipt`, numbered from 0 without gaps. The guard reads `quality`."""
        answers = scaled.answers()
        rows = len(answers.confidence)
        receipt = np.arange(rows) if receipt is None else receipt
        evidence = Evidence(answers, receipt, sources, quality)
        if self.fusion and isinstance(scaled, Scaled):
            scaled, answers = self.fusion.fuse(scaled, receipt)
        holds = [(hold, hold.applies(evidence)) for hold in self.holds]
        return Screened(scaled, answers, evidence, self.sources.are_unseen(sources, rows), holds)
