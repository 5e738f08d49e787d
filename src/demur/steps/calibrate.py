"""The calibrate step, which is given the calibration split alone."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path

from demur import limits
from demur.calibration.by_source import SourceFit, fit_sources
from demur.calibration.calibrator import Calibrator, SourceTemperature
from demur.calibration.choice import Candidate, choose_correction
from demur.calibration.temperature import Calibration, Solver, fit_start, with_correction
from demur.files import write_json
from demur.inputs.dataset import Dataset, categories
from demur.statistics.arrays import Floats
from demur.statistics.splitting import lottery
from demur.steps.config import CalibratorConfig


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


def fold_draws(data: Dataset) -> Floats:
    """A uniform number for each row, from the name of its receipt or group alone."""
    clusters = categories(data.rows["_cluster"])
    return lottery(clusters.names, "folds")[clusters.codes]


def _with_corrections(fitted: Calibrated, data: Dataset, config: CalibratorConfig) -> Calibrated:
    """The shared correction first. A source's own is then pulled towards it, not towards none."""
    labels, draw, method = data.labels, fold_draws(data), config.method
    tempered = fitted.calibrator().scale(data.logits, data.sources)
    overall, candidates = with_correction(fitted.overall, tempered, labels, draw, method)
    fitted, sources = replace(fitted, overall=overall, candidates=candidates), {**fitted.sources}
    if config.by_source and data.sources:
        shared = fitted.calibrator().scale(data.logits, data.sources)
        for name, rows in data.sources.groups():
            if sources[name].has_enough(config.min_receipts, config.min_errors):
                own, _ = choose_correction(shared.take(rows), labels[rows], draw[rows], method)
                sources[name] = replace(sources[name], correction=own)
    return replace(fitted, sources=sources)


def fit_calibrator(calibration: Dataset, config: CalibratorConfig) -> Calibrated:
    logits, labels, fits = calibration.logits, calibration.labels, {}
    overall = fit_start(logits, labels, config.options, config.method)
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
    fitted = Calibrated(overall, config.by_source, fits, config.method)
    if config.method == "temperature":
        return fitted
    return _with_corrections(fitted, calibration, config)


def calibrate(calibration: Dataset, config: CalibratorConfig, out: Path) -> None:
    write_json(out, fit_calibrator(calibration, config))
