"""Where each result lies, in results/ and in an audit's folder alike."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

from demur.files import read_json, write_json
from demur.inputs.dataset import Dataset
from demur.secrets import masked
from demur.statistics.splitting import SIDES
from demur.steps import config

FORMAT_VERSION = 1
S = TypeVar("S")
SECTIONS = {each.annotation: name for name, each in config.Config.model_fields.items()}


@dataclass(frozen=True)
class Results:
    root: Path
    _loaded: dict[tuple[str, int], Dataset] = field(default_factory=dict, init=False, compare=False)

    def __truediv__(self, name: str) -> Path:
        return self.root / name

    def write_config(self, resolved: config.Config) -> None:
        """A file a section, so that each stage depends on its own section alone."""
        uri = resolved.tracking.uri
        # DVC pushes these files to its remote. The store reads a masked URI from its source again.
        public = resolved.tracking.model_copy(update={"uri": uri and masked(uri)})
        for name, section in resolved.model_copy(update={"tracking": public}):
            write_json(self / f"config/{name}.json", section)

    def section(self, kind: type[S]) -> S:
        return read_json(self / f"config/{SECTIONS[kind]}.json", kind)

    def side(self, name: str) -> Dataset:
        """Stages that run in one process share a split, for as long as its file is the same."""
        folder = self / f"splits/{name}"
        if (key := (name, (folder / "logits.npy").stat().st_mtime_ns)) not in self._loaded:
            self._loaded[key] = Dataset.load(folder)
        return self._loaded[key]

    def sides(self, score: config.ScoreConfig) -> dict[str, Dataset]:
        """The splits up to the one to be scored, so that a sweep never opens the test split."""
        return {name: self.side(name) for name in SIDES[: SIDES.index(score.split) + 1]}
