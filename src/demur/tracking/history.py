"""What git knows of a result: the commit that it was run on, and the one that holds it."""

import subprocess

from demur.lockfile import DAMAGE, locked_stages, outputs
from demur.tracking.identity import result_digest

MOST_COMMITS = 50
# The UI shows this as a run's source, so it names only a commit that holds the run's result.
COMMIT_TAG = "mlflow.source.git.commit"


def _git(*arguments: str) -> str:
    try:
        done = subprocess.run(["git", *arguments], capture_output=True)
    except FileNotFoundError:
        return ""
    return done.stdout.decode(errors="replace").strip()


def origin_tags() -> dict[str, str]:
    """A result is made before it is committed, so this commit is usually the one before."""
    if not (
        _git("ls-files", "dvc.yaml") and (commit := _git("rev-parse", "--verify", "-q", "HEAD"))
    ):
        return {"git.commit": "none", "git.dirty": "true"}
    # The run's own outputs are no change to the code that made it.
    changes = _git("status", "--porcelain", "--", ".", ":!results", ":!*dvc.lock")
    return {"git.commit": commit, "git.dirty": str(bool(changes)).lower()}


def _result_in(lock: str) -> str | None:
    try:
        written = outputs(locked_stages(lock))
    except DAMAGE:
        return None
    return result_digest(lambda name: written.get(f"results/{name}", ""))


def commit_holding(result: str, most: int = MOST_COMMITS) -> str | None:
    """The latest of this branch's recent commits that put this result into dvc.lock."""
    commits = _git("log", f"-{most}", "--format=%H", "--", "dvc.lock").split()
    return next((c for c in commits if _result_in(_git("show", f"{c}:./dvc.lock")) == result), None)
