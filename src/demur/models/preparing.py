"""From the names of images to a model's inputs, a few batches ahead of the model."""

import hashlib
import os
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

from PIL import Image

from demur.inputs.images import Unreadable, decode
from demur.inputs.quality import Grey, measure, small_grey
from demur.models.degrading import Degradation
from demur.statistics.arrays import Array

Given = TypeVar("Given")
Made = TypeVar("Made")
Batches = Iterable[Sequence[str]]
BURST_SIZE = 1 << 19  # bytes or pixels
DIGEST_LENGTH = 32
MOST_DECODERS = 8


@dataclass(frozen=True)
class Prepared:
    """`images` and `quality` are of the readable images. The others have a cause in `errors`."""

    images: Sequence[Array] | Array
    quality: Array
    digests: list[str]
    errors: list[str]


def content_digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:DIGEST_LENGTH]


def decoders(spared_cores: int = 0) -> int:
    """One for each core that this process may use, which in a container can be few of them."""
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    return min(cores - spared_cores, MOST_DECODERS)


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


def in_order(
    pool: Executor, step: Callable[[Given], Made], items: Iterable[Given], lead: int
) -> Iterator[Made]:
    """The pool's `map`, but at most `lead` items ahead of the caller, which bounds the memory."""
    started: deque[Future[Made]] = deque()
    for item in items:
        started.append(pool.submit(step, item))
        if len(started) > lead:
            yield started.popleft().result()
    for future in started:
        yield future.result()


@dataclass(frozen=True)
class Preparer:
    read: Callable[[str], bytes | Image.Image]
    preprocess: Callable[[Image.Image], Array]
    threads: int | None = None

    def _one(self, degradation: Degradation | None, image: Image.Image) -> tuple[Array, Grey]:
        try:
            image = degradation(image) if degradation else image
            return self.preprocess(image), small_grey(image)
        except (ValueError, OSError, MemoryError, OverflowError, RuntimeError) as error:
            size = f"{image.width} by {image.height}"
            raise Unreadable(f"its {size} pixels cannot be prepared ({error!r:.200})") from None

    def batch(self, degradation: Degradation | None, names: Sequence[str]) -> Prepared:
        digests, errors = [""] * len(names), [""] * len(names)

        def read(index: int) -> bytes | Image.Image:
            if isinstance(content := self.read(names[index]), bytes):
                digests[index] = content_digest(content)
            return content

        contents = _in_bursts(read, enumerate(range(len(names))), errors)
        decoded = _in_bursts(decode, contents, errors)
        made = [each for _, each in _in_bursts(partial(self._one, degradation), decoded, errors)]
        quality = measure([grey for _, grey in made])
        return Prepared([image for image, _ in made], quality, digests, errors)

    def __call__(self, batches: Batches, degradation: Degradation | None) -> Iterator[Prepared]:
        if not (threads := decoders(spared_cores=1) if self.threads is None else self.threads):
            yield from map(partial(self.batch, degradation), batches)
            return
        with ThreadPoolExecutor(threads) as pool:
            yield from in_order(pool, partial(self.batch, degradation), batches, threads)
