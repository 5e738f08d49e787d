"""demur.lock: which demur a made project is pinned to, and the files that this demur gave it."""

from dataclasses import dataclass
from pathlib import Path

from demur.files import read_json, write_json
from demur.source import source_digest
from demur.version import __version__

NAME = "demur.lock"


@dataclass(frozen=True)
class Pin:
    """`files` holds each file's lines before any edit, so that an upgrade can keep the edits."""

    version: str
    code: str
    files: dict[str, list[str]]

    @classmethod
    def installed(cls, contents: dict[str, str]) -> "Pin":
        files = {name: text.split("\n") for name, text in sorted(contents.items())}
        return cls(__version__, source_digest(), files)

    @classmethod
    def of(cls, project: Path) -> "Pin":
        """demur 0.1.0 wrote no pin, so the one that it would have written ships with demur."""
        path = project / NAME
        return read_json(path if path.exists() else Path(__file__).with_name("0.1.0.json"), cls)

    def save(self, project: Path) -> None:
        write_json(project / NAME, self)

    @property
    def contents(self) -> dict[str, str]:
        return {name: "\n".join(lines) for name, lines in self.files.items()}

    @property
    def is_installed(self) -> bool:
        return (self.version, self.code) == (__version__, source_digest())

    def __str__(self) -> str:
        return f"demur {self.version} (code {self.code})"


def is_checkout(project: Path) -> bool:
    """There DVC watches the source itself, and no pin is needed."""
    return (project / "src/demur/version.py").is_file()


def mismatch(project: Path) -> str | None:
    """What to tell someone who runs the project under another demur than its own."""
    if is_checkout(project) or (pin := Pin.of(project)).is_installed:
        return None
    return (
        f"This project is pinned to {pin}, but this is {Pin.installed({})}. "
        "Run `demur upgrade` to move the project to it, or install the pinned one."
    )
