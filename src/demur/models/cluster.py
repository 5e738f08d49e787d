"""Run shards on a dask cluster."""

import sys
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice
from pathlib import Path
from threading import Lock
from types import ModuleType
from typing import Any

from distributed import Client, KilledWorker, LocalCluster, wait

from demur.errors import InputError
from demur.inputs.receipts import ImageStore
from demur.models.cache import KEPT
from demur.models.config import EngineConfig
from demur.models.degrading import Degradation
from demur.models.inference import Inferred, Runner, Shards
from demur.models.loading import Model, load_model
from demur.source import source_digest

WAIT_FOR_WORKERS = 30  # seconds, which is enough for dask to restart one that died
_LOADING = Lock()


def _identity(model: Model) -> str:
    """What a worker must share with this process, or its results would be cached wrongly."""
    network = model.network
    return (
        f"the model {model.revision}{network.outside_code} on {network.device_type}, "
        f"with demur's code {source_digest()}"
    )


@dataclass(frozen=True)
class _Job:
    """`run` is new each time, so that a long-lived worker never reuses stale files."""

    model: Path
    receipts: Path
    config: EngineConfig
    identity: str
    run: str


@lru_cache(maxsize=1)
def _load_on_worker(job: _Job) -> tuple[Model, ImageStore]:
    model = load_model(job.model, job.config.device)
    if (found := _identity(model)) != job.identity:
        raise InputError(
            f"A dask worker has {found}, but this machine has {job.identity}. Workers need the "
            "same demur, the same kind of device, and the same files at the same paths."
        )
    return model, ImageStore(job.receipts)


def _run_on_worker(job: _Job, names: Sequence[str], degradation: Degradation | None) -> Inferred:
    with _LOADING:
        model, store = _load_on_worker(job)
    runner = Runner(model, store.read, job.config.batch_size, job.config.decode_threads, True)
    return runner(names, degradation)


@dataclass(frozen=True)
class Cluster:
    client: Client
    job: _Job

    def _threads(self) -> int:
        """How many shards the cluster can run at once, as soon as that is any."""
        for waited in range(WAIT_FOR_WORKERS):
            if threads := sum(self.client.nthreads().values()):
                return int(threads)
            if not waited:
                print("The dask cluster has no worker. Waiting for one...", file=sys.stderr)
            time.sleep(1)
        raise InputError(
            f"The dask cluster has had no worker for {WAIT_FOR_WORKERS} seconds. Start one, and "
            f"look in the workers' logs for why they stopped. {KEPT}"
        )

    def run(
        self, shards: Shards, degradation: Degradation | None
    ) -> Iterator[tuple[int, Inferred]]:
        """Few shards are out at a time, so that results do not pile up on the workers."""
        waiting, running = enumerate(shards), dict[Any, int]()
        try:
            while True:
                for index, names in islice(waiting, max(2 * self._threads() - len(running), 0)):
                    work = self.job, names, degradation
                    running[self.client.submit(_run_on_worker, *work, pure=False)] = index
                if not running:
                    return
                with suppress(TimeoutError):
                    wait(list(running), timeout=1, return_when="FIRST_COMPLETED")
                for future in [each for each in running if each.done()]:
                    # A result is lost with its worker, and is then computed again.
                    with suppress(TimeoutError):
                        result = future.result(timeout=1)
                        yield running.pop(future), result
        except KilledWorker:
            raise InputError(
                "Each dask worker that took one shard died, perhaps for lack of memory. Lower "
                f"engine.batch_size or engine.workers. {KEPT}"
            ) from None
        except (CancelledError, OSError) as error:
            raise InputError(f"The dask scheduler was lost ({error}). {KEPT}") from None


@contextmanager
def _local_cluster(workers: int) -> Iterator[LocalCluster]:
    # A new worker would import the calling script again, and not every script guards against it.
    main, sys.modules["__main__"] = sys.modules["__main__"], ModuleType("__main__")
    try:
        with LocalCluster(
            n_workers=workers,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",
            worker_dashboard_address="127.0.0.1:0",
            scheduler_kwargs={"dashboard": False},
        ) as cluster:
            yield cluster
    finally:
        sys.modules["__main__"] = main


@contextmanager
def open_cluster(model: Model, receipts: Path, config: EngineConfig) -> Iterator[Cluster]:
    with ExitStack() as stack:
        target = config.address or stack.enter_context(_local_cluster(config.workers))
        try:
            client = stack.enter_context(Client(target, timeout=10))
        except (OSError, ValueError) as error:
            raise InputError(
                f"No dask scheduler answers at {config.address} ({error}). Check engine.address."
            ) from None
        paths = model.folder.resolve(), receipts.resolve()
        yield Cluster(client, _Job(*paths, config, _identity(model), client.id))
