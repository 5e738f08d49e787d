"""Where shards run: in this process, or on a dask cluster."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from demur.errors import require_extra
from demur.inputs.image_store import ImageStore
from demur.models.config import EngineConfig as EngineConfig  # for the stage scripts of 0.1.0
from demur.models.degrading import Degradation
from demur.models.inference import Inferred, Runner, Shards
from demur.models.loading import Model
from demur.models.preparing import Preparer

Engine = Callable[[Shards, Degradation | None], Iterator[tuple[int, Inferred]]]


@contextmanager
def open_engine(
    model: Model, receipts: Path, store: ImageStore, config: EngineConfig
) -> Iterator[Engine]:
    """An engine runs shards, and gives them back in any order, each with its index."""
    if config.name == "local":
        prepare = Preparer(store.read, model.network.prepare, config.decode_threads)
        runner = Runner(model, prepare, config.batch_size, padded=True)
        yield lambda shards, degradation: enumerate(runner.shards(shards, degradation))
        return
    require_extra("dask", "distributed")
    from demur.models.cluster import open_cluster

    with open_cluster(model, receipts, config) as cluster:
        yield cluster.run
