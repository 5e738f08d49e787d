"""calibration.json: the fitted temperature, correction and sources."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from demur.calibration.by_source import SourceFit
from demur.calibration.calibrator import Calibrator, SourceTemperature
from demur.calibration.choice import Candidate
from demur.calibration.temperature import Calibration


@dataclass(frozen=True)
class Calibrated:
    """Sources are always fitted, so that the report can say when one would gain from it.

    `method` is what was asked for, and `candidates` are what `auto` tried.
    """

    overall: Calibration
    by_source: bool
    sources: dict[str, SourceFit]
    method: str = "temperature"
    candidates: list[Candidate] = field(default_factory=list)

    def calibrator(self, also_seen: Iterable[str] = ()) -> Calibrator:
        """It lists the sources that it was fitted on, and those `also_seen` since."""
        shared, sources = self.overall.temperature, {}
        for name in sorted({*self.sources, *also_seen}):
            fit = self.sources.get(name)
            if not self.by_source:
                sources[name] = SourceTemperature(
                    shared, False, "one temperature serves all sources"
                )
            elif fit is None:
                sources[name] = SourceTemperature(shared, False, "unseen in the calibration split")
            else:
                own, temperature = fit.temperature is not None, fit.temperature or shared
                sources[name] = SourceTemperature(temperature, own, fit.reason, fit.correction)
        return Calibrator(shared, sources, self.overall.correction)
