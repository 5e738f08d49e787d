"""The hold on pictures that are unlike those that the policy was fitted on."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from numbers import Real
from typing import Any

import numpy as np

from demur.errors import InputError
from demur.parts import REMARK
from demur.policy.hold import Evidence, Hold
from demur.statistics.arrays import (
    Bools,
    Floats,
    Ints,
    as_codes,
    as_column,
    as_numbers,
    refuse_first,
)
from demur.statistics.splitting import evenly_spread

FOLDS = 5
# Correlations are pulled this far towards 0, so that a near-constant mix cannot dominate.
SHRINKAGE = 0.05
WORDS = {
    "quality_brightness": ("darker", "brighter"),
    "quality_contrast": ("lower in contrast", "higher in contrast"),
    **dict.fromkeys(
        ("quality_detail_x", "quality_detail_y", "quality_edges_x", "quality_edges_y"),
        ("blurrier", "grainier"),
    ),
}


@dataclass(frozen=True)
class Guard:
    """It holds a picture whose squared Mahalanobis distance from `centre` is above `limit`.

    `whitening` makes the standardised measures uncorrelated.
    """

    measures: list[str]
    centre: list[float]
    spread: list[float]
    whitening: list[list[float]]
    limit: float
    share: float = field(metadata=REMARK)

    @np.errstate(over="ignore", invalid="ignore")
    def distances(self, quality: Floats) -> Floats:
        """Column by column, which gives a row the same bits in any batch."""
        columns = zip(quality.T, self.centre, self.spread, strict=True)
        standard = [(values - centre) / spread for values, centre, spread in columns]
        total = np.zeros(len(quality))
        for weights in self.whitening:
            total += np.square(sum(map(np.multiply, weights, standard)))
        return total

    def unusual(self, quality: Floats) -> Bools:
        """From a column for each of `measures`. A distance too vast to compute is unusual too."""
        return ~(self.distances(quality) <= self.limit)

    @np.errstate(over="ignore")
    def cause(self, quality: Floats) -> str:
        """One picture's furthest measure in words, with any that are at least half as far off."""
        standard = (quality - self.centre) / self.spread
        words = (
            WORDS.get(name, (f"{name} lower", f"{name} higher"))[bool(value > 0)]
            for name, value in zip(self.measures, standard, strict=True)
            if abs(value) >= np.abs(standard).max() / 2
        )
        return ", ".join(f"{word} than usual" for word in dict.fromkeys(words))

    def holds(self, quality: Any) -> Bools:
        """Which rows go to review, from a mapping or a data frame with a column a measure."""
        return self.unusual(as_quality(quality, self.measures))


@dataclass(frozen=True)
class UnusualPicture(Hold):
    guard: Guard
    reason, subject, word = "unusual_picture", "unusual pictures", "guarded"

    def applies(self, evidence: Evidence) -> Bools:
        if evidence.quality is None:
            return np.ones(len(evidence.receipt), np.bool_)
        return self.guard.unusual(evidence.quality)

    def explain(self, evidence: Evidence, row: int) -> str:
        if evidence.quality is None:
            return self.reason
        return f"{self.reason}: {self.guard.cause(evidence.quality[row])}"

    @property
    def fields(self) -> list[str]:
        return self.guard.measures


def as_quality(quality: Any, measures: Sequence[str]) -> Floats:
    columns: list[Floats] = []
    for name in measures:
        if name not in quality:
            raise InputError(f"quality has no {name}. Give every measure that the guard reads.")
        values = np.atleast_1d(as_numbers(quality[name], name)).astype(np.float64)
        columns.append(as_column(values, name, len(columns[0] if columns else values)))
        refuse_first(~np.isfinite(columns[-1]), columns[-1], name, "Give a finite number.")
    return np.column_stack(columns)


def _shape(measures: list[str], quality: Floats, share: float) -> Guard:
    centre = quality.mean(axis=0)
    # A measure that never varies gets a spread so small that any change is unusual.
    spread = np.maximum(quality.std(axis=0), 1e-6 * np.maximum(np.abs(centre), 1))
    standard = (quality - centre) / spread
    correlation = (1 - SHRINKAGE) * np.einsum("ij,ik->jk", standard, standard) / len(quality)
    np.fill_diagonal(correlation, 1)
    whitening = np.tril(np.linalg.inv(np.linalg.cholesky(correlation)))
    return Guard(measures, centre.tolist(), spread.tolist(), whitening.tolist(), math.inf, share)


def fitted_guard(
    measures: list[str], quality: Floats, share: float, unit: Ints, draw: Floats
) -> Guard:
    """`unit` numbers what is held as one, and `draw` is a number that a receipt's rows share.

    The limit comes from distances to fits that did not see the receipt, since a fit lies closer
    to its own pictures than to new ones (cross-conformal; Vovk, 2015).
    """
    fold = np.unique(draw, return_inverse=True)[1] % FOLDS
    if fold.max() < FOLDS - 1:
        raise InputError(f"A guard needs {FOLDS} calibration receipts at least. Add receipts.")
    furthest = np.zeros(unit.max() + 1)
    for part in (fold == number for number in range(FOLDS)):
        others = _shape(measures, quality[~part], share)
        np.maximum.at(furthest, unit[part], others.distances(quality[part]))
    rank = min(math.ceil((len(furthest) + 1) * (1 - share)), len(furthest))
    return replace(_shape(measures, quality, share), limit=float(np.sort(furthest)[rank - 1]))


def fit_guard(
    quality: Any, share: float = 0.015, *, receipts: Any = None, unit: str = "receipt"
) -> Guard:
    """Fit on ordinary pictures: a mapping or a data frame with a column for each measure.

    The guard will hold about `share` of ordinary receipts, or of images under unit "image".
    """
    if not (isinstance(share, Real) and 0 < share < 1):
        raise InputError(f"share is {share!r}. Give a share between 0 and 1, such as 0.015.")
    if unit not in ("receipt", "image"):
        raise InputError(f"unit is {unit!r}. Choose 'receipt' or 'image'.")
    measures = list(quality.keys()) if hasattr(quality, "keys") else []
    if not measures or not len(values := as_quality(quality, measures)):
        raise InputError("quality is empty or has no names. Give a mapping of measures to columns.")
    rows = np.arange(len(values))
    receipt = rows if receipts is None else as_codes(receipts, "receipts", len(rows))
    held_as_one = receipt if unit == "receipt" else rows
    return fitted_guard(measures, values, share, held_as_one, evenly_spread(receipt))
