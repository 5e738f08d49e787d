"""Why an image goes to review: the reasons, and what all holds have in common."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from enum import StrEnum
from typing import ClassVar

from demur.statistics.arrays import Bools, Floats, Ints
from demur.statistics.categories import Categories
from demur.statistics.scaled import Answers


class Reason(StrEnum):
    OTHER_IMAGE_REJECTED = "other_image_rejected"
    OTHER_IMAGE_IN_REVIEW = "other_image_in_review"
    LOW_CONFIDENCE = "low_confidence"
    UNSEEN_SOURCE = "unseen_source"
    SPOT_CHECK = "spot_check"


@dataclass(frozen=True)
class Evidence:
    """What is known of each image when it is decided. `own` are its answers before any fusing."""

    own: Answers
    receipt: Ints
    sources: Categories | None
    quality: Floats | None


class Hold(ABC):
    """A rule that sends an image to review whatever its confidence."""

    reason: ClassVar[str]  # in a decision, and in stored results
    subject: ClassVar[str]  # what it holds, for the report
    word: ClassVar[str] = ""  # in the name of a run

    @abstractmethod
    def applies(self, evidence: Evidence) -> Bools: ...

    def explain(self, evidence: Evidence, row: int) -> str:
        return self.reason

    @property
    def fields(self) -> list[str]:
        """What a record must carry for it."""
        return []

    @property
    def precautions(self) -> set[str]:
        """What it guards against that a test split may not contain."""
        return {self.reason}
