"""Which correction to fit: the one asked for, or the simplest that cross-validation supports."""

import math
from dataclasses import dataclass
from typing import get_args

import numpy as np

from demur.calibration.config import Method
from demur.calibration.correction import Correction, Form
from demur.calibration.structured import KEPT, Blocks, fit_correction, held_out_losses
from demur.errors import InputError
from demur.statistics.arrays import Floats, Ints, sum_by
from demur.statistics.scaled import Scaled

FOLDS = 5
MOST_ROWS = 50_000
# A matrix has classes² numbers, in memory many times over during the fit and once in the bundle.
AUTO_MATRIX_CLASSES, MATRIX_CLASSES = 200, 1000


@dataclass(frozen=True)
class Candidate:
    """A method's cross-validated NLL, and the standard error of its distance from the best."""

    method: str
    nll: float
    error: float


def cross_validate(scaled: Scaled, labels: Ints, draw: Floats) -> list[Candidate]:
    """From the simplest method up, on a sample of bounded size.

    `draw` is a uniform number for each row, which the rows of one receipt share.
    """
    classes = scaled.logits.shape[1]
    most = min(MOST_ROWS, KEPT // classes)
    rows = np.flatnonzero(draw < most / len(draw))
    cluster = np.unique(draw[rows], return_inverse=True)[1]
    if (clusters := int(cluster.max(initial=0)) + 1) < FOLDS:
        return []
    parts = [cluster % FOLDS == fold for fold in range(FOLDS)]
    folds = [[*Blocks(scaled.take(rows[p]), labels[rows[p]], np.float32)] for p in parts]
    losses = {"temperature": [-block.whole.ravel()[block.true] for f in folds for block in f]}
    for form in get_args(Form)[: 3 if classes <= AUTO_MATRIX_CLASSES else 2]:
        losses[form] = [
            held_out_losses([b for other in folds if other is not fold for b in other], fold, form)
            for fold in folds
        ]
    cluster = np.concatenate([cluster[part] for part in parts])
    totals = {method: sum_by(cluster, np.concatenate(each)) for method, each in losses.items()}
    best, sizes, candidates = min(totals.values(), key=np.sum), sum_by(cluster), []
    for method, total in totals.items():
        residual = total - best - (total - best).sum() / len(rows) * sizes
        error = math.sqrt(np.square(residual).sum() * clusters / (clusters - 1)) / len(rows)
        candidates.append(Candidate(method, float(total.sum()) / len(rows), error))
    return candidates


def simplest_of_the_best(candidates: list[Candidate]) -> str:
    """The one-standard-error rule (Breiman et al., 1984)."""
    best = min((each.nll for each in candidates), default=0)
    return next((c.method for c in candidates if c.nll <= best + c.error), "temperature")


def choose_correction(
    scaled: Scaled, labels: Ints, draw: Floats, method: str
) -> tuple[Correction | None, list[Candidate]]:
    """The correction, if `method` calls for one, and what `auto` tried."""
    check_method(method, scaled.logits.shape[1])
    candidates = cross_validate(scaled, labels, draw) if method == "auto" else []
    chosen = simplest_of_the_best(candidates) if method == "auto" else method
    form = next((form for form in get_args(Form) if form == chosen), None)
    return fit_correction(scaled, labels, form) if form else None, candidates


def check_method(method: str, classes: int) -> None:
    if method not in get_args(Method):
        raise InputError(f"method is {method!r}. Choose one of {', '.join(get_args(Method))}.")
    if method == "matrix" and classes > MATRIX_CLASSES:
        raise InputError(
            f"The calibrator matrix takes at most {MATRIX_CLASSES:,} classes, and there are "
            f"{classes:,}. Choose vector or auto."
        )
