"""The git repository that a new project belongs to."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from demur.pipeline.tools import refuse_failure, run

# Beside the files that a project starts with, a teammate needs these from git.
WRITTEN_LATER = ("dvc.lock", "results/metrics.json", "results/environment.json", "models/*.dvc")
# No pattern is about this name, so git ignores it only with the whole folder that it is in.
ANY_NAME = "demur-project"


@dataclass(frozen=True)
class Repository:
    """One that `project` lies in, or is the root of. The project need not exist yet."""

    root: Path
    project: Path

    @classmethod
    def around(cls, project: Path) -> "Repository | None":
        project = project.resolve()
        nearest = next(each for each in (project, *project.parents) if each.is_dir())
        found = run(nearest, "git", "rev-parse", "--show-cdup", LC_ALL="C")
        if "not a git repository (or any" in found.stderr:
            return None
        refuse_failure(found, f"Looking for a git repository around {project}")
        return cls((nearest / found.stdout.strip()).resolve(), project)

    def ignores(self, name: str) -> bool:
        path = (self.project / name).relative_to(self.root).as_posix()
        return run(self.root, "git", "check-ignore", "-q", "--", f"./{path}").returncode == 0

    @property
    def ignores_project(self) -> bool:
        return self.root != self.project and self.ignores(ANY_NAME)

    def exceptions(self, names: Iterable[str]) -> str:
        """Lines for the project's .gitignore, where a wider rule such as *.lock hides its files."""
        hidden = [PurePosixPath(name) for name in (*names, *WRITTEN_LATER) if self.ignores(name)]
        paths = sorted({str(each) for path in hidden for each in (path, *path.parents[:-1])})
        # The user's own files in these folders stay as hidden as they were.
        shut = [name for name in ("data", "models") if self.ignores(f"{name}/{ANY_NAME}")]
        lines = "".join(f"!/{path}\n" + f"/{path}/*\n" * (path in shut) for path in paths)
        return lines and f"# Git must keep these, whatever the repository ignores.\n{lines}\n"
