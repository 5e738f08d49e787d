"""Where shards run: in this process, or on a dask cluster."""

import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from demur.errors import require_extra
from demur.inputs.receipts import ImageStore
from demur.models.config import EngineConfig as EngineConfig
from demur.models.degrading import Degradation
from demur.models.inference import Inferred, Prepare, Runner, Shards
from demur.models.loading import Model
from demur.models.preparing import Preparer
from demur.models.preprocessing import Preprocessing
from demur.models.processes import open_processes

Engine = Callable[[Shards, Degradation | None], Iterator[tuple[int, Inferred]]]
# Fewer images do not repay the start of other processes.
MANY_IMAGES = 1000
# A larger input costs more to pass between processes, and its model leaves threads time enough.
SMALL_INPUT = 128 * 128


@dataclass
class _Local:
    model: Model
    store: ImageStore
    config: EngineConfig
    stack: ExitStack
    images: int = 0

    @cached_property
    def _threads(self) -> Prepare:
        return Preparer(self.store.read, self.model.network.prepare, self.config.decode_threads)

    @cached_property
    def _for_many(self) -> Prepare:
        steps, count = self.model.network.prepare, self.config.decode_threads
        # Only on Linux is it safe to fork a process that has loaded a model.
        if (
            count != 0
            and sys.platform == "linux"
            and isinstance(steps, Preprocessing)
            and steps.height * steps.width <= SMALL_INPUT
        ):
            return self.stack.enter_context(open_processes(count, self.store, steps))
        return self._threads

    def __call__(
        self, shards: Shards, degradation: Degradation | None
    ) -> Iterator[tuple[int, Inferred]]:
        self.images += sum(map(len, shards))
        prepare = self._for_many if self.images >= MANY_IMAGES else self._threads
        run = Runner(self.model, prepare, self.config.batch_size, padded=True)
        return enumerate(run.shards(shards, degradation))


@contextmanager
def open_engine(
    model: Model, receipts: Path, store: ImageStore, config: EngineConfig
) -> Iterator[Engine]:
    """An engine runs shards, and gives them back in any order, each with its index."""
    if config.name == "local":
        with ExitStack() as stack:
            yield _Local(model, store, config, stack)
        return
    require_extra("dask", "distributed")
    from demur.models.cluster import open_cluster

    with open_cluster(model, receipts, config) as cluster:
        yield cluster.run
