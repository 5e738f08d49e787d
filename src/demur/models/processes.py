"""Prepare images in other processes. For small ones, threads mostly wait for Python's lock.

They are forked, as a torch DataLoader's are, and run only Pillow and numpy, never the model.
"""

import gc
import os
import signal
from collections.abc import Iterator, Sequence
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from multiprocessing import get_context, parent_process
from threading import Thread

import numpy as np

from demur.errors import InputError
from demur.inputs.store import ImageStore
from demur.models.degrading import Degradation
from demur.models.preparing import MOST_DECODERS, Batches, Prepared, Preparer, in_order
from demur.models.preprocessing import Preprocessing

KEPT = "Finished shards are in the cache, so the next run does only the rest."
_preparer: Preparer  # in a worker


def _end_with_parent() -> None:
    """A parent that is killed cannot stop its pool."""
    if parent := parent_process():
        parent.join()
        os._exit(1)


def _start_worker(store: ImageStore, zipped: bool, preprocessing: Preprocessing) -> None:
    global _preparer
    gc.freeze()  # the parent's objects, such as tensors on a GPU, are not this process's to free
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent answers Ctrl-C
    Thread(target=_end_with_parent, daemon=True).start()
    if zipped:
        store.reopen()
    _preparer = Preparer(store.read, preprocessing.resized)


def _batch(degradation: Degradation | None, names: Sequence[str]) -> Prepared:
    batch = _preparer.batch(degradation, names)
    return replace(batch, images=np.array(batch.images))  # one array is passed on faster


@dataclass(frozen=True)
class Processes:
    """It gives what a `Preparer` gives, to the bit."""

    pool: ProcessPoolExecutor
    count: int
    preprocessing: Preprocessing

    def __call__(self, batches: Batches, degradation: Degradation | None) -> Iterator[Prepared]:
        try:
            for batch in in_order(self.pool, partial(_batch, degradation), batches, 2 * self.count):
                images = np.asarray(batch.images)
                yield (
                    replace(batch, images=self.preprocessing.scaled(images))
                    if len(images)
                    else batch
                )
        except BrokenExecutor:
            raise InputError(
                "A process that decodes images died, perhaps for lack of memory. Lower "
                f"engine.decode_threads; 0 starts none. {KEPT}"
            ) from None


@contextmanager
def open_processes(
    count: int | None, store: ImageStore, preprocessing: Preprocessing
) -> Iterator[Processes]:
    count = count or min(len(os.sched_getaffinity(0)), MOST_DECODERS)
    given = store, store.is_zipped, preprocessing  # the zip's index is read here, once for all
    with ProcessPoolExecutor(count, get_context("fork"), _start_worker, given) as pool:
        yield Processes(pool, count, preprocessing)
