"""Where shards run: in this process, or on a dask cluster."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from threading import Lock
from typing import Literal

from pydantic import BaseModel, ConfigDict, NonNegativeInt, PositiveInt

from demur.errors import InputError, require_extra
from demur.inputs.receipts import ImageStore
from demur.models.degrading import Degradation
from demur.models.inference import Inferred, Runner
from demur.models.loading import Model, load_model
from demur.version import __version__

Work = tuple[Sequence[str], Degradation | None]
Engine = Callable[[Mapping[str, Work]], Iterator[tuple[str, Inferred]]]
_LOADING = Lock()


class EngineConfig(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    name: Literal["local", "dask"]
    device: str
    batch_size: PositiveInt
    shard_size: PositiveInt
    decode_threads: NonNegativeInt | None
    address: str | None = None
    workers: PositiveInt = 2


def _runner(model: Model, store: ImageStore, config: EngineConfig) -> Runner:
    return Runner(model, store.read, config.batch_size, config.decode_threads)


@lru_cache(maxsize=1)
def _worker_runner(model: Path, receipts: Path, config: EngineConfig, run: str) -> Runner:
    """`run` is new each time, so that a long-lived worker never reuses stale files."""
    return _runner(load_model(model, config.device), ImageStore(receipts), config)


def _run_on_worker(
    model: Path, receipts: Path, config: EngineConfig, run: str, expected: str, work: Work
) -> Inferred:
    with _LOADING:
        runner = _worker_runner(model, receipts, config, run)
    if (found := f"{runner.model.revision} with demur {__version__}") != expected:
        raise InputError(
            f"A dask worker has the model {found} at {model}, not {expected}. "
            "Workers need the same demur, and the same files at the same paths."
        )
    return replace(runner, degradation=work[1])(work[0])


@contextmanager
def _dask(model: Model, receipts: Path, config: EngineConfig) -> Iterator[Engine]:
    require_extra("dask", "distributed")
    from distributed import Client, LocalCluster, as_completed

    with ExitStack() as stack:
        target = config.address or stack.enter_context(
            LocalCluster(
                n_workers=config.workers,
                threads_per_worker=1,
                host="127.0.0.1",
                dashboard_address="127.0.0.1:0",
                worker_dashboard_address="127.0.0.1:0",
                scheduler_kwargs={"dashboard": False},
            )
        )
        try:
            client = stack.enter_context(Client(target, timeout=10))
        except (OSError, ValueError) as error:
            raise InputError(
                f"No dask scheduler answers at {config.address} ({error}). Check engine.address."
            ) from None
        expected = f"{model.revision} with demur {__version__}"
        shared = (model.folder.resolve(), receipts.resolve(), config, client.id, expected)

        def run(shards: Mapping[str, Work]) -> Iterator[tuple[str, Inferred]]:
            prefix = f"demur-{client.id}-"
            # Only `finished` holds the futures, so each result is freed once it is written.
            finished = as_completed(
                [
                    client.submit(_run_on_worker, *shared, w, key=prefix + k)
                    for k, w in shards.items()
                ]
            )
            for future in finished:
                yield future.key.removeprefix(prefix), future.result()

        yield run


@contextmanager
def open_engine(
    model: Model, receipts: Path, store: ImageStore, config: EngineConfig
) -> Iterator[Engine]:
    """An engine runs shards, by key, and gives them back in any order."""
    if config.name == "dask":
        with _dask(model, receipts, config) as engine:
            yield engine
    else:
        runner = _runner(model, store, config)
        yield lambda shards: (
            (key, replace(runner, degradation=degradation)(names))
            for key, (names, degradation) in shards.items()
        )
