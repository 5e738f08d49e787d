"""Prepare images in other processes. For small ones, threads mostly wait for Python's lock.

They are forked, as a torch DataLoader's are, and run only Pillow and numpy, never the model. Each
has a pipe of its own, so either side sees the other's death as the pipe's end. The standard
library's pools share one, and wait for ever on a process that died while it wrote.
"""

import gc
import signal
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from multiprocessing import get_context
from multiprocessing.connection import Connection
from queue import SimpleQueue

import numpy as np

from demur.errors import InputError
from demur.inputs.image_store import ImageStore
from demur.models.cache import KEPT
from demur.models.degrading import Degradation
from demur.models.preparing import Batches, Prepared, Preparer, decoders, in_order
from demur.models.preprocessing import Preprocessing


def _answer(
    preparer: Preparer, degradation: Degradation | None, names: Sequence[str]
) -> Prepared | Exception:
    try:
        batch = preparer.batch(degradation, names)
    except Exception as error:  # the parent raises it
        return error
    return replace(batch, images=np.array(batch.images))  # one array is passed on faster


def _serve(
    pipe: Connection, parents: list[Connection], store: ImageStore, preprocessing: Preprocessing
) -> None:
    gc.freeze()  # the parent's objects, such as tensors on a GPU, are not this process's to free
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent answers Ctrl-C
    for inherited in parents:
        inherited.close()
    store.reopen()
    preparer = Preparer(store.read, preprocessing.resized)
    with suppress(EOFError, OSError):
        while True:
            pipe.send(_answer(preparer, *pipe.recv()))


@dataclass(frozen=True)
class Processes:
    """It gives what a `Preparer` gives, to the bit."""

    idle: SimpleQueue[Connection]
    threads: ThreadPoolExecutor
    count: int
    preprocessing: Preprocessing

    def _ask(self, degradation: Degradation | None, names: Sequence[str]) -> Prepared:
        pipe = self.idle.get()
        try:
            pipe.send((degradation, names))
            batch: Prepared | Exception = pipe.recv()
        except (EOFError, OSError):
            raise InputError(
                "A process that decodes images died, perhaps for lack of memory. Lower "
                f"engine.decode_threads; 0 starts none. {KEPT}"
            ) from None
        finally:
            self.idle.put(pipe)
        if isinstance(batch, Exception):
            raise batch
        return batch

    def __call__(self, batches: Batches, degradation: Degradation | None) -> Iterator[Prepared]:
        ask = partial(self._ask, degradation)
        for batch in in_order(self.threads, ask, batches, 2 * self.count):
            resized = np.asarray(batch.images)
            yield replace(batch, images=self.preprocessing.scaled(resized) if len(resized) else [])


@contextmanager
def open_processes(
    count: int | None, store: ImageStore, preprocessing: Preprocessing
) -> Iterator[Processes]:
    count, forking = count or decoders(), get_context("fork")
    store.read_index()  # once for all of them
    pipes, idle = list[Connection](), SimpleQueue[Connection]()
    with ThreadPoolExecutor(count) as threads, ExitStack() as ending:
        for _ in range(count):
            ours, theirs = forking.Pipe()
            pipes.append(ours)
            idle.put(ours)
            with theirs:
                process = forking.Process(target=_serve, args=(theirs, pipes, store, preprocessing))
                process.start()
            ending.callback(process.join)
            ending.callback(process.kill)
        yield Processes(idle, threads, count, preprocessing)
