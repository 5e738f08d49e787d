"""The part of a bundle that turns a model's scores and a source into probabilities."""

from dataclasses import dataclass, field
from typing import Annotated, Any, ClassVar

import numpy as np
from pydantic import Discriminator, Tag

from demur.calibration.beta import ConfidenceMap
from demur.calibration.correction import Corrected, corrected
from demur.calibration.methods import StoredCorrection
from demur.parts import REMARK
from demur.statistics.arrays import Array
from demur.statistics.blocks import Logits
from demur.statistics.categories import Categories
from demur.statistics.scaled import Answers, Scaled
from demur.statistics.stated import Confidences, unpaired


@dataclass(frozen=True)
class SourceTemperature:
    """The temperature that a source is served with, whether it is its own, and why.

    Its `correction` comes on top of the one that all sources share.
    """

    temperature: float
    own: bool
    reason: str = field(metadata=REMARK)
    correction: StoredCorrection | None = None


@dataclass(frozen=True)
class Calibrator:
    temperature: float
    sources: dict[str, SourceTemperature]
    correction: StoredCorrection | None = None

    @property
    def needs_source(self) -> bool:
        return any(source.own or source.correction for source in self.sources.values())

    @property
    def can_change_answers(self) -> bool:
        corrections = [self.correction, *(each.correction for each in self.sources.values())]
        return any(each.changes_answers for each in corrections if each)

    def raw(self, logits: Logits) -> Scaled:
        """The model's own probabilities."""
        return Scaled(logits, 1.0)

    def scale(self, logits: Logits, sources: Categories | None) -> Scaled:
        """`logits` are finite. Without `sources`, each row has the blank source."""
        if not self.needs_source:
            return corrected(Scaled(logits, self.temperature), self.correction)
        sources = sources or Categories(np.zeros(logits.shape[0], np.intp), [""])
        unlisted = SourceTemperature(self.temperature, False, "")
        served = [self.sources.get(name, unlisted) for name in sources.names]
        temperatures = np.array([s.temperature if s.own else self.temperature for s in served])
        shared = corrected(Scaled(logits, temperatures[sources.codes]), self.correction)
        if not any(source.correction for source in self.sources.values()):
            return shared
        own = {code: each.correction for code, each in enumerate(served) if each.correction}
        return Scaled(Corrected(shared, own, sources.codes), 1.0)


@dataclass(frozen=True)
class SourceMap:
    """A source's own map, or None if it is served with the shared one, and why."""

    map: ConfidenceMap | None
    reason: str = field(metadata=REMARK)

    correction: ClassVar[None] = None

    @property
    def own(self) -> bool:
        return self.map is not None


@dataclass(frozen=True)
class ConfidenceCalibrator:
    """For a model that states an answer and one confidence. Its `scores` are those pairs."""

    map: ConfidenceMap
    sources: dict[str, SourceMap]

    temperature: ClassVar[None] = None
    can_change_answers: ClassVar[bool] = False

    @property
    def needs_source(self) -> bool:
        return any(source.own for source in self.sources.values())

    def raw(self, scores: Array) -> Confidences:
        return Confidences(unpaired(scores))

    def scale(self, scores: Array, sources: Categories | None) -> Confidences:
        given = unpaired(scores)
        chances = self.map.chances(given.confidence)
        if self.needs_source:
            sources = sources or Categories(np.zeros(len(scores), np.intp), [""])
            for name, rows in sources.groups():
                if (source := self.sources.get(name)) and source.map:
                    chances[rows] = source.map.chances(given.confidence[rows])
        return Confidences(Answers(given.predicted, chances))


def _kind(stored: Any) -> str:
    has_map = "map" in stored if isinstance(stored, dict) else hasattr(stored, "map")
    return "<map>" if has_map else "<temperature>"


AnyCalibrator = Annotated[
    Annotated[Calibrator, Tag("<temperature>")] | Annotated[ConfidenceCalibrator, Tag("<map>")],
    Discriminator(_kind),
]
