"""Apply a bundle's policy to a checked batch."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import compress
from typing import TYPE_CHECKING

import numpy as np

from demur.serving.contract import Batch, Ids
from demur.statistics.arrays import Bools, Floats, Ints
from demur.statistics.blocks import spans
from demur.statistics.softmax import Temperatures, block_confidence
from demur.statistics.splitting import lottery

if TYPE_CHECKING:
    from demur.serving.bundle import Bundle

COLUMNS = ("image", "receipt_id", "predicted", "confidence", "decision", "reason")


@dataclass(frozen=True)
class Decision:
    """`decision` is "accept", "review" or "reject". A reject has no class and no confidence."""

    image: str
    receipt_id: str
    predicted: str | None
    confidence: float | None
    decision: str
    reason: str
    spot_check: bool
    unseen_source: bool


@dataclass(frozen=True)
class ReceiptDecision:
    """A receipt is accepted only if every image is. Its confidence is its lowest image's."""

    receipt_id: str
    decision: str
    confidence: float | None
    reason: str
    images: list[Decision]

    @classmethod
    def of(cls, receipt_id: str, images: list[Decision]) -> "ReceiptDecision":
        rank = ("reject", "review", "accept").index
        worst = min(images, key=lambda image: (rank(image.decision), image.confidence or 0))
        lowest = None if worst.confidence is None else min(i.confidence or 0 for i in images)
        return cls(receipt_id, worst.decision, lowest, worst.reason, images)


@dataclass(frozen=True, eq=False)
class Decisions:
    """One decision a row, in order: as arrays, or as `Decision`s by index or iteration.

    A rejected row has `confidence` NaN and `predicted_index` -1.
    """

    predicted_index: Ints
    confidence: Floats
    accepted: Bools
    rejected: Bools
    spot_check: Bools
    unseen_source: Bools
    _bundle: "Bundle"
    _batch: Batch

    def __len__(self) -> int:
        return len(self.confidence)

    def __repr__(self) -> str:
        accepted, rejected = int(self.accepted.sum()), int(self.rejected.sum())
        return (
            f"Decisions(accept={accepted}, review={len(self) - accepted - rejected}, {rejected=})"
        )

    def __iter__(self) -> Iterator[Decision]:
        return map(self.__getitem__, range(len(self)))

    def __getitem__(self, row: int) -> Decision:
        row, batch = range(len(self))[row], self._batch
        rejected = bool(self.rejected[row])
        return Decision(
            image=_at(batch.images, row),
            receipt_id=_at(batch.receipt_ids, row),
            predicted=None if rejected else self._bundle.classes[self.predicted_index[row]],
            confidence=None if rejected else float(self.confidence[row]),
            decision="reject" if rejected else "accept" if self.accepted[row] else "review",
            reason=batch.faults[row] if rejected else self._reason(row),
            spot_check=bool(self.spot_check[row]),
            unseen_source=bool(self.unseen_source[row]),
        )

    @cached_property
    def _broken_receipts(self) -> set[str]:
        batch = self._batch
        return {_at(batch.receipt_ids, row) for row in batch.faults} | batch.suspects

    def _reason(self, row: int) -> str:
        reasons = []
        if self.confidence[row] < self._bundle.threshold:
            reasons.append("low_confidence")
        if self.unseen_source[row]:
            reasons.append("unseen_source")
        own_fault = self.confidence[row] < self._bundle.threshold or (
            self.unseen_source[row] and self._bundle.unseen_source == "review"
        )
        if not (self.accepted[row] or own_fault):
            broken = _at(self._batch.receipt_ids, row) in self._broken_receipts
            reasons.insert(0, "other_image_rejected" if broken else "other_image_in_review")
        if self.spot_check[row]:
            reasons.append("spot_check")
        return "; ".join(reasons)


def _at(ids: Ids | None, row: int) -> str:
    return "" if ids is None else str(ids[row])


def _texts(ids: Ids) -> Sequence[str]:
    return ids if isinstance(ids, list) else [str(value) for value in ids.tolist()]


def temperatures(bundle: "Bundle", sources: Ids | None) -> Temperatures:
    """The temperature of each row, or the one that all rows share."""
    own = {name: source.temperature for name, source in bundle.sources.items() if source.own}
    if not own or sources is None:
        return own.get("", bundle.temperature)
    return np.array([own.get(name, bundle.temperature) for name in _texts(sources)])


def _unseen(bundle: "Bundle", batch: Batch) -> Bools:
    rows = len(batch.logits)
    if batch.sources is None or not bundle.sources:
        return np.zeros(rows, np.bool_)
    names = _texts(batch.sources)
    new = set(names) - bundle.sources.keys() - {""}
    return (
        np.fromiter(map(new.__contains__, names), np.bool_, rows) if new else np.zeros(rows, bool)
    )


def _whole_receipts(held: Bools, ids: Ids, suspects: frozenset[str]) -> Bools:
    """Hold every image of a receipt that has one held."""
    if isinstance(ids, np.ndarray):
        return np.isin(ids, ids[held])
    held_ids = {*compress(ids, held.tolist()), *suspects} - {""}
    return held | np.frombuffer(bytes(map(held_ids.__contains__, ids)), np.bool_)


def _spot_checks(bundle: "Bundle", batch: Batch, accepted: Bools, confidence: Floats) -> Bools:
    marked = np.zeros(len(accepted), np.bool_)
    if bundle.spot_check_share:
        keys = (
            _at(batch.receipt_ids, row) or _at(batch.images, row) or f"{confidence[row]:.15f}"
            for row in np.flatnonzero(accepted).tolist()
        )
        marked[accepted] = lottery(keys, f"spot check {bundle.spot_check_salt}") < (
            bundle.spot_check_share
        )
    return marked


def apply_policy(bundle: "Bundle", batch: Batch) -> Decisions:
    logits, faults, rows = batch.logits, batch.faults, len(batch.logits)
    predicted, confidence = np.empty(rows, np.intp), np.empty(rows)
    temperature = temperatures(bundle, batch.sources)
    for span in spans(logits):
        block = logits[span]
        if not (finite := np.isfinite(block)).all():
            for row in np.flatnonzero(~finite.all(axis=1)).tolist():
                column = int(finite[row].argmin())
                reason = f"non_finite_logit: {bundle.classes[column]!r} is {block[row, column]}"
                faults.setdefault(span.start + row, reason)
            block = np.where(finite, block, 0)
        predicted[span] = block.argmax(axis=1)
        confidence[span] = block_confidence(block, temperature, span)
    rejected = np.zeros(rows, np.bool_)
    rejected[list(faults)] = True
    predicted[rejected], confidence[rejected] = -1, np.nan
    unseen = _unseen(bundle, batch)
    held = ~(confidence >= bundle.threshold)
    if bundle.unseen_source == "review":
        held |= unseen
    if bundle.unit == "receipt" and batch.receipt_ids is not None:
        held = _whole_receipts(held, batch.receipt_ids, batch.suspects)
    marked = _spot_checks(bundle, batch, ~held, confidence)
    return Decisions(predicted, confidence, ~held, rejected, marked, unseen, bundle, batch)
