"""A model's results on a receipts folder: from the cache where it has them, and else by running."""

import os
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cached_property
from importlib.metadata import distributions
from pathlib import Path
from tempfile import TemporaryFile
from typing import Never

import numpy as np
from tqdm import tqdm

from demur.errors import require_extra
from demur.files import digest, writing
from demur.inputs.images import DIGEST_LENGTH, Unreadable, content_digest
from demur.inputs.quality import MEASURES
from demur.inputs.receipts import ImageStore
from demur.models.cache import Cache
from demur.models.config import EngineConfig
from demur.models.degrading import Degradation
from demur.models.inference import Inferred, Runner, Shards
from demur.models.loading import Model
from demur.source import source_digest
from demur.statistics.arrays import Array, Ints

LIBRARIES = (
    *("numpy", "pillow", "pillow-heif", "torch", "torchvision", "timm", "transformers"),
    *("onnxruntime", "onnxruntime-gpu"),
)
# The folders that this one may not import, and whose edits therefore leave the cache as it is.
ABOVE = ("cli", "evaluation", "live", "pipeline", "project", "reporting", "steps", "tracking")


class Inference:
    """Get one from `open_inference`."""

    def __init__(
        self, model: Model, receipts: Path, config: EngineConfig, cache: Cache, stack: ExitStack
    ) -> None:
        self._model, self._receipts, self._config = model, receipts, config
        self._cache, self._stack = cache, stack
        self._row = np.dtype(
            [
                ("digest", f"S{DIGEST_LENGTH}"),
                ("quality", "<f4", (len(MEASURES),)),
                ("logits", "<f4", (len(model.network.classes),)),
            ]
        )
        self._hashed: dict[str, tuple[str, str]] = {}
        self.store = ImageStore(receipts)
        self.reused = self.computed = 0

    @cached_property
    def _engine(self) -> Callable[[Shards, Degradation | None], Iterator[tuple[int, Inferred]]]:
        """It gives shards back in any order. A run with nothing to compute starts no cluster."""
        model, config = self._model, self._config
        if config.name == "local":
            return Runner(
                model, self.store.read, config.batch_size, config.decode_threads, True
            ).run
        require_extra("dask", "distributed")
        from demur.models.cluster import open_cluster

        return self._stack.enter_context(open_cluster(model, self._receipts, config)).run

    @cached_property
    def _context(self) -> str:
        versions = {name: [each.version for each in distributions(name=name)] for name in LIBRARIES}
        model, network = self._model, self._model.network
        code = [source_digest(without=ABOVE), network.outside_code, versions]
        return digest([model.revision, code, network.device_type, self._config.batch_size])

    def hash(self, name: str) -> tuple[str, str]:
        """An image's digest and "", or else "" and why it cannot be read."""
        if name not in self._hashed:
            try:
                self._hashed[name] = content_digest(self.store.read(name)), ""
            except Unreadable as error:
                self._hashed[name] = "", str(error)
        return self._hashed[name]

    def _blank(self, rows: int) -> Array:
        """On disk, in a file that goes with this process however it ends."""
        self._cache.folder.mkdir(parents=True, exist_ok=True)
        with writing(self._cache.folder), TemporaryFile(dir=self._cache.folder) as file:
            # Written out, since a full disk under a memory map kills the process without a word.
            file.writelines([bytes(self._row.itemsize)] * (rows or 1))
            file.flush()
            return np.asarray(np.memmap(file, self._row, "r+"))[:rows]

    def _reuse(self, key: str, names: Sequence[str], results: Array) -> Ints:
        """Fill in what the cache holds, and return the rows that are still to do."""
        todo: dict[bytes, list[int]] = {}
        for row, name in enumerate(names):
            todo.setdefault(self.hash(name)[0].encode(), []).append(row)
        for path, shard in self._cache.shards(key, self._row):
            digests = enumerate(shard["digest"].tolist())
            if hits := [(row, at) for at, each in digests for row in todo.pop(each, ())]:
                rows, places = np.array(hits).T
                results[rows] = shard[places]
                self._cache.keep(path)
        return np.array(sorted(row for rows in todo.values() for row in rows), np.intp)

    def run(self, names: Sequence[str], degradation: Degradation | None = None) -> Inferred:
        """Each finished shard goes to the cache at once, so a kill loses one shard at most."""
        key = digest([self._context, repr(degradation)])[:24]
        results, errors, todo = self._blank(len(names)), [""] * len(names), np.arange(len(names))
        if self._cache.paths(key):
            todo = self._reuse(key, names, results)
        self.reused += len(names) - len(todo)
        size = self._config.shard_size
        shards = [todo[at : at + size] for at in range(0, len(todo), size)]
        work = [[names[row] for row in rows.tolist()] for rows in shards]
        with _progress(len(todo), degradation) as progress:
            for index, done in self._engine(work, degradation) if work else ():
                rows, shard = shards[index], np.empty(len(done.errors), self._row)
                shard["digest"], shard["quality"] = done.digests, done.quality
                shard["logits"] = done.logits
                results[rows], sound = shard, np.array(done.errors) == ""
                for at in np.flatnonzero(~sound).tolist():
                    errors[rows[at]] = done.errors[at]
                self._cache.add(key, shard[sound])
                self.computed += int(sound.sum())
                progress.update(len(rows))
        digests = results["digest"].astype(str).tolist()
        return Inferred(results["logits"], digests, errors, results["quality"])


def _progress(images: int, degradation: Degradation | None) -> "tqdm[Never]":
    pause, name = 0.1 if sys.stderr.isatty() else 10, degradation.name if degradation else None
    return tqdm(None, name, images, unit=" images", mininterval=pause, disable=not images)


@contextmanager
def open_inference(
    model: Model, receipts: Path, config: EngineConfig, cache_folder: Path
) -> Iterator[Inference]:
    """A relative `cache_folder` lies in the real project, also for a queued DVC experiment."""
    cache = Cache(Path(os.environ.get("DVC_ROOT", ".")) / cache_folder, config.cache_gb * 1e9)
    with ExitStack() as stack:
        yield (inference := Inference(model, receipts, config, cache, stack))
    cache.trim()
    reused, computed = inference.reused, inference.computed
    print(
        f"Reused {reused:,} of {reused + computed:,} images from the cache, and ran the model on "
        f"{computed:,}.",
        file=sys.stderr,
    )
