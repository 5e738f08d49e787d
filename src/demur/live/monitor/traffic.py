"""Decided images, from a file or from some batches, as the series that monitoring watches."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from demur.policy.wrong import are_wrong
from demur.serving.bundle import Bundle
from demur.statistics.arrays import Array, Bools, Ints, recode, sum_by
from demur.statistics.categories import Categories
from demur.statistics.sequential import Series

# For a reject, `predicted` is -1. `label` is -1 wherever it is no fair measure of risk.
NUMBERS = [(name, np.int32) for name in ("day", "receipt", "source", "predicted", "label")]
IMAGE = np.dtype([*NUMBERS, ("confidence", np.float64), ("accepted", np.bool_)])
# The records of each source with each predicted class.
Census = Counter[tuple[str, int]]
# A source and a predicted class, which for free text is a field. None stands for all.
Part = tuple[str | None, str | None]
WHOLE: Part = (None, None)


def images_of(**columns: Array | int) -> Array:
    images = np.zeros(np.size(columns["receipt"]), IMAGE)
    for name, values in columns.items():
        images[name] = values
    return images


@dataclass
class Lacking:
    """How many of the `labelled` images are of each true class that the model lacks."""

    classes: Counter[str] = field(default_factory=Counter)
    labelled: int = 0


@dataclass(frozen=True)
class Traffic:
    """The field `source` of the `images` numbers the `sources`, and `day` the `days`.

    `predicted` names the class or the field, if these are the images of one.
    """

    bundle: Bundle
    images: Array
    sources: Sequence[str]
    days: int = 1
    predicted: str = ""

    def census(self) -> Census:
        width = self.bundle.contract.width + 1
        cells = self.images["source"].astype(np.intp) * width + self.images["predicted"] + 1
        found = zip(*(each.tolist() for each in np.unique(cells, return_counts=True)), strict=True)
        return Counter({(self.sources[at // width], at % width - 1): count for at, count in found})

    def where(self, rows: Bools | Ints) -> "Traffic":
        # `take` copies records whole, where an index would copy them field by field.
        places = np.flatnonzero(rows) if rows.dtype == np.bool_ else rows
        return replace(self, images=self.images.take(places))

    @cached_property
    def by_source(self) -> dict[str, "Traffic"]:
        groups = Categories(self.images["source"], self.sources).groups()
        return {name: self.where(rows) for name, rows in groups}

    @cached_property
    def by_class(self) -> dict[str, "Traffic"]:
        groups = Categories(self.valid.images["predicted"], self.bundle.contract.classes).groups()
        return {name: replace(self.valid.where(rows), predicted=name) for name, rows in groups}

    def of(self, source: str | None, predicted: str | None) -> "Traffic":
        if source is not None:
            return (self.by_source.get(source) or self.where(np.arange(0))).of(None, predicted)
        return (
            self if predicted is None else self.by_class.get(predicted) or self.where(np.arange(0))
        )

    @cached_property
    def valid(self) -> "Traffic":
        """Without the rejects, which are watched apart."""
        return self.where(self.images["predicted"] >= 0)

    @cached_property
    def _receipts(self) -> tuple[Ints, Ints, Ints]:
        """Each image's receipt, and each receipt's size and day."""
        sizes = np.bincount(receipt := recode(self.images["receipt"]))
        day = np.empty(len(sizes), np.intp)
        day[receipt] = self.images["day"]
        return receipt, sizes, day

    @cached_property
    def _latest(self) -> dict[object, Series]:
        return {}

    def counted(self, count: "Callable[[Traffic], Series]") -> Series:
        """The latest one is kept, since a rate is watched up and then down."""
        if count not in self._latest:
            self._latest.clear()
            self._latest[count] = count(self)
        return self._latest[count]

    def counts(self, flags: Bools) -> Series:
        """Each receipt's flagged images."""
        (receipt, sizes, day), past = self._receipts, self.bundle.baseline
        # Bets are sized for the largest receipt, and a long one still has just one date.
        known = past and past.most_by_field.get(self.predicted, past.most_images)
        most = self.bundle.policy.max_images or known or 1
        return Series(sum_by(receipt, flags).astype(np.intp), sizes, day, self.days, most)

    def _a_row_a_receipt(self, flags: Bools) -> Series:
        found = self.counts(flags)
        series = replace(found, rows=np.ones_like(found.rows), most_rows=1)
        if self.bundle.policy.unit == "image":
            return replace(series, images=found.rows)
        return replace(series, events=np.minimum(found.events, 1))

    def rejects(self) -> Series:
        return self.counts(self.images["predicted"] < 0)

    def from_sources(self, names: Sequence[str]) -> Series:
        return self.counts(np.isin(self.sources, names)[self.images["source"]])

    def below(self, confidence: float) -> Series:
        return self.valid.counts(self.valid.images["confidence"] < confidence)

    def answered(self, predicted: int) -> Series:
        return self.valid.counts(self.valid.images["predicted"] == predicted)

    def reviews(self) -> Series:
        return self.valid._a_row_a_receipt(~self.valid.images["accepted"])

    def risk(self) -> Series:
        checked = self.where(self.images["accepted"] & (self.images["label"] >= 0))
        wrong = are_wrong(checked.images["predicted"], checked.images["label"])
        by_image = self.bundle.policy.unit == "image"
        return checked.counts(wrong) if by_image else checked._a_row_a_receipt(wrong)
