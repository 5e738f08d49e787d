"""`demur verify`: recompute the committed result in a scratch copy, and compare stage by stage."""

import os
import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Literal, get_args

from demur.errors import InputError
from demur.files import file_digest, write_text
from demur.lockfile import Stages, hashes, is_section
from demur.pipeline import pin
from demur.pipeline.committed import Committed, parse_lock
from demur.pipeline.graph import COMPUTING, OF_THE_MACHINE
from demur.pipeline.stage import CONF, PARAMS, VERIFYING, environment_changes
from demur.pipeline.tolerance import first_difference
from demur.pipeline.tools import run
from demur.steps.configure import from_params

Status = Literal["identical", "within tolerance", "different"]
LAST_STAGE = COMPUTING[-1]


@dataclass(frozen=True)
class StageCheck:
    stage: str
    status: Status
    detail: str = ""


@dataclass(frozen=True)
class Verification:
    committed: Committed
    checks: list[StageCheck]
    causes: list[str]

    @property
    def first_different(self) -> StageCheck | None:
        return next((check for check in self.checks if check.status == "different"), None)

    @property
    def status(self) -> Status:
        return max((check.status for check in self.checks), key=get_args(Status).index)


def _copy(source: Path, target: Path) -> None:
    if source.is_dir():
        shutil.copytree(source, target, ignore=shutil.ignore_patterns("__pycache__"))
    elif source.is_file():
        shutil.copy(source, target)


def _copy_project(root: Path, scratch: Path, inputs: list[str]) -> Path:
    """Code and config are copied, the model and data linked. It has no inference cache."""
    relative = [Path(os.path.normpath(name)) for name in inputs if not os.path.isabs(name)]
    depth = 1 + max((path.parts.count("..") for path in relative), default=0)
    copy = scratch.joinpath(*["project"] * depth)
    copy.mkdir(parents=True)
    for name in ("stages", "src/demur", "conf", "params.yaml", "dvc.yaml", ".dvcignore", pin.NAME):
        _copy(root / name, copy / name)
    for path in sorted(relative):
        if not (link := Path(os.path.normpath(copy / path))).exists():
            link.parent.mkdir(parents=True, exist_ok=True)
            try:
                link.symlink_to((root / path).resolve(), (root / path).is_dir())
            except OSError:  # Windows keeps links for users with special rights
                _copy(root / path, link)
    write_text(copy / ".dvc/config", "[core]\nno_scm = true\ncheck_update = false\n")
    return copy


def _check(name: str, committed: Committed, fresh: Stages, copy: Path, old: Path) -> StageCheck:
    before, after = hashes(committed.stages[name], "outs"), hashes(fresh[name], "outs")
    # dvc.lock has a section's hash only once a stage that reads it has finished.
    sections = [path for path in before if is_section(path) and (copy / path).is_file()]
    after |= {path: file_digest(copy / path, "md5") for path in sections}
    changed = [p for p in before if before[p] != after.get(p) and p not in OF_THE_MACHINE]
    for path in before:
        if committed.edited(path):
            return StageCheck(name, "different", f"{path} was edited after the run that wrote it")
    status: Status = "identical"
    for path in changed:
        original = committed.fetch(path, old) if path in after else None
        if original is None:
            detail = "its hash differs, and the committed file is not at hand (try `dvc pull`)"
            return StageCheck(name, "different", f"{path}: {detail}")
        if difference := first_difference(original, copy / path):
            return StageCheck(name, "different", f"{path}: {difference}")
        # A section's locked hash may be that of a reader that was not run again.
        if not is_section(path) or file_digest(original, "md5") != after[path]:
            status = "within tolerance"
    return StageCheck(name, status)


def _causes(committed: Committed, fresh: Stages, kinds: dict[str, str]) -> Iterator[str]:
    """What differs among the things that a result is made from, the likeliest first."""
    before, after = (
        {path: md5 for stage in stages.values() for path, md5 in hashes(stage, "deps").items()}
        for stages in (committed.stages, fresh)
    )
    changed = [path for path in after if before.get(path) != after[path]]
    if any(map(committed.edited, committed.outputs)):
        yield "a committed result was edited"
    settings = [path for path in changed if not path.startswith(OF_THE_MACHINE)]
    if config := [path for path in settings if path.startswith("results/config/")]:
        yield f"config ({', '.join(Path(path).stem for path in config)})"
    yield from (f"{kinds[path]} ({path})" for path in changed if path in kinds)
    if any(path.startswith(("results/config/code/", "stages/")) for path in changed):
        yield "code (of demur, or in stages/)"
    if moved := environment_changes(committed.environment()):
        yield f"package versions ({'; '.join(moved)})"


def verify(root: Path) -> Verification:
    committed, inputs = Committed.load(root), from_params(root / CONF, root / PARAMS).inputs
    if LAST_STAGE not in committed.stages:
        raise InputError("dvc.lock holds no finished result. Run `dvc repro` and commit it first.")
    paths = {inputs.model: "weights", inputs.receipts: "data"}
    for path in paths:
        if not (root / path).exists():
            raise InputError(f"{path} is not here. Run `dvc pull`, or correct params.yaml.")
    with TemporaryDirectory(prefix="demur-verify-") as scratch:
        copy = _copy_project(root, Path(scratch), list(paths))
        variables = {VERIFYING: "1", "DVC_SITE_CACHE_DIR": os.path.join(scratch, "site")}
        done = run(copy, "dvc", "repro", "--no-commit", "--no-run-cache", LAST_STAGE, **variables)
        lock = copy / "dvc.lock"
        fresh = parse_lock(lock.read_text("utf-8")) if lock.exists() else {}
        checks = [
            _check(name, committed, fresh, copy, Path(scratch) / "committed")
            for name in fresh
            if name in committed.stages
        ]
    kinds = {Path(os.path.normpath(path)).as_posix(): kind for path, kind in paths.items()}
    causes = list(_causes(committed, fresh, kinds))
    if done.returncode:
        failed = next((name for name in committed.stages if name not in fresh), LAST_STAGE)
        lines = [line for line in done.stderr.splitlines() if line.strip()]
        own = [line for line in lines if line.startswith("demur ")]
        checks.append(StageCheck(failed, "different", f"it failed: {' '.join(own or lines[-3:])}"))
        causes.append(f"the stage {failed} failed")
    return Verification(committed, checks, causes)
