"""Running git and DVC from the environment that demur itself runs in."""

import os
import shutil
import signal
import subprocess
import sys
import sysconfig
from pathlib import Path

from demur.errors import InputError


def run(folder: Path, *command: str, **variables: str) -> subprocess.CompletedProcess[str]:
    """A stage's `python` is the first on PATH, so this environment's is put first."""
    path = os.pathsep.join([sysconfig.get_path("scripts"), os.environ.get("PATH", "")])
    inherited = {name: value for name, value in os.environ.items() if name != "DVC_ROOT"}
    environment = inherited | {"PATH": path, "DVC_NO_ANALYTICS": "1", "PYTHONIOENCODING": "utf-8"}
    if command[0] == "dvc":
        command = (sys.executable, "-m", *command)
    elif not shutil.which(command[0]):
        raise InputError(f"This needs {command[0]}, which is not on PATH. Install it.")
    return subprocess.run(
        command,
        cwd=folder,
        env=environment | variables,
        capture_output=True,
        encoding="utf-8",
        errors="replace",
    )


def refuse_failure(done: subprocess.CompletedProcess[str], what: str) -> None:
    """A program that the system stops, as at a limit on file sizes, gets to say nothing."""
    if done.returncode:
        stopped = signal.strsignal(-done.returncode) if done.returncode < 0 else None
        cause = stopped or " ".join(done.stderr.split()) or f"exit status {done.returncode}"
        raise InputError(f"{what} failed: {cause}")
