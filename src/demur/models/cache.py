"""The inference cache: rows of results on disk, in files that are written once and never changed.

A file is named by the hash of its content. Damage therefore shows when it is read, and two
writers cannot get in each other's way.
"""

import hashlib
import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from demur.files import replacing
from demur.statistics.arrays import Array

PATTERN = "*.shard"
KEPT = "Finished shards are in the cache, so the next run does only the rest."


def _name(key: str, content: bytes) -> str:
    hashed = hashlib.sha256(key.encode())
    hashed.update(content)
    return f"{key}-{hashed.hexdigest()[:32]}.shard"


@dataclass(frozen=True)
class Cache:
    """A `key` stands for all that shapes a result, apart from the image itself."""

    folder: Path
    most_bytes: float

    def paths(self, key: str) -> list[Path]:
        return sorted(self.folder.glob(f"{key}-{PATTERN}")) if self.most_bytes else []

    def shards(self, key: str, row: np.dtype[Any]) -> Iterator[tuple[Path, Array]]:
        """The sound shards, one in memory at a time. A damaged one is deleted."""
        for path in self.paths(key):
            try:
                content = path.read_bytes()
            except OSError:  # another run has just made room
                continue
            if path.name == _name(key, content):
                yield path, np.frombuffer(content, row)
            else:
                path.unlink(missing_ok=True)

    def keep(self, path: Path) -> None:
        """Note that a shard was of use, so that it is among the last to go."""
        with suppress(OSError):
            os.utime(path)

    def add(self, key: str, rows: Array) -> None:
        if 0 < rows.nbytes <= self.most_bytes:
            content = rows.tobytes()
            # Another run that makes room can take the half-written file.
            with suppress(FileNotFoundError), replacing(self.folder / _name(key, content)) as new:
                new.write_bytes(content)
            self.trim()

    def trim(self) -> None:
        """Delete what was used longest ago, and what killed runs left, down to the size limit."""
        found = []
        for path in self.folder.glob(PATTERN) if self.most_bytes else ():
            with suppress(FileNotFoundError):
                status = path.stat()
                found.append((status.st_mtime_ns, status.st_size, path))
        kept = 0
        for _, size, path in sorted(found, reverse=True):
            kept += size
            if kept > self.most_bytes:
                path.unlink(missing_ok=True)
