"""What released versions stored."""

import subprocess
import tarfile
from pathlib import Path

FORMAT_1 = Path(__file__).parent / "format-1"
FORMAT_2 = Path(__file__).parent / "format-2"
FORMAT_3 = Path(__file__).parent / "format-3"


def released_project(folder, stored=FORMAT_1):
    with tarfile.open(stored / "project.tar.xz") as archive:
        archive.extractall(folder, filter="tar")
    subprocess.run(["git", "init", "-q", folder], check=True)
    return folder
