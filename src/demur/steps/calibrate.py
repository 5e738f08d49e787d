"""The calibrate step, which is given the calibration split alone."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from demur import limits
from demur.calibration.by_source import SourceFit, fit_sources
from demur.calibration.calibrator import Calibrator, SourceTemperature
from demur.calibration.temperature import Calibration, Solver, fit
from demur.files import write_json
from demur.inputs.dataset import Dataset
from demur.steps.config import CalibratorConfig


@dataclass(frozen=True)
class Calibrated:
    """Sources are always fitted, so that the report can say when one would gain from it."""

    overall: Calibration
    by_source: bool
    sources: dict[str, SourceFit]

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
                own = fit.temperature is not None
                sources[name] = SourceTemperature(fit.temperature or shared, own, fit.reason)
        return Calibrator(shared, sources)


def calibrate(calibration: Dataset, config: CalibratorConfig, out: Path) -> None:
    logits, labels, fits = calibration.logits, calibration.labels, {}
    overall = fit(logits, labels, config.options)
    if sources := calibration.sources:
        remedy = "A source is a device or a channel: group them more coarsely."
        limits.check_limit(len(sources.names), limits.SLICE_VALUES, "sources", "source", remedy)
        fits = fit_sources(
            logits,
            labels,
            calibration.grouping.receipt,
            sources,
            config.options if config.by_source else Solver(),
            min_receipts=config.min_receipts,
            min_errors=config.min_errors,
        )
    write_json(out, Calibrated(overall, config.by_source, fits))
