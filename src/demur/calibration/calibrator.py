"""The part of a bundle that turns logits and a source into probabilities."""

from dataclasses import dataclass, field

import numpy as np

from demur.parts import REMARK
from demur.statistics.arrays import Array
from demur.statistics.categories import Categories
from demur.statistics.scaled import Scaled


@dataclass(frozen=True)
class SourceTemperature:
    """The temperature that a source is served with, whether it is its own, and why."""

    temperature: float
    own: bool
    reason: str = field(metadata=REMARK)


@dataclass(frozen=True)
class Calibrator:
    temperature: float
    sources: dict[str, SourceTemperature]

    @property
    def needs_source(self) -> bool:
        return any(source.own for source in self.sources.values())

    def scale(self, logits: Array, sources: Categories | None) -> Scaled:
        """`logits` are finite. Without `sources`, each row has the blank source."""
        own = {name: source.temperature for name, source in self.sources.items() if source.own}
        if not own or sources is None:
            return Scaled(logits, own.get("", self.temperature))
        by_name = np.array([own.get(name, self.temperature) for name in sources.names])
        return Scaled(logits, by_name[sources.codes])
