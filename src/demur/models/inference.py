"""Run a model over named images."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np

from demur.inputs.quality import MEASURES
from demur.models.degrading import Degradation
from demur.models.loading import Model
from demur.models.preparing import Prepared, Preparer
from demur.statistics.arrays import Array

Shards = Sequence[Sequence[str]]


@dataclass(frozen=True)
class Inferred:
    """One entry an image. An unreadable one has NaN logits and its cause in `errors`."""

    logits: Array
    digests: list[str]
    errors: list[str]
    quality: Array


@dataclass(frozen=True)
class Runner:
    """With `padded`, an image's logits have the same bits whatever is run beside it."""

    model: Model
    prepare: Preparer
    batch_size: int = 64
    padded: bool = False

    @property
    def _size(self) -> int:
        """Matrix products take rows in fours or eights, and round any left over in another way."""
        if not self.padded:
            return self.batch_size
        return self.batch_size // 8 * 8 or self.batch_size // 4 * 4 or 1

    def _run(self, images: int, batches: Iterable[Prepared]) -> Inferred:
        logits = np.full((images, len(self.model.network.classes)), np.nan, np.float32)
        done = Inferred(logits, [], [], np.full((images, len(MEASURES)), np.nan, np.float32))
        for batch in batches:
            if rows := [len(done.errors) + i for i, error in enumerate(batch.errors) if not error]:
                padding = self._size if self.padded else None
                logits[rows] = self.model.logits(batch.images, padding)
                done.quality[rows] = batch.quality
            done.digests.extend(batch.digests)
            done.errors.extend(batch.errors)
        return done

    def shards(self, shards: Shards, degradation: Degradation | None) -> Iterator[Inferred]:
        """The next shard is being prepared while the model finishes this one."""
        size = self._size
        batches = (names[at : at + size] for names in shards for at in range(0, len(names), size))
        prepared = self.prepare(batches, degradation)
        for names in shards:
            yield self._run(len(names), islice(prepared, math.ceil(len(names) / size)))

    def __call__(self, names: Sequence[str], degradation: Degradation | None = None) -> Inferred:
        return next(self.shards([names], degradation))
