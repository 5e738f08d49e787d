"""Batches in order, as the series that monitoring watches."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from demur.inputs.dataset import categories
from demur.live.folder import DecidedBatch
from demur.live.sample import joining
from demur.statistics.arrays import Array, Bools, Floats, Ints, recode, sum_by
from demur.statistics.categories import Categories
from demur.statistics.sequential import Series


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
        decision = np.asarray(rows["decision"])
        predicted = pc.index_in(rows["predicted"], pa.array(bundle.classes)).fill_null(-1)
        return cls(
            unit=bundle.unit,
            days=len(batches),
            day=day,
            receipt=recode(day * len(day) + np.concatenate([each.receipt for each in batches])),
            sources=categories(rows["source"]),
            rejected=decision == "reject",
            accepted=decision == "accept",
            predicted=np.asarray(predicted, np.intp),
            confidence=np.asarray(rows["confidence"], np.float64),
            label=np.concatenate(fair),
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
        series = self.counts(self.predicted != self.label, checked)
        return series if self.unit == "image" else self._for_each_receipt(series)
