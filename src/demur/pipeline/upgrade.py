"""`demur upgrade`: bring a made project's files up to the installed demur, keeping every edit."""

import difflib
import re
from collections.abc import Container
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

from demur.errors import InputError
from demur.files import write_text
from demur.pipeline.graph import LIBRARY_LINK, RETIRED, script
from demur.pipeline.pin import Pin, is_checkout
from demur.pipeline.template import PATTERN_FILES, UPGRADED, contents
from demur.pipeline.tools import run

SUFFIX = ".new"
RETIRED_SCRIPTS = tuple(map(script, RETIRED))
# These scripts write other files than they once did, and DVC refuses an output that is ignored.
TOGETHER = ("dvc.yaml", ".dvcignore", script("configure"), script("score"), *RETIRED_SCRIPTS)


@dataclass(frozen=True)
class Change:
    """None is an absent file. If `kept`, the user's file stays and `new` is put beside it."""

    name: str
    old: str | None
    new: str | None
    kept: bool = False

    @property
    def diff(self) -> str:
        old, new = ((text or "").splitlines() for text in (self.old, self.new))
        names = self.name, self.name + SUFFIX * self.kept
        return "\n".join(difflib.unified_diff(old, new, *names, lineterm=""))


@dataclass(frozen=True)
class Upgrade:
    """`unmerged` are the files that have demur's version beside them, from now or earlier.

    `retired` are scripts that stay in the project, though demur's dvc.yaml does not run them.
    """

    before: Pin
    after: Pin
    changes: list[Change]
    unmerged: list[str]
    retired: list[str]


def _read(path: Path) -> str | None:
    try:
        return path.read_text("utf-8-sig") if path.exists() else None
    except UnicodeError:
        raise InputError(f"{path} has another encoding than UTF-8. Save it as UTF-8.") from None


def _merged(own: str, base: str, new: str) -> str | None:
    """None where the user and demur changed the same lines."""
    with TemporaryDirectory() as scratch:
        for name, text in (("own", own), ("base", base), ("new", new)):
            write_text(Path(scratch) / name, text)
        clashes = run(Path(scratch), "git", "merge-file", "own", "base", "new").returncode
        return None if clashes else _read(Path(scratch) / "own")


def _change(name: str, own: str | None, base: str | None, new: str | None) -> Change:
    if own in (base, new):
        return Change(name, own, new)
    if own is None or new is None or new == base:
        return Change(name, own, own)
    if name in PATTERN_FILES:
        known = {*own.splitlines(), *(base or "").splitlines()}
        added = [line for line in new.splitlines() if line not in known]
        return Change(name, own, "\n".join([*own.splitlines(), *added, ""]) if added else own)
    merged = _merged(own, base or "", new)
    return Change(name, own, new, kept=True) if merged is None else Change(name, own, merged)


def _held_back(together: list[Change], template: Container[str]) -> dict[str, Change]:
    """All of them, if one clashes, or if the user has edited one that would no longer be run."""
    if not any(each.kept or (each.new and each.name not in template) for each in together):
        return {}
    return {
        each.name: replace(each, kept=True) if each.new else replace(each, new=each.old)
        for each in together
        if each.new != each.old
    }


def _release(version: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", version)]


def plan(project: Path) -> Upgrade:
    if is_checkout(project):
        raise InputError(f"{project} is a checkout of demur itself. Update it with git.")
    if not ((project / "dvc.yaml").is_file() and (project / "stages").is_dir()):
        raise InputError(f"{project} is not a demur project. Run this where `dvc repro` runs.")
    before, after = Pin.of(project), Pin.installed(contents(*UPGRADED))
    if _release(before.version) > _release(after.version):
        raise InputError(
            f"This project is pinned to {before}, which is newer than this {after}. "
            "Install that version."
        )
    base, new = before.contents, after.contents
    changes = {
        name: _change(name, _read(project / name), base.get(name), new.get(name))
        for name in sorted({*base, *new})
    }
    changes |= _held_back([changes[name] for name in TOGETHER if name in changes], new)
    unmerged = [n for n, each in changes.items() if each.kept or (project / (n + SUFFIX)).exists()]
    left = {
        name: changes[name].new if name in changes else _read(project / name)
        for name in RETIRED_SCRIPTS
    }
    made = [each for each in changes.values() if each.new != each.old]
    return Upgrade(before, after, made, unmerged, [name for name, text in left.items() if text])


def apply(project: Path, upgrade: Upgrade) -> None:
    """The pin is written last, so an upgrade that was cut short can be run again."""
    for change in upgrade.changes:
        path = project / (change.name + SUFFIX * change.kept)
        if change.new is None:
            path.unlink()
            continue
        while change.kept and _read(path) not in (None, change.new):
            path = path.with_name(path.name + SUFFIX)  # the user may be merging in the earlier one
        write_text(path, change.new)
    upgrade.after.save(project)


def remove_library_link(project: Path, upgrade: Upgrade) -> None:
    """A dvc.yaml that is not yet merged still needs it, and makes it again with every run."""
    link = project / LIBRARY_LINK
    if "dvc.yaml" not in upgrade.unmerged or not link.exists():
        link.unlink(missing_ok=True)
