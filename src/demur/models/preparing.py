"""From the names of images to a model's inputs, a few batches ahead of the model."""

import hashlib
import os
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass

from PIL import Image

from demur.inputs.images import Unreadable, decode
from demur.inputs.quality import Grey, measure, small_grey
from demur.models.degrading import Degradation
from demur.statistics.arrays import Array

DIGEST_LENGTH = 32
MOST_THREADS = 8


@dataclass(frozen=True)
class Prepared:
    """`images` and `quality` are of the readable images. The others have a cause in `errors`."""

    images: Sequence[Array]
    quality: Array
    digests: list[str]
    errors: list[str]


def content_digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:DIGEST_LENGTH]


def _spare_cores() -> int:
    """Of those that this process may use, which in a container can be few of them."""
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    return min(cores - 1, MOST_THREADS)


@dataclass(frozen=True)
class Preparer:
    """A phone's photo can take longer to decode than the model takes on it, so threads do that."""

    read: Callable[[str], bytes | Image.Image]
    preprocess: Callable[[Image.Image], Array]
    threads: int | None = None

    def _one(self, image: Image.Image, degradation: Degradation | None) -> tuple[Array, Grey]:
        try:
            image = degradation(image) if degradation else image
            return self.preprocess(image), small_grey(image)
        except (ValueError, OSError, MemoryError, OverflowError, RuntimeError) as error:
            size = f"{image.width} by {image.height}"
            raise Unreadable(f"its {size} pixels cannot be prepared ({error!r:.200})") from None

    def _batch(self, names: Sequence[str], degradation: Degradation | None) -> Prepared:
        made, digests, errors = [], [""] * len(names), [""] * len(names)
        for index, name in enumerate(names):
            try:
                if isinstance(content := self.read(name), bytes):
                    digests[index] = content_digest(content)
                made.append(self._one(decode(content), degradation))
            except Unreadable as error:
                errors[index] = str(error)
        quality = measure([grey for _, grey in made])
        return Prepared([image for image, _ in made], quality, digests, errors)

    def __call__(
        self, batches: Iterable[Sequence[str]], degradation: Degradation | None
    ) -> Iterator[Prepared]:
        if not (threads := _spare_cores() if self.threads is None else self.threads):
            yield from (self._batch(names, degradation) for names in batches)
            return
        # The pool's own `map` would run ahead without a bound, and fill the memory.
        started: deque[Future[Prepared]] = deque()
        with ThreadPoolExecutor(threads) as pool:
            for names in batches:
                started.append(pool.submit(self._batch, names, degradation))
                if len(started) > threads:
                    yield started.popleft().result()
            yield from (future.result() for future in started)
