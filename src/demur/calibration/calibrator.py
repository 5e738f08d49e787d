"""The part of a bundle that turns logits and a source into probabilities."""

from dataclasses import dataclass, field

import numpy as np

from demur.calibration.correction import Corrected, corrected
from demur.calibration.methods import StoredCorrection
from demur.parts import REMARK
from demur.statistics.blocks import Logits
from demur.statistics.categories import Categories
from demur.statistics.scaled import Scaled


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
