"""Which code each stage runs, so that a change to demur reruns only the stages it can alter."""

import re
from functools import cache
from pathlib import Path

from demur.files import write_text
from demur.pipeline.graph import COMPUTING
from demur.source import PACKAGE, source_digest, text_digest

IMPORT = re.compile(r"^ *(?:from demur([\w.]*) import (\([^)]*\)|.*)|import demur([\w.]*))", re.M)
# The stage wrapper reports failures to MLflow. It shapes no output, so its imports are left out.
WRAPPERS = ("pipeline/stage.py", "project/stage.py")
# Folders whose files are read, or imported by a name that is only known at run time.
USED_WHOLE = {
    "models/loading.py": ("models/formats/*.py",),
    "reporting/report.py": ("reporting/*.html", "reporting/*.css"),
}


@cache
def _file_of(module: str) -> str | None:
    stem = module.strip(".").replace(".", "/")
    names = (f"{stem}.py", f"{stem}/__init__.py".lstrip("/"))
    return next((name for name in names if (PACKAGE / name).is_file()), None)


@cache
def _imported_by(path: Path) -> set[str | None]:
    return {
        (name and _file_of(f"{package}.{name}")) or _file_of(package or module)
        for package, names, module in IMPORT.findall(path.read_text("utf-8", errors="replace"))
        for name in re.findall(r"\w+", names) or [""]
    }


def files_run_by(script: Path) -> set[str]:
    """The files of the package that a script reaches, by their path within it."""
    reached, waiting = {"version.py"}, set(_imported_by(script))
    while waiting:
        if (name := waiting.pop()) and name not in reached and name not in WRAPPERS:
            reached.add(name)
            waiting.update(_imported_by(PACKAGE / name))
            whole = (path for each in USED_WHOLE.get(name, ()) for path in PACKAGE.glob(each))
            waiting.update(path.relative_to(PACKAGE).as_posix() for path in whole)
    return reached


def write_code_digests(folder: Path) -> None:
    """A file for each stage, which that stage depends on in dvc.yaml."""
    for stage in COMPUTING:
        script = Path(stage.script)
        library = source_digest(*sorted(files_run_by(script)))
        write_text(folder / f"{stage.name}.txt", f"script {text_digest(script)}\ndemur {library}\n")
