"""Run a model over named images, which are decoded a few batches ahead of it."""

import math
import os
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from itertools import islice

import numpy as np
from PIL import Image

from demur.inputs.images import Unreadable, decode
from demur.inputs.images import content_digest as content_digest
from demur.inputs.quality import MEASURES, Grey, measure, small_grey
from demur.models.degrading import Degradation
from demur.models.loading import Model
from demur.statistics.arrays import Array

MOST_THREADS = 8
Shards = Sequence[Sequence[str]]
# An image's digest, with the model's input and a grey copy, or else with why it cannot be read.
Prepared = tuple[str, tuple[Array, Grey] | str]


@dataclass(frozen=True)
class Inferred:
    """One entry an image. An unreadable one has NaN logits and its cause in `errors`."""

    logits: Array
    digests: list[str]
    errors: list[str]
    quality: Array


def _spare_cores() -> int:
    """Of those that this process may use, which in a container can be few of them."""
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    return min(cores - 1, MOST_THREADS)


@dataclass(frozen=True)
class Runner:
    """With `padded`, an image's logits have the same bits whatever is run beside it."""

    model: Model
    read: Callable[[str], bytes | Image.Image]
    batch_size: int = 64
    threads: int | None = None
    padded: bool = False

    @property
    def _size(self) -> int:
        """Matrix products take rows in fours or eights, and round any left over in another way."""
        if not self.padded:
            return self.batch_size
        return self.batch_size // 8 * 8 or self.batch_size // 4 * 4 or 1

    def _prepare(self, name: str, degradation: Degradation | None) -> Prepared:
        digest = ""
        try:
            if isinstance(content := self.read(name), bytes):
                digest = content_digest(content)
            image = decode(content)
        except Unreadable as error:
            return digest, str(error)
        try:
            image = degradation(image) if degradation else image
            return digest, (self.model.network.prepare(image), small_grey(image))
        except (ValueError, OSError, MemoryError, OverflowError, RuntimeError) as error:
            size = f"{image.width} by {image.height}"
            return digest, f"its {size} pixels cannot be prepared ({error!r:.200})"

    def _ahead(
        self, batches: Iterable[Sequence[str]], degradation: Degradation | None
    ) -> Iterator[list[Prepared]]:
        """A phone's photo takes longer to decode than ResNet-50 takes on it, so threads help."""

        def prepare(names: Sequence[str]) -> list[Prepared]:
            return [self._prepare(name, degradation) for name in names]

        if not (threads := _spare_cores() if self.threads is None else self.threads):
            yield from map(prepare, batches)
            return
        # The pool's own `map` would run ahead without a bound, and fill the memory.
        started: deque[Future[list[Prepared]]] = deque()
        with ThreadPoolExecutor(threads) as pool:
            for names in batches:
                started.append(pool.submit(prepare, names))
                if len(started) > threads:
                    yield started.popleft().result()
            yield from (future.result() for future in started)

    def _run(self, count: int, batches: Iterable[list[Prepared]]) -> Inferred:
        logits = np.full((count, len(self.model.network.classes)), np.nan, np.float32)
        done = Inferred(logits, [], [], np.full((count, len(MEASURES)), np.nan, np.float32))
        for batch in batches:
            sound = {}
            for digest, made in batch:
                if not isinstance(made, str):
                    sound[len(done.errors)] = made
                done.digests.append(digest)
                done.errors.append(made if isinstance(made, str) else "")
            if sound:
                images, greys = zip(*sound.values(), strict=True)
                logits[[*sound]] = self.model.logits(images, self._size if self.padded else None)
                done.quality[[*sound]] = measure(greys)
        return done

    def run(
        self, shards: Shards, degradation: Degradation | None
    ) -> Iterator[tuple[int, Inferred]]:
        """Each shard with its index. The next is being decoded while the model finishes one."""
        size = self._size
        batches = (names[at : at + size] for names in shards for at in range(0, len(names), size))
        prepared = self._ahead(batches, degradation)
        for index, names in enumerate(shards):
            yield index, self._run(len(names), islice(prepared, math.ceil(len(names) / size)))

    def __call__(self, names: Sequence[str], degradation: Degradation | None = None) -> Inferred:
        return next(self.run([names], degradation))[1]
