"""Days of synthetic traffic whose true rates are known, and both monitors' tests on them."""

from dataclasses import dataclass, replace

import numpy as np

from demur.calibration.calibrator import SourceTemperature
from demur.live.monitor import one_batch, over_time
from demur.live.monitor.traffic import Traffic, images_of
from demur.live.monitor.watches import TOLERATED_SHARE, watches
from demur.policy.budget import Budget
from demur.serving.stated import Stated
from demur.statistics.categories import Categories
from demur.statistics.outcomes import Outcomes
from demur.statistics.profile import reference
from demur.statistics.units import Grouping
from tests.samples import bundle_of

SOURCES = ["phone", "scanner", "fax"]


@dataclass(frozen=True)
class Rates:
    """Shares of images. Two sources are alike, and the study has not seen the third.

    Confidences are uniform up to `surest`. Every accept is checked. With `levels`, the classes are
    fields, and confidences take only those values.
    """

    unit: str = "receipt"
    most_images: int = 1
    reviewed: float = 0.1
    wrong: float = 0.02
    wrong_b: float | None = None
    answered_b: float = 0.3
    surest: float = 1.0
    new: float = 0.0
    rejected: float = 0.0
    levels: tuple[float, ...] = ()

    @property
    def budget(self):
        """The one that these rates keep exactly."""
        reviews = 100 * self.reviewed * ((1 + self.most_images) / 2 if self.unit == "image" else 1)
        return Budget(reviews, self.wrong, 0.95, {"b": self.wrong})

    def draw(self, random, days, receipts, first_day=0):
        """Half of a receipt's images share its luck, or all do if it is decided as one."""
        sizes = random.integers(1, self.most_images + 1, days * receipts)
        receipt = np.repeat(np.arange(len(sizes)), sizes)
        luck = random.random((6, len(sizes)))[:, receipt]
        if self.unit == "image":
            alone = random.random(len(receipt)) < 0.5
            luck[:4, alone] = random.random((4, alone.sum()))
        answer, review, error, rank, source, reject = luck
        b = answer < self.answered_b
        wrong = error < np.where(b, self.wrong_b or self.wrong, self.wrong)
        confidence = 0.5 + self.surest * rank / 2
        if self.levels:
            confidence = np.take(self.levels, np.searchsorted(self.levels, confidence))
        return images_of(
            day=first_day + receipt // receipts,
            receipt=first_day * receipts + receipt,
            source=np.where(source < self.new, 2, source > (1 + self.new) / 2),
            predicted=np.where(reject < self.rejected, -1, b),
            label=b ^ wrong,
            confidence=confidence,
            accepted=(review >= self.reviewed) & (reject >= self.rejected),
        )

    def bundle(self, random, budget=None, receipts=1000):
        seen = replace(self, new=0, rejected=0).draw(random, 1, receipts)
        receipt, predicted = seen["receipt"].astype(int), seen["predicted"].astype(int)
        outcomes = Outcomes(
            predicted != seen["label"], seen["accepted"], Grouping(receipt, receipt)
        )
        sources = Categories(seen["source"], SOURCES)
        stated = {"may_tie": True, "fields": ["a", "b"]} if self.levels else {}
        seen = outcomes, seen["confidence"], predicted, sources, self.unit
        bundle = bundle_of(
            classes=["a", "b"],
            validation=reference(*seen, **stated),
            sources=dict.fromkeys(SOURCES[:2], SourceTemperature(2.0, False, "")),
            budget=budget or self.budget,
            unit=self.unit,
        )
        contract = replace(bundle.contract, stated=Stated(fields=True) if stated else None)
        return replace(bundle, contract=contract)


def traffic(bundle, *parts):
    images = np.concatenate(parts)
    return Traffic(bundle, images, SOURCES, int(images["day"].max()) + 1)


def listed(seen):
    return watches(seen.bundle, seen.census(), seen.by_source, TOLERATED_SHARE)


def with_levels(monitor, every, wanted=lambda watch: True):
    """The wanted watches, at the levels that they have among all."""
    return [pair for pair in zip(every, monitor.levels(every), strict=True) if wanted(pair[0])]


def in_one_batch(pairs, seen):
    return one_batch.judge(*zip(*pairs, strict=True), seen).alarms


def over_days(pairs, *stretches):
    alarms = []
    for watch, levels in pairs:
        watcher = over_time.Watcher(stretches[0].bundle, watch, *levels)
        for seen in stretches:
            watcher.add(seen)
        alarms += filter(None, [watcher.alarm()])
    return alarms
