"""The result that a project has on record: its dvc.lock, and the files that this describes."""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path

from dvc.api import DVCFileSystem
from dvc.exceptions import DvcException
from dvc_data.index.index import DataIndexDirError

from demur.errors import InputError
from demur.lockfile import DAMAGE, Stages, locked_stages, outputs
from demur.pipeline.tools import run

IN_GIT = "results/metrics.json"


def parse_lock(text: str) -> Stages:
    try:
        return locked_stages(text)
    except DAMAGE:
        raise InputError("dvc.lock is damaged. Restore it from git, or run `dvc repro`.") from None


def _at_head(root: Path, name: str) -> str | None:
    shown = run(root, "git", "show", f"HEAD:./{name}")
    return shown.stdout if shown.returncode == 0 else None


@dataclass(frozen=True)
class Committed:
    """`revision` is "HEAD", or None where dvc.lock is not in git and the workspace's stands in."""

    root: Path
    revision: str | None
    stages: Stages
    is_workspace: bool

    @classmethod
    def load(cls, root: Path) -> "Committed":
        path, committed = root / "dvc.lock", _at_head(root, "dvc.lock")
        working = path.read_text("utf-8") if path.is_file() else None
        if not (text := committed or working):
            raise InputError(f"{root} has no dvc.lock. Run `dvc repro` and commit it first.")
        return cls(root, "HEAD" if committed else None, parse_lock(text), text == working)

    @property
    def outputs(self) -> dict[str, str]:
        return outputs(self.stages)

    def _copies(self, name: str) -> list[str]:
        """The file as git has it, and as the workspace has it if that is at the same result."""
        copies = [_at_head(self.root, name)] if self.revision else []
        if self.is_workspace and (self.root / name).is_file():
            copies.append((self.root / name).read_text("utf-8", errors="replace"))
        return [copy for copy in copies if copy is not None]

    def edited(self, name: str) -> bool:
        """A file that git holds is not the one that its stage wrote."""
        copies = self._copies(name) if name == IN_GIT else []
        return any(hashlib.md5(each.encode()).hexdigest() != self.outputs[name] for each in copies)

    def environment(self) -> dict[str, str]:
        try:
            return dict(json.loads(self._copies("results/environment.json")[0]))
        except (IndexError, ValueError, TypeError):
            return {}

    def fetch(self, name: str, folder: Path) -> Path | None:
        """A copy of an output, from git, DVC's cache or its remote; None if none has it."""
        target = folder / name
        target.parent.mkdir(parents=True, exist_ok=True)
        # At a revision, DVC's paths start at the root of the git repository.
        above = run(self.root, "git", "rev-parse", "--show-prefix").stdout if self.revision else ""
        try:
            files = DVCFileSystem(str(self.root), rev=self.revision, subrepos=True)
            files.get(f"/{above.rstrip()}{name}", str(target), recursive=True)
        except (DvcException, DataIndexDirError, OSError):
            return None
        return target
