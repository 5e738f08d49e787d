"""New Python environments, which hold only what was asked for."""

import sys
import sysconfig
from contextlib import suppress
from importlib.metadata import distribution, distributions
from importlib.util import cache_from_source
from pathlib import Path

from packaging.requirements import Requirement

from tests.workflow.projects import ROOT, Project


def _needed(requirements):
    """The distributions that these requirements bring in, as they are installed here."""
    seen, waiting = set(), [*map(Requirement, requirements)]
    while waiting:
        wanted = waiting.pop()
        found = distribution(wanted.name)
        for extra in {"", *wanted.extras}:
            if (found.name, extra) not in seen:
                seen.add((found.name, extra))
                listed = map(Requirement, found.requires or ())
                waiting += [
                    r for r in listed if not r.marker or r.marker.evaluate({"extra": extra})
                ]
    return {name for name, _ in seen}


class Environment(Project):
    def __init__(self, folder):
        folder.mkdir()
        super().__init__(folder, str(folder / "venv/bin"))
        self.sh(f"{sys.executable} -m venv --without-pip venv")
        (self.packages,) = folder.glob("venv/lib/*/site-packages")

    def install(self, arguments):
        pip = f"{sys.executable} -m pip --python venv/bin/python"
        self.sh(f"{pip} install -q --no-compile -c {ROOT}/constraints.txt {arguments}")

    def borrow(self, *requirements):
        """Link what they need from this environment, which saves pip minutes of unpacking."""
        held = {each.name for each in distributions(path=[str(self.packages)])}
        names = {
            str(file) for name in _needed(requirements) - held for file in distribution(name).files
        }
        names |= {cache_from_source(name) for name in names if name.endswith(".py")}
        ours = Path(sysconfig.get_path("purelib"))
        for folder in {Path(name).parent for name in names}:
            (self.packages / folder).mkdir(parents=True, exist_ok=True)
        for name in names:
            source, target = ours / name, self.packages / name
            if "../bin/" in name and source.exists():
                python = f"{self.scripts}/python".encode()
                target.write_bytes(source.read_bytes().replace(sys.executable.encode(), python))
                target.chmod(0o755)
            elif source.exists():
                with suppress(FileExistsError):
                    target.symlink_to(source)
