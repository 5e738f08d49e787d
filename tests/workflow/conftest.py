"""Finished projects. Each is made once for all test processes, and each test gets a copy."""

import os
import shutil

import pytest
from filelock import FileLock

from demur.pipeline.init import init
from tests.workflow.projects import SAVED, Project, copy_checkout

SMALL_DEMO = """receipts: 900
training_receipts: 700
models:
  v1: {share: 0.2, epochs: 12, channels: 8, size: [48, 32]}
  v2: {share: 1.0, epochs: 14, channels: 12, size: [48, 32]}
"""


@pytest.fixture(scope="session")
def once(tmp_path_factory):
    base = tmp_path_factory.getbasetemp()
    shared = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "shared"

    def made(name, build):
        with FileLock(shared / f"{name}.lock"):
            if not (done := shared / f"{name}.done").exists():
                shutil.rmtree(shared / name, ignore_errors=True)
                (shared / name).mkdir()
                build(Project(shared / name))
                done.touch()
        return Project(shared / name)

    return made


@pytest.fixture
def project(once, tmp_path):
    """On saved predictions: run, promoted and committed."""

    def build(project):
        SAVED.to_csv(saved := project.root / "saved.csv", index=False)
        init(project.root, saved, saved)
        project.sh("git add -A && git commit -qm start && dvc repro && demur promote")
        project.sh("git add -A && git commit -qm result")

    return once("saved", build).copy(tmp_path / "project")


@pytest.fixture(scope="session")
def first_run(once):
    """A clone of demur, with a smaller demo, after `make run`."""

    def build(clone):
        origin = copy_checkout(clone.root.with_name("origin"))
        (origin.root / "data/demo/params.yaml").write_text(SMALL_DEMO)
        origin.sh("git init -q && git add -A && git commit -qm start && git clone -q . ../demo")
        (origin.root / "said.txt").write_text(clone.make("run"))

    return once("demo", build)


@pytest.fixture
def demo(first_run, tmp_path):
    return first_run.copy(tmp_path / "demo")
