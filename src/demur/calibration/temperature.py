"""Temperature scaling (Guo et al., 2017): one T > 0 that minimises the NLL."""

import math
import warnings
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from demur.calibration import adam, golden, newton
from demur.calibration.choice import Candidate, choose_correction
from demur.calibration.config import Solver
from demur.calibration.correction import corrected
from demur.calibration.methods import StoredCorrection, check_method
from demur.calibration.structured import KEPT
from demur.errors import DemurWarning, InputError
from demur.statistics.arguments import as_fit_labels, as_logits
from demur.statistics.arrays import Array, Floats, Ints, as_codes
from demur.statistics.blocks import Logits, require_finite, spans
from demur.statistics.scaled import Scaled
from demur.statistics.softmax import losses
from demur.statistics.splitting import evenly_spread

SOLVERS = ("newton", "golden", "adam")
CAVEATS = {
    "separable": "Every answer in the calibration data is right, so no temperature is best and "
    "T stays 1. Calibrate on more receipts, enough to include errors.",
    "at_bound": "The temperature search ended at a bound, so the best T probably lies outside "
    "[lo, hi]. Widen them, or use the newton solver.",
    "not_converged": "The solver stopped short of the best temperature. Give adam more steps, "
    "or try another solver.",
}


@dataclass(frozen=True)
class Calibration:
    """`status` is "converged", "separable", "at_bound" or "not_converged".

    A `correction` comes on top of the temperature, and can change the predicted class.
    """

    temperature: float
    status: str
    nll_before: float
    nll_after: float
    correction: StoredCorrection | None = None

    @property
    def method(self) -> str:
        """What was fitted: "temperature", "bias", "vector" or "matrix"."""
        return self.correction.form if self.correction else "temperature"

    def apply(self, logits: Any) -> Floats:
        """Calibrated logits, as log-probabilities: their temperature is 1."""
        checked = as_logits(logits)
        if self.correction and (fitted := self.correction.classes) not in (None, checked.shape[1]):
            raise InputError(f"logits: {checked.shape[1]} classes, but the fit had {fitted}.")
        scaled = corrected(Scaled(checked, self.temperature), self.correction)
        calibrated = np.empty(checked.shape)
        for span in spans(checked):
            require_finite(checked[span], span)
            calibrated[span] = scaled.log_probabilities(span).T
        return calibrated


def fit(logits: Logits, labels: Ints, solver: Solver) -> Calibration:
    if solver.name not in SOLVERS:
        raise InputError(f"solver is {solver.name!r}. Choose one of {', '.join(SOLVERS)}.")
    found = newton.survey(logits, labels)
    before = found.nll_at_one
    if found.no_better_than_chance:
        raise InputError(
            "The logits favour the true class no more than any other, so no temperature fits. "
            "Check the label map: the classes must be in the order of the model's outputs."
        )
    if found.separable:
        return Calibration(1.0, "separable", before, before)
    if solver.name == "newton":
        temperature, after, converged = newton.solve(logits, labels, found)
        if not (converged and math.isfinite(after)):
            return Calibration(1.0, "not_converged", before, before)
        # Only rounding can make the optimum worse than T = 1.
        return Calibration(temperature, "converged", before, min(after, before))

    def loss(temperature: float) -> float:
        return float(losses(logits, labels, temperature).mean())

    if solver.name == "golden":
        temperature, at_bound = golden.solve(logits, labels, solver.lo, solver.hi, solver.iters)
        after, status = loss(temperature), "at_bound" if at_bound else "converged"
    else:
        temperature = adam.solve(logits, labels, solver.learning_rate, solver.steps)
        after = loss(temperature)
        lowest = after <= min(loss(temperature * 1.001), loss(temperature / 1.001))
        status = "converged" if lowest else "not_converged"
    if status == "converged" and after > before:
        temperature, after = 1.0, before
    return Calibration(temperature, status, before, after)


def fit_start(logits: Array, labels: Ints, solver: Solver, method: str) -> Calibration:
    """The temperature that `method` starts from.

    A strong bias towards a rare class can hide a good model from a temperature. A method that
    mends bias then starts from the temperature of the logits less each class's mean.
    """
    found = None if method == "temperature" else newton.survey(logits, labels)
    if not (found and found.no_better_than_chance):
        return fit(logits, labels, solver)
    step = math.ceil(logits.size / KEPT)
    centred = fit(logits[::step] - logits[::step].mean(axis=0), labels[::step], solver)
    after = float(losses(logits, labels, centred.temperature).mean())
    return Calibration(centred.temperature, "converged", found.nll_at_one, after)


def with_correction(
    start: Calibration, tempered: Scaled, labels: Ints, draw: Floats, method: str
) -> tuple[Calibration, list[Candidate]]:
    """With no error to learn from, there is no correction, as there is no temperature."""
    if start.status == "separable":
        return start, []
    correction, candidates = choose_correction(tempered, labels, draw, method)
    if correction is None:
        return start, candidates
    after = float(losses(corrected(tempered, correction).logits, labels, 1.0).mean())
    return replace(start, nll_after=after, correction=correction), candidates


def calibrate(
    logits: Any,
    labels: Any,
    *,
    solver: str = "newton",
    lo: float = Solver.lo,
    hi: float = Solver.hi,
    iters: int = Solver.iters,
    learning_rate: float = Solver.learning_rate,
    steps: int = Solver.steps,
    method: str = "temperature",
    receipts: Any = None,
) -> Calibration:
    """Fit the temperature to logits of shape (n, classes) and class indices of shape (n,).

    `solver` is "newton", "golden" (which reads `lo`, `hi` and `iters`) or "adam" (which reads
    `learning_rate` and `steps`). Any status but "converged" comes with a DemurWarning.

    The `method` "bias", "vector" or "matrix" adds a correction to the temperature, so get
    calibrated logits from the result's `apply`. "auto" chooses by cross-validation over `receipts`.
    """
    checked = as_logits(logits)
    options = Solver(solver, lo, hi, iters, learning_rate, steps)
    true = as_fit_labels(labels, checked)
    check_method(method, checked.shape[1])
    result = fit_start(checked, true, options, method)
    if method != "temperature":
        rows = len(true)
        receipt = np.arange(rows) if receipts is None else as_codes(receipts, "receipts", rows)
        tempered = Scaled(checked, result.temperature)
        result, _ = with_correction(result, tempered, true, evenly_spread(receipt), method)
    if result.status in CAVEATS:
        warnings.warn(CAVEATS[result.status], DemurWarning, stacklevel=2)
    return result


def fit_temperature(
    logits: Any, labels: Any, lo: float = 0.05, hi: float = 10.0, iters: int = 60
) -> float:
    """Golden-section search on [lo, hi]: the midpoint of the interval left after `iters` steps.

    It warns when it ends at a bound. `calibrate` is faster and needs no bounds.
    """
    checked = as_logits(logits)
    temperature, at_bound = golden.solve(checked, as_fit_labels(labels, checked), lo, hi, iters)
    if at_bound:
        warnings.warn(CAVEATS["at_bound"], DemurWarning, stacklevel=2)
    return temperature
