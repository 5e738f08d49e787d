"""Whether a project's results/ is what its present settings, model and data give."""

import json
import os
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path, PureWindowsPath
from typing import Any

from demur.errors import InputError, listing
from demur.lockfile import CONFIG
from demur.pipeline.graph import COMPUTING, LIBRARY_LINK, OF_THE_MACHINE, RETIRED, script
from demur.pipeline.tools import run
from demur.pipeline.watching import refuse_late_edit


def _changes(findings: list[Any]) -> Iterator[str]:
    """What DVC's status of one stage names, less what leaves the result as good as it was."""
    for finding in findings:
        if isinstance(finding, str):
            yield "dvc.yaml"
            continue
        for native, state in (each for paths in finding.values() for each in paths.items()):
            path = PureWindowsPath(native).as_posix()
            not_pulled = state == "deleted" and not path.startswith("results/")
            # A section that differs shows in the stage that reads it.
            ours = path in (CONFIG, *OF_THE_MACHINE)
            if not (state == "not in cache" or not_pulled or ours):
                yield path


def require_fresh(results: Path) -> None:
    """An audit's folder, or a copy of results/, belongs to no pipeline and passes."""
    project = (folder := Path(os.path.abspath(results))).parent
    if not (folder.name == "results" and (project / script("dump")).is_file() and find_spec("dvc")):
        return
    if not (link := project / LIBRARY_LINK).exists():
        link.unlink(missing_ok=True)
    done = run(project, "dvc", "status", "--json", "dvc.yaml")
    if done.returncode:
        cause = " ".join(done.stderr.split())
        raise InputError(
            f"DVC cannot say whether {results} is up to date. Run `dvc repro`. {cause}"
        )
    status = json.loads(done.stdout)
    for stage in ("configure", *COMPUTING, *RETIRED):
        if changed := [*dict.fromkeys(_changes(status.get(stage, [])))]:
            raise InputError(
                f"{results} is out of date or incomplete from the stage {stage} on, because "
                f"of {listing(changed, 4)}. Run `dvc repro` first."
            )
    refuse_late_edit(project)
