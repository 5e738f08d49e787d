"""One answer for all the photos of a receipt."""

from bisect import bisect_left
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any

import numpy as np

from demur.calibration.config import Solver
from demur.calibration.temperature import Calibration, fit
from demur.errors import InputError
from demur.policy.hold import Evidence, Hold
from demur.statistics.arguments import as_labels, as_logits
from demur.statistics.arrays import Array, Bools, Floats, Ints, as_codes
from demur.statistics.blocks import Rows, Subset, require_finite
from demur.statistics.clumping import kish_effect
from demur.statistics.scaled import Answers, Scaled
from demur.statistics.splitting import evenly_spread

# Photos disagree when they name different classes, each with at least this confidence.
SURE = 0.9
# Log-probabilities are added as whole multiples of this, so the photos' order cannot matter.
STEP = 2.0**-28
CORRELATIONS = np.linspace(1, 0, 101).round(2).tolist()
MOST_VALUES = 1 << 22


@dataclass(frozen=True)
class _Means:
    """A row for each receipt: the mean log-probabilities of its photos, made only when read."""

    photos: Scaled
    receipt: Ints

    @cached_property
    def sizes(self) -> Ints:
        return np.bincount(self.receipt)

    @cached_property
    def _places(self) -> tuple[Ints, Ints]:
        return np.argsort(self.receipt, kind="stable"), np.cumsum(self.sizes) - self.sizes

    @property
    def shape(self) -> tuple[int, ...]:
        return (len(self.sizes), self.photos.logits.shape[1])

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(np.float64)

    def _of(self, receipts: Rows) -> Floats:
        (order, starts), sizes = self._places, self.sizes[receipts]
        firsts = np.cumsum(sizes) - sizes
        rows = order[np.repeat(starts[receipts] - firsts, sizes) + np.arange(sizes.sum())]
        steps = np.rint(self.photos.log_probabilities(rows) / STEP).astype(np.int64)
        means: Floats = (np.add.reduceat(steps, firsts, axis=1) * STEP / sizes).T
        return means

    def __getitem__(self, rows: Rows, /) -> Floats:
        if isinstance(rows, slice):
            return self._of(rows)
        receipts, places = np.unique(rows, return_inverse=True)
        return self._of(receipts)[places]


@dataclass(frozen=True)
class Fused:
    """One entry a photo: its receipt's class and confidence, and whether the photos disagree."""

    predicted: Ints
    confidence: Floats
    disagree: Bools


@dataclass(frozen=True)
class Fusion:
    """A receipt's logits are the mean of its photos', times their worth, over `temperature`.

    n photos with this `correlation` are worth n / (1 + (n - 1) * correlation) independent ones
    (Kish, 1965). Photos beyond the most that the fit saw add no worth.
    """

    temperature: float
    correlation: float
    most_photos: int

    def _temperatures(self, photos: Ints) -> Floats:
        counted = np.minimum(photos, self.most_photos)
        return np.asarray(self.temperature * kish_effect(counted, self.correlation) / counted)

    def fuse(self, photos: Scaled, receipt: Ints) -> tuple[Scaled, Answers]:
        """Both results have a row a photo. `receipt` counts from 0 without gaps."""
        means = _Means(photos, receipt)
        receipts = Scaled(means, self._temperatures(means.sizes))
        one = receipts.answers()
        return receipts.take(receipt), Answers(one.predicted[receipt], one.confidence[receipt])

    def apply(self, logits: Any, receipts: Any) -> Fused:
        """Fuse logits that were calibrated as those of the fit were, with one receipt id a row."""
        photos = _checked(logits)
        receipt = as_codes(receipts, "receipts", photos.logits.shape[0])
        _, answers = self.fuse(photos, receipt)
        disagree = PhotosDisagree().applies(Evidence(photos.answers(), receipt, None, None))
        return Fused(answers.predicted, answers.confidence, disagree)


class PhotosDisagree(Hold):
    reason, subject, word = "photos_disagree", "photos that disagree", "fused"

    def applies(self, evidence: Evidence) -> Bools:
        receipt, sure = evidence.receipt, evidence.own.confidence >= SURE
        odd = odd_ones(receipt[sure], evidence.own.predicted[sure])
        return np.isin(receipt, receipt[sure][odd])

    @property
    def precautions(self) -> set[str]:
        return set()


def odd_ones(receipt: Ints, values: Ints) -> Bools:
    """The rows whose value differs from the highest of their receipt."""
    highest = np.zeros(receipt.max(initial=0) + 1, np.intp)
    np.maximum.at(highest, receipt, values)
    return np.asarray(values != highest[receipt])


def _checked(logits: Any) -> Scaled:
    checked = as_logits(logits)
    require_finite(checked, slice(0, None))
    return Scaled(checked, 1.0)


def fitted_fusion(photos: Scaled, labels: Ints, receipt: Ints, draw: Floats) -> Fusion:
    """By the NLL of the receipts. `draw`, uniform and shared by a receipt, samples a large set."""
    means = _Means(photos, receipt)
    row = np.empty(len(means.sizes), np.intp)
    row[receipt] = np.arange(len(receipt))
    chosen = np.flatnonzero(draw[row] < MOST_VALUES / photos.logits.shape[1] / len(receipt))
    logits: Array = Subset(means, chosen)[:]
    sizes = means.sizes[chosen]

    @cache
    def fit_at(index: int) -> Calibration:
        worth = sizes / kish_effect(sizes, CORRELATIONS[index])
        return fit(logits * worth[:, None], labels[row[chosen]], Solver())

    def is_past_best(index: int) -> bool:
        return fit_at(index + 1).nll_after >= fit_at(index).nll_after - 1e-9

    # Without an error or a second photo, nothing shows that more photos are worth more.
    unknown = fit_at(0).status == "separable"
    best = 0 if unknown else bisect_left(range(len(CORRELATIONS) - 1), True, key=is_past_best)
    return Fusion(fit_at(best).temperature, CORRELATIONS[best], int(sizes.max()))


def fit_fusion(logits: Any, labels: Any, receipts: Any) -> Fusion:
    """Fit on calibration data: calibrated logits, a class index and a receipt id for each photo."""
    photos = _checked(logits)
    true = as_labels(labels, *photos.logits.shape)
    receipt = as_codes(receipts, "receipts", len(true))
    if (odd := odd_ones(receipt, true)).any():
        row = int(odd.argmax())
        raise InputError(
            f"labels: row {row} is {true[row]}, but another row of its receipt is "
            f"{true[receipt == receipt[row]].max()}. Only photos that share a label can be fused."
        )
    return fitted_fusion(photos, true, receipt, evenly_spread(receipt))
