"""The calibrate step, which is given the calibration split alone."""

from dataclasses import replace
from pathlib import Path

from demur import limits
from demur.calibration.beta import ConfidenceFit, fit_map
from demur.calibration.by_source import fit_source_maps, fit_sources
from demur.calibration.calibrator import AnyCalibrator
from demur.calibration.choice import choose_correction
from demur.calibration.config import Solver
from demur.calibration.temperature import fit_start, with_correction
from demur.errors import InputError
from demur.evaluation.outputs import BETA
from demur.evaluation.outputs import Calibrated as Calibrated
from demur.files import write_json
from demur.inputs.dataset import Dataset, Signature, categories
from demur.policy.wrong import are_wrong
from demur.serving.stated import Stated
from demur.statistics.arrays import Floats
from demur.statistics.scaled import Scaled
from demur.statistics.splitting import lottery
from demur.statistics.stated import unpaired
from demur.steps.config import CalibratorConfig


def fold_draws(data: Dataset) -> Floats:
    """A uniform number for each row, from the name of its receipt or group alone."""
    clusters = categories(data.rows["_cluster"])
    return lottery(clusters.names, "folds")[clusters.codes]


def probabilities(calibrator: AnyCalibrator, data: Dataset) -> Scaled:
    """Of every class, for an option that `require_scores` has let pass."""
    scaled = calibrator.scale(data.scores, data.sources)
    assert isinstance(scaled, Scaled)
    return scaled


def require_scores(signature: Signature, option: str, remedy: str) -> None:
    if signature.stated:
        raise InputError(
            f"{option} needs every class's score, but this model gives only an answer and a "
            f"confidence. {remedy}"
        )


def check_calibrator(signature: Signature, config: CalibratorConfig) -> None:
    if chosen := {config.method, config.solver} - {"temperature", "newton"}:
        remedy = "Choose newton, the default, or by_source: they then calibrate that confidence."
        require_scores(signature, f"The calibrator {min(chosen)}", remedy)


def recalibrated(fitted: Calibrated, data: Dataset, method: str, by_source: bool) -> Calibrated:
    """The same temperatures, used and corrected as asked.

    The shared correction comes first, so that a source's own is pulled towards it.
    """
    if isinstance(fitted.overall, ConfidenceFit):
        return replace(fitted, by_source=by_source)
    sources = {name: replace(each, correction=None) for name, each in fitted.sources.items()}
    overall = replace(fitted.overall, correction=None)
    fitted = Calibrated(overall, by_source, sources, method, [], fitted.source_needs)
    if method == "temperature":
        return fitted
    labels, draw = data.labels, fold_draws(data)
    tempered = probabilities(fitted.calibrator(), data)
    overall, candidates = with_correction(overall, tempered, labels, draw, method)
    fitted, sources = replace(fitted, overall=overall, candidates=candidates), {**sources}
    if by_source and data.sources:
        shared = probabilities(fitted.calibrator(), data)
        for name, rows in data.sources.groups():
            if sources[name].has_enough(*fitted.source_needs):
                own, _ = choose_correction(shared.take(rows), labels[rows], draw[rows], method)
                sources[name] = replace(sources[name], correction=own)
    return replace(fitted, sources=sources)


def _fit_maps(data: Dataset, stated: Stated, config: CalibratorConfig) -> Calibrated:
    answers, needs, fits = unpaired(data.scores), (config.min_receipts, config.min_errors), {}
    share, wrong = answers.confidence, are_wrong(answers.predicted, data.labels)
    if sources := data.sources:
        fits = fit_source_maps(share, wrong, data.grouping.receipt, sources, stated.scale, needs)
    return Calibrated(fit_map(share, ~wrong, stated.scale), config.by_source, fits, BETA, [], needs)


def fit_calibrator(calibration: Dataset, config: CalibratorConfig) -> Calibrated:
    check_calibrator(calibration.signature, config)
    if sources := calibration.sources:
        remedy = "A source is a device or a channel: group them more coarsely."
        limits.check_limit(len(sources.names), limits.SLICE_VALUES, "sources", "source", remedy)
    if stated := calibration.signature.stated:
        return _fit_maps(calibration, stated, config)
    logits, labels, fits = calibration.scores, calibration.labels, {}
    overall = fit_start(logits, labels, config.options, config.method)
    if sources:
        fits = fit_sources(
            logits,
            labels,
            calibration.grouping.receipt,
            sources,
            config.options if config.by_source else Solver(),
            min_receipts=config.min_receipts,
            min_errors=config.min_errors,
        )
    fitted = Calibrated(overall, False, fits, source_needs=(config.min_receipts, config.min_errors))
    return recalibrated(fitted, calibration, config.method, config.by_source)


def calibrate(calibration: Dataset, config: CalibratorConfig, out: Path) -> None:
    if not len(known := calibration.in_classes):
        raise InputError("No calibration receipt is of a class that the model has. Add receipts.")
    write_json(out, fit_calibrator(known, config))
