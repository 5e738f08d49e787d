"""Whether labels and logits belong together: the checks that need both."""

from dataclasses import dataclass

import numpy as np

from demur.statistics.arrays import Array, Floats, Ints, recode, sum_by

SAMPLED_VALUES = 1 << 17
FEWEST_SAMPLED_ROWS = 300
# The standard normal's upper 0.01% point: unrelated labels get past the test that rarely.
BEYOND_CHANCE = 3.72
# Its upper 0.1% point.
BEYOND_DOUBT = 3.09
FEWEST_TO_REFUSE = 50
# The logarithm of the smallest float is -745, so no probability gives a logit this low.
MASK = -900.0

UNRELATED = (
    "The scores match the labels no better than chance allows, so nothing can be calibrated. "
    "Check that labels and scores are in the same row order, and check the label map: the "
    "classes must be in the order of the model's outputs."
)


def _sampled(logits: Array, values: int) -> Ints:
    """Drawn at random, since files are often sorted or cycle through their classes."""
    rows, classes = logits.shape
    most = max(FEWEST_SAMPLED_ROWS, values // classes)
    if rows <= most:
        return np.arange(rows)
    return np.unique(np.random.default_rng(0).integers(rows, size=most))


@np.errstate(over="ignore", invalid="ignore")
def _gaps(block: Array) -> Floats:
    gaps: Floats = block.astype(np.float64) - block.max(axis=1, keepdims=True)
    return gaps


def _scale(gaps: Floats) -> float:
    """The size of an ordinary small gap, whatever masks there are."""
    closest = np.where(gaps < 0, gaps, -np.inf).max(axis=1)
    closest = closest[np.isfinite(closest)]
    return -float(np.quantile(closest, 0.75)) if len(closest) else 1.0


def masked_rows(logits: Array, labels: Ints) -> Ints:
    """Rows whose true class was ruled out with a logit such as -1e9: a probability of 0."""
    rows = np.flatnonzero(np.take_along_axis(logits, labels[:, None], axis=1)[:, 0] <= MASK)
    if not len(rows):
        return rows
    gap = _gaps(logits[rows])[np.arange(len(rows)), labels[rows]]
    ordinary = _scale(_gaps(logits[_sampled(logits, SAMPLED_VALUES)]))
    masked: Ints = rows[np.isfinite(gap) & (gap <= min(MASK, -100 * ordinary))]
    return masked


@dataclass(frozen=True)
class Association:
    """`z` is standard normal if labels owe nothing to scores.

    `witnesses` counts the receipts outside the commonest class, which the test's power rests on.
    """

    z: float
    witnesses: int

    @property
    def shown(self) -> bool:
        return self.z >= BEYOND_CHANCE

    @property
    def refuted(self) -> bool:
        """None is shown, on data enough for any useful model to show one."""
        return self.z < BEYOND_CHANCE and self.witnesses >= FEWEST_TO_REFUSE


@np.errstate(invalid="ignore", divide="ignore", over="ignore")
def _permutation_test(logits: Array, labels: Ints, receipt: Ints) -> Association:
    gaps = _gaps(logits)
    if not np.isfinite(logits).all():
        return Association(np.nan, 0)
    # Bounded, so that a mask weighs no more than any other clear no.
    score = -np.log1p(np.minimum(-gaps / _scale(gaps), 50))
    share = sum_by(labels, count=logits.shape[1]) / len(labels)
    score -= score.mean(axis=0)
    score -= (score @ share)[:, None]
    own = score[np.arange(len(labels)), labels]
    by_row = (score**2 @ share).sum()
    by_receipt = (sum_by(receipt, own - own.mean()) ** 2).sum()
    spread = np.sqrt(max(by_row, by_receipt))
    witnesses = len(np.unique(receipt[labels != share.argmax()]))
    return Association(float(own.sum() / spread) if spread > 1e-9 else 0.0, witnesses)


def association(logits: Array, labels: Ints, receipt: Ints | None = None) -> Association:
    """Test whether a class scores higher on its own rows than on others.

    This is the permutation test of Hoeffding (1951) in its normal form, with the variance taken
    over receipts where that is larger. Each class's scores are centred first, so a model that is
    biased towards one class but informative passes. A sample settles it for most models.
    """
    for values in (SAMPLED_VALUES >> 4, SAMPLED_VALUES << 4):
        rows = _sampled(logits, values)
        receipts = np.arange(len(rows)) if receipt is None else recode(receipt[rows])
        found = _permutation_test(logits[rows], labels[rows], receipts)
        if found.z >= 2 * BEYOND_CHANCE or len(rows) == len(labels):
            break
    return found
