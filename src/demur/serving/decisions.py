"""Apply a bundle's policy to a checked batch."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import compress
from typing import Any

import numpy as np

from demur.calibration.calibrator import AnyCalibrator
from demur.policy.hold import Reason
from demur.policy.policy import Policy, SpotChecks, below_threshold
from demur.policy.screening import Screened
from demur.serving.checked import Checked, Ids, Rejection
from demur.statistics.arrays import Array, Bools, Floats, Ints, recode
from demur.statistics.categories import Categories
from demur.statistics.splitting import composed, lottery
from demur.statistics.stated import Confidences

COLUMNS = ("image", "receipt_id", "predicted", "confidence", "decision", "reason")


@dataclass(frozen=True)
class Decision:
    """`decision` is "accept", "review" or "reject". A reject has no answer and no confidence."""

    image: str
    receipt_id: str
    predicted: str | None
    confidence: float | None
    decision: str
    reason: str
    spot_check: bool
    unseen_source: bool


@dataclass(frozen=True)
class FieldDecision(Decision):
    """`predicted` is the value of this `field`, as the model gave it."""

    field: str


@dataclass(frozen=True)
class ReceiptDecision:
    """A receipt is accepted only if every image is. Its confidence is its lowest image's.

    `predicted` is its one answer: the fused one, or the class that all its images name. A receipt
    of fields has none.
    """

    receipt_id: str
    decision: str
    confidence: float | None
    reason: str
    images: list[Decision]
    predicted: str | None = None

    @classmethod
    def of(cls, receipt_id: str, images: list[Decision]) -> "ReceiptDecision":
        rank = ("reject", "review", "accept").index
        worst = min(
            images,
            key=lambda i: (rank(i.decision), i.reason.startswith("other_"), i.confidence or 0),
        )
        lowest = None if worst.confidence is None else min(i.confidence or 0 for i in images)
        agreed = not isinstance(worst, FieldDecision) and len({i.predicted for i in images}) == 1
        answer = worst.predicted if agreed else None
        return cls(receipt_id, worst.decision, lowest, worst.reason, images, answer)


@dataclass(frozen=True, eq=False)
class Decisions:
    """One decision a row, in order: as arrays, or as `Decision`s by index or iteration.

    A rejected row has `confidence` NaN and `predicted_index` -1. Where answers are free text,
    that index is the field's.
    """

    predicted_index: Ints
    confidence: Floats
    accepted: Bools
    rejected: Bools
    spot_check: Bools
    unseen_source: Bools
    _classes: Sequence[str]
    _low_confidence: Bools
    _screened: Screened
    _batch: Checked

    def __len__(self) -> int:
        return len(self.confidence)

    def __repr__(self) -> str:
        accepted, rejected = int(self.accepted.sum()), int(self.rejected.sum())
        review = len(self) - accepted - rejected
        return f"Decisions(accept={accepted}, {review=}, {rejected=})"

    def __iter__(self) -> Iterator[Decision]:
        return map(self.__getitem__, range(len(self)))

    def __getitem__(self, row: int) -> Decision:
        row, batch = range(len(self))[row], self._batch
        rejected = bool(self.rejected[row])
        decision = Decision(
            image=_at(batch.images, row),
            receipt_id=_at(batch.receipt_ids, row),
            predicted=None if rejected else self._answer(row),
            confidence=None if rejected else float(self.confidence[row]),
            decision="reject" if rejected else "accept" if self.accepted[row] else "review",
            reason=str(batch.rejections[row]) if rejected else self._reason(row),
            spot_check=bool(self.spot_check[row]),
            unseen_source=bool(self.unseen_source[row]),
        )
        if batch.fields is None:
            return decision
        return FieldDecision(**vars(decision), field=batch.fields[row])

    def _answer(self, row: int) -> str:
        values = self._batch.values
        return self._classes[self.predicted_index[row]] if values is None else values[row]

    @property
    def rejections(self) -> Mapping[int, Rejection]:
        """Why each rejected row was, by its index."""
        return self._batch.rejections

    @cached_property
    def _broken_receipts(self) -> set[str]:
        batch = self._batch
        return {_at(batch.receipt_ids, row) for row in batch.rejections} | batch.suspects

    def _reason(self, row: int) -> str:
        evidence = self._screened.evidence
        own: list[str] = [Reason.LOW_CONFIDENCE] if self._low_confidence[row] else []
        own += [hold.explain(evidence, row) for hold, held in self._screened.holds if held[row]]
        if not (self.accepted[row] or own):
            broken = _at(self._batch.receipt_ids, row) in self._broken_receipts
            own = [Reason.OTHER_IMAGE_REJECTED if broken else Reason.OTHER_IMAGE_IN_REVIEW]
        marks = {Reason.UNSEEN_SOURCE: self.unseen_source, Reason.SPOT_CHECK: self.spot_check}
        own += [mark for mark, marked in marks.items() if marked[row] and mark not in own]
        return "; ".join(own)


def _at(ids: Ids | None, row: int) -> str:
    return "" if ids is None else str(ids[row])


def _categories(ids: Ids | None) -> Categories | None:
    if ids is None:
        return None
    if isinstance(ids, np.ndarray):
        values, codes = np.unique(ids, return_inverse=True)
        return Categories(codes, [str(value) for value in values.tolist()])
    return Categories.of(ids)


def _fusable(ids: Ids | None, rejected: Bools) -> Ints | None:
    """Receipts numbered from 0. A rejected row, or one without an id, stands alone."""
    if (named := _categories(ids)) is None:
        return None
    alone = rejected | (named.codes == (named.names.index("") if "" in named.names else -1))
    return recode(np.where(alone, len(alone) + np.arange(len(alone)), named.codes))


def _whole_receipts(held: Bools, ids: Ids, suspects: frozenset[str]) -> Bools:
    """Hold every image of a receipt that has one held."""
    if isinstance(ids, np.ndarray):
        return np.isin(ids, ids[held])
    held_ids = {*compress(ids, held.tolist()), *suspects} - {""}
    return held | np.fromiter(map(held_ids.__contains__, ids), np.bool_, len(ids))


def _spot_checks(checks: SpotChecks, batch: Checked, accepted: Bools, screened: Screened) -> Bools:
    def nameless(row: int) -> str:
        # Stated confidences tie, and a whole level would be drawn or passed over as one.
        place = f" {row}" * isinstance(screened.scaled, Confidences)
        return f"{screened.answers.confidence[row]:.15f}{place}"

    marked = np.zeros(len(accepted), np.bool_)
    if checks.share:
        keys = (
            _at(batch.receipt_ids, row) or _at(batch.images, row) or nameless(row)
            for row in np.flatnonzero(accepted).tolist()
        )
        marked[accepted] = lottery(map(composed, keys), f"spot check {checks.salt}") < checks.share
    return marked


def decide(
    classes: Sequence[str], calibrator: AnyCalibrator, policy: Policy, batch: Checked
) -> Decisions:
    sources, rejected = _categories(batch.sources), np.zeros(len(batch.scores), np.bool_)
    rejected[list(batch.rejections)] = True
    screening, scaled = policy.screening, calibrator.scale(batch.scores, sources)
    receipt = _fusable(batch.receipt_ids, rejected) if screening.fusion else None
    screened = screening.screen(scaled, sources, receipt, batch.quality)
    predicted, confidence = screened.answers.predicted, screened.answers.confidence
    low = below_threshold(screened.answers, policy.threshold, policy.class_thresholds, classes)
    held = rejected | low | screened.held
    if policy.unit == "receipt" and batch.receipt_ids is not None:
        held = _whole_receipts(held, batch.receipt_ids, batch.suspects)
    predicted[rejected], confidence[rejected] = -1, np.nan
    marked = _spot_checks(policy.spot_checks, batch, ~held, screened)
    shown = (predicted, confidence, ~held, rejected, marked, screened.unseen_source)
    return Decisions(*shown, classes, low, screened, batch)


def in_fair_sample(decisions: Decisions, checks: SpotChecks) -> Bools:
    """The rows under the spot-check hash, accepted or not."""
    every = np.ones(len(decisions), np.bool_)
    return _spot_checks(checks, decisions._batch, every, decisions._screened)


def decision_columns(decisions: Decisions) -> dict[str, list[Any]]:
    """The COLUMNS of every row, and any `field`. Most are plain accepts, and need no `Decision`."""
    rows, batch, classes = len(decisions), decisions._batch, decisions._classes
    columns: dict[str, list[Any]] = {
        "image": [_at(batch.images, row) for row in range(rows)],
        "receipt_id": [_at(batch.receipt_ids, row) for row in range(rows)],
        **({} if batch.fields is None else {"field": batch.fields}),
        "predicted": [*(batch.values or (classes[i] for i in decisions.predicted_index.tolist()))],
        "confidence": decisions.confidence.tolist(),
        "decision": ["accept"] * rows,
        "reason": [""] * rows,
    }
    remarked = ~decisions.accepted | decisions.spot_check | decisions.unseen_source
    for row in np.flatnonzero(remarked).tolist():
        decision = decisions[row]
        for name in COLUMNS[2:]:
            columns[name][row] = getattr(decision, name)
    return columns


def scores_behind(decisions: Decisions) -> Array:
    """Logits in the bundle's order of classes, or else a class and a confidence a row."""
    return decisions._batch.scores


def fields_behind(decisions: Decisions) -> list[str] | None:
    """Each row's field, a reject's too, where answers are free text."""
    return decisions._batch.fields


def screened_behind(decisions: Decisions) -> Screened:
    """The probabilities and holds that the decisions came from, for scoring them."""
    return decisions._screened
