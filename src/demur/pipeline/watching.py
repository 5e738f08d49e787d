"""Inputs that change during a stage. DVC hashes them after it, and would take an edit as seen."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from demur.config_base import flatten
from demur.errors import InputError, listing
from demur.files import digest, file_digest, visible_files, write_json
from demur.lockfile import CONFIG, read_mapping

LAST_RUN = ".demur/last_run.json"
# The stages that are first to read the user's files, each with an output that tells runs apart.
FIRST_READERS = {"configure": CONFIG, "dump": "results/provenance.json"}


def _inputs(name: str) -> list[str]:
    """As the project's own dvc.yaml has them. DVC notices an edit in results/ by itself."""
    stage = read_mapping(Path("dvc.yaml")).get("stages", {}).get(name, {})
    listed = [*map(str, stage.get("deps", [])), *["params.yaml"] * ("params" in stage)]
    params = flatten(read_mapping(Path("params.yaml")))
    paths = (re.sub(r"\$\{(.+?)}", lambda key: str(params.get(key[1])), each) for each in listed)
    return [path for path in paths if not path.startswith("results/")]


def _files(path: Path) -> list[Path]:
    return [path] if path.is_file() else [path / name for name in visible_files(path)]


def _stamp(path: Path) -> str:
    """Of what DVC itself looks at, to tell whether to hash a file again."""
    found = ((file.name, file.stat()) for file in _files(path))
    return digest([(name, each.st_size, each.st_mtime_ns, each.st_ino) for name, each in found])


def _content(path: Path) -> str:
    return digest([file_digest(file) for file in _files(path)])


def _changed_since(path: Path, moment: float) -> bool:
    touched = {each for file in _files(path) for each in (file, file.parent)} - {path.parent}
    return any(max(each.st_mtime, each.st_ctime) > moment for each in map(Path.stat, touched))


def refuse_late_edit(project: Path, running: str = "") -> None:
    """One that came after the last stage's process had ended, but before DVC wrote dvc.lock."""
    last, lock = read_mapping(project / LAST_RUN), project / "dvc.lock"
    if (name := str(last.get("stage"))) not in FIRST_READERS.keys() - {running}:
        return
    if not lock.is_file() or last.get("wrote") != _content(project / FIRST_READERS[name]):
        return  # DVC has put another run's output there since
    for each, stamp in last.get("read", {}).items():
        path = project / each
        if _stamp(path) != stamp and not _changed_since(path, lock.stat().st_mtime):
            raise InputError(
                f"{each!r} changed just as the stage {name} ended, so the result is out of date. "
                f"Run `dvc repro --force --single-item {name}`, and then `dvc repro`."
            )


@contextmanager
def watching_inputs(name: str) -> Iterator[None]:
    """The stage fails if one of its inputs changes, and so DVC records nothing."""
    refuse_late_edit(Path(), name)
    Path(LAST_RUN).unlink(missing_ok=True)
    stamps = {each: _stamp(Path(each)) for each in _inputs(name)}
    yield
    if changed := [each for each, stamp in stamps.items() if _stamp(Path(each)) != stamp]:
        raise InputError(
            f"{listing(changed)} changed while this stage ran, so its result is not kept. "
            "Run `dvc repro` again."
        )
    if name in FIRST_READERS:
        wrote = _content(Path(FIRST_READERS[name]))
        write_json(Path(LAST_RUN), {"stage": name, "read": stamps, "wrote": wrote})
