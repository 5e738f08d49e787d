"""Run a model over many images in shards kept on disk, so that a killed run resumes."""

import shutil
import sys
import zipfile
from collections.abc import Iterator, Sequence
from importlib.metadata import distributions
from pathlib import Path

import numpy as np
from tqdm import tqdm

from demur.files import digest, replacing
from demur.inputs.images import Unreadable
from demur.inputs.receipts import ImageStore
from demur.models.degrading import Degradation
from demur.models.engines import EngineConfig, Work, open_engine
from demur.models.inference import Inferred, content_digest
from demur.models.loading import Model
from demur.version import __version__

PACKAGES = ("torch", "pillow", "onnxruntime", "transformers")


class Shards:
    """A shard's name covers all that shapes its logits but the images, whose hashes it holds."""

    def __init__(self, folder: Path, model: Model, receipts: Path, config: EngineConfig) -> None:
        self._folder, self._model, self._receipts, self._config = folder, model, receipts, config
        self.store = ImageStore(receipts)
        versions = [found.version for name in PACKAGES for found in distributions(name=name)]
        settings = [model.revision, model.network.preprocessing, config.device, config.batch_size]
        self._context = digest([__version__, versions, settings])

    def _plan(self, names: Sequence[str], degradation: Degradation | None) -> dict[str, Work]:
        size = self._config.shard_size
        parts = (names[at : at + size] for at in range(0, len(names), size))
        return {digest([self._context, repr(degradation), p])[:32]: (p, degradation) for p in parts}

    def _load(self, key: str) -> Inferred:
        with np.load(self._folder / f"{key}.npz", allow_pickle=False) as shard:
            return Inferred(
                shard["logits"],
                shard["digests"].tolist(),
                shard["errors"].tolist(),
                shard["quality"],
            )

    def _is_done(self, key: str, names: Sequence[str]) -> bool:
        try:
            shard = self._load(key)
            return shard.digests == [content_digest(self.store.read(name)) for name in names]
        except (OSError, ValueError, EOFError, zipfile.BadZipFile, Unreadable):
            return False

    def run(self, names: Sequence[str], degradations: Sequence[Degradation | None]) -> None:
        plan = {k: w for each in degradations for k, w in self._plan(names, each).items()}
        todo = {key: work for key, work in plan.items() if not self._is_done(key, work[0])}
        total = len(names) * len(degradations)
        done = total - sum(len(part) for part, _ in todo.values())
        if done:
            print(f"Resuming: {done:,} of {total:,} images are already done.", file=sys.stderr)
        pause = 0.1 if sys.stderr.isatty() else 10
        with (
            open_engine(self._model, self._receipts, self.store, self._config) as engine,
            tqdm(total=total, initial=done, unit=" images", mininterval=pause) as progress,
        ):
            for key, shard in engine(todo):
                with replacing(self._folder / f"{key}.npz") as scratch:
                    np.savez(scratch, **vars(shard))
                progress.update(len(shard.logits))

    def results(
        self, names: Sequence[str], degradation: Degradation | None = None
    ) -> Iterator[Inferred]:
        """The finished shards, in order, one in memory at a time."""
        return map(self._load, self._plan(names, degradation))

    def discard(self) -> None:
        shutil.rmtree(self._folder, ignore_errors=True)
