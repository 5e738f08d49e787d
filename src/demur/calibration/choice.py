"""Which correction to fit: the one asked for, or the simplest that cross-validation supports."""

import math
from dataclasses import dataclass

import numpy as np

from demur.calibration.correction import Correction
from demur.calibration.methods import BY_FORM, CORRECTIONS, check_method
from demur.calibration.structured import KEPT
from demur.statistics.arrays import Floats, Ints, sum_by
from demur.statistics.scaled import Scaled

FOLDS = 5
MOST_ROWS = 50_000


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
    folds = [rows[part] for part in parts]
    losses = {
        "temperature": [-scaled.log_probabilities(f)[labels[f], np.arange(len(f))] for f in folds]
    }
    for kind in CORRECTIONS:
        if classes <= kind.auto_classes:
            losses[kind.form] = kind.held_out_losses(scaled, labels, folds)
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
    return BY_FORM[chosen].fit(scaled, labels) if chosen in BY_FORM else None, candidates
