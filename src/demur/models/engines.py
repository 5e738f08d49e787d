"""Where shards run: in this process, or on a dask cluster."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from demur.errors import require_extra
from demur.inputs.receipts import ImageStore
from demur.models.config import EngineConfig as EngineConfig
from demur.models.inference import Inferred, Work, run_shard
from demur.models.loading import Model

Engine = Callable[[Sequence[Work]], Iterator[tuple[int, Inferred]]]


@contextmanager
def open_engine(
    model: Model, receipts: Path, store: ImageStore, config: EngineConfig
) -> Iterator[Engine]:
    """An engine runs shards, and gives them back in any order, each with its index."""
    if config.name == "local":
        yield lambda shards: enumerate(run_shard(model, store.read, config, s) for s in shards)
        return
    require_extra("dask", "distributed")
    from demur.models.cluster import open_cluster

    with open_cluster(model, receipts, config) as cluster:
        yield cluster.run
