"""Batches in order, as the series that monitoring watches."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from demur.inputs.dataset import categories, codes
from demur.live.collect.sample import joining, whole_receipts
from demur.live.decide.batch_folder import DecidedBatch
from demur.policy.wrong import are_wrong
from demur.statistics.arrays import Array, Bools, Floats, Ints, recode, sum_by
from demur.statistics.categories import Categories
from demur.statistics.sequential import Series


def _first_copies(rows: Any, day: Ints) -> Ints:
    """For each row, its copy in an earlier batch, or else itself.

    Ids may start again each day, so a batch repeats rows only if all its known ones are unchanged.
    """
    name = codes(rows["receipt_id"]) * len(day) + codes(rows["image"])
    _, first, which = np.unique(name, return_index=True, return_inverse=True)
    first, confidence = first[which], np.asarray(rows["confidence"], np.float64)
    changed = (day[first] < day) & ~np.isclose(confidence, confidence[first], 0, 1e-6, True)
    repeats = (day[first] < day) & (sum_by(day, changed) == 0)[day]
    return np.where(repeats, first, np.arange(len(day)))


@dataclass(frozen=True)
class Traffic:
    """One entry an image. `label` is -1 outside the fully answered receipts of the fair sample.

    `most_images` is the most that a receipt was known to have before these days.
    """

    unit: str
    days: int
    day: Ints
    receipt: Ints
    sources: Categories
    rejected: Bools
    accepted: Bools
    predicted: Ints
    confidence: Floats
    label: Ints
    most_images: int = 1

    @classmethod
    def of(cls, batches: Sequence[DecidedBatch]) -> "Traffic":
        bundle, rows = batches[0].bundle, pa.concat_tables(each.rows for each in batches)
        day = np.repeat(np.arange(len(batches)), [len(each.rows) for each in batches])
        answers = [each.answered(each.answers) for each in batches]
        fair = [np.where(joining(b, a), a, -1) for b, a in zip(batches, answers, strict=True)]
        receipt = day * len(day) + np.concatenate([each.receipt for each in batches])
        label, first = np.concatenate(fair), _first_copies(rows, day)
        np.maximum.at(label, first, label.copy())  # either copy may be the one that was answered
        kept = whole_receipts(recode(receipt), first == np.arange(len(day)))
        rows = rows.filter(kept)
        decision = np.asarray(rows["decision"])
        predicted = pc.index_in(rows["predicted"], pa.array(bundle.contract.classes)).fill_null(-1)
        return cls(
            unit=bundle.policy.unit,
            days=len(batches),
            day=day[kept],
            receipt=recode(receipt[kept]),
            sources=categories(rows["source"]),
            rejected=decision == "reject",
            accepted=decision == "accept",
            predicted=np.asarray(predicted, np.intp),
            confidence=np.asarray(rows["confidence"], np.float64),
            label=label[kept],
        )

    @cached_property
    def _day_of_receipt(self) -> Ints:
        day = np.empty(self.receipt.max() + 1, np.intp)
        day[self.receipt] = self.day
        return day

    def counts(self, events: Array, among: Bools) -> Series:
        """Each receipt's flagged images, among some of its images."""
        hits, rows = (sum_by(self.receipt, flags) for flags in (events & among, among))
        return Series(hits, rows, self._day_of_receipt, self.days, self.most_images).where(rows > 0)

    def _for_each_receipt(self, series: Series) -> Series:
        events = series.events if self.unit == "image" else np.minimum(series.events, 1)
        return Series(events, np.ones(len(events)), series.day, self.days)

    def reviews(self, among: Bools) -> Series:
        """Rejects are watched apart."""
        return self._for_each_receipt(self.counts(~self.accepted, among & ~self.rejected))

    def risk(self, among: Bools) -> Series:
        checked = among & self.accepted & (self.label >= 0)
        series = self.counts(are_wrong(self.predicted, self.label), checked)
        return series if self.unit == "image" else self._for_each_receipt(series)
