"""Run a model over named images, decoding the next batches while it works on this one."""

import hashlib
import os
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass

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
Prepared = tuple[list[Array], Array, list[str], list[str]]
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
        images, greys, digests, errors = [], [], [""] * len(names), [""] * len(names)
        for index, name in enumerate(names):
            try:
                content = self.read(name)
                digests[index] = content_digest(content) if isinstance(content, bytes) else ""
                prepared, grey = self._prepare_one(decode(content))
            except Unreadable as error:
                errors[index] = str(error)
                continue
            images.append(prepared)
            greys.append(grey)
        return images, measure(greys), digests, errors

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
        for images, quality, digests, errors in self._prepared(names):
            if images:
                rows = [len(done.errors) + i for i, error in enumerate(errors) if not error]
                logits[rows] = self.model.logits(images, self.batch_size if self.padded else None)
                done.quality[rows] = quality
            done.digests.extend(digests)
            done.errors.extend(errors)
        return done


def run_shard(model: Model, read: Read, config: EngineConfig, work: Work) -> Inferred:
    names, degradation = work
    return Runner(model, read, config.batch_size, config.decode_threads, degradation, True)(names)
