"""Run a model over named images, decoding the next batches while it works on this one."""

import hashlib
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
from PIL import Image

from demur.inputs.images import Unreadable, decode
from demur.inputs.quality import MEASURES, Grey, measure, small_grey
from demur.models.config import EngineConfig
from demur.models.degrading import Degradation
from demur.models.loading import Model
from demur.statistics.arrays import Array

Read = Callable[[str], bytes | Image.Image]
Work = tuple[Sequence[str], Degradation | None]
Prepared = tuple[list[Array], list[Grey], list[str], list[str]]
Given = TypeVar("Given")
Made = TypeVar("Made")
BURST_SIZE = 1 << 19  # bytes or pixels
DIGEST_LENGTH = 32


@dataclass(frozen=True)
class Inferred:
    """One entry an image. An unreadable one has NaN logits and its cause in `errors`."""

    logits: Array
    digests: list[str]
    errors: list[str]
    quality: Array


def content_digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:DIGEST_LENGTH]


def _size(item: object) -> int:
    if isinstance(item, Image.Image):
        return item.width * item.height
    return len(item) if isinstance(item, bytes) else 0


def _in_bursts(
    step: Callable[[Given], Made], items: Iterable[tuple[int, Given]], errors: list[str]
) -> Iterator[tuple[int, Made]]:
    """Small images take a step several at a time, which keeps its code in the processor's cache.

    One that fails goes no further, and its cause goes to `errors`.
    """
    burst, size = [], 0
    for index, item in items:
        try:
            burst.append((index, step(item)))
            size += _size(burst[-1][1])
        except Unreadable as error:
            errors[index] = str(error)
        if size > BURST_SIZE:
            yield from burst
            burst, size = [], 0
    yield from burst


@dataclass(frozen=True)
class Runner:
    """With `padded`, an image's logits have the same bits whatever is run beside it."""

    model: Model
    read: Read
    batch_size: int = 64
    threads: int | None = None
    degradation: Degradation | None = None
    padded: bool = False

    def _prepare_one(self, image: Image.Image) -> tuple[Array, Grey]:
        try:
            image = self.degradation(image) if self.degradation else image
            return self.model.network.prepare(image), small_grey(image)
        except (ValueError, OSError, MemoryError, OverflowError, RuntimeError) as error:
            size = f"{image.width} by {image.height}"
            raise Unreadable(f"its {size} pixels cannot be prepared ({error!r:.200})") from None

    def _prepare(self, names: Sequence[str]) -> Prepared:
        digests, errors = [""] * len(names), [""] * len(names)

        def read(index: int) -> bytes | Image.Image:
            if isinstance(content := self.read(names[index]), bytes):
                digests[index] = content_digest(content)
            return content

        contents = _in_bursts(read, enumerate(range(len(names))), errors)
        decoded = _in_bursts(decode, contents, errors)
        prepared = [each for _, each in _in_bursts(self._prepare_one, decoded, errors)]
        return [image for image, _ in prepared], [grey for _, grey in prepared], digests, errors

    def _prepared(self, names: Sequence[str]) -> Iterator[Prepared]:
        batches = (names[at : at + self.batch_size] for at in range(0, len(names), self.batch_size))
        threads = min((os.cpu_count() or 1) - 1, 8) if self.threads is None else self.threads
        if not threads:
            yield from map(self._prepare, batches)
            return
        with ThreadPoolExecutor(threads) as pool:
            ahead: deque[Future[Prepared]] = deque()
            for batch in batches:
                ahead.append(pool.submit(self._prepare, batch))
                if len(ahead) > threads:
                    yield ahead.popleft().result()
            for future in ahead:
                yield future.result()

    def __call__(self, names: Sequence[str]) -> Inferred:
        logits = np.full((len(names), len(self.model.network.classes)), np.nan, np.float32)
        done = Inferred(logits, [], [], np.full((len(names), len(MEASURES)), np.nan, np.float32))
        for images, greys, digests, errors in self._prepared(names):
            if images:
                rows = [len(done.errors) + i for i, error in enumerate(errors) if not error]
                logits[rows] = self.model.logits(images, self.batch_size if self.padded else None)
                done.quality[rows] = measure(greys)
            done.digests.extend(digests)
            done.errors.extend(errors)
        return done


def run_shard(model: Model, read: Read, config: EngineConfig, work: Work) -> Inferred:
    names, degradation = work
    return Runner(model, read, config.batch_size, config.decode_threads, degradation, True)(names)
