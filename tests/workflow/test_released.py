"""The project and MLflow store that version 0.1.0 made, unedited, under this version."""

import pytest
from pytest import approx

from demur.steps.configure import flatten
from tests.samples import read_json
from tests.stored.unpack import released_project
from tests.workflow.projects import Project

pytestmark = pytest.mark.workflow


def test_its_runs_are_compared_and_promoted_and_it_runs_again(tmp_path):
    old = Project(released_project(tmp_path / "old"))
    then = flatten(read_json(old.root / "results/metrics.json"))
    assert "-13.71% (-17.96% to -9.46%)" in (old.root / "compared.txt").read_text()
    assert "-13.71 points (-17.96 to -9.46)" in old.demur("compare @champion results")
    assert "Version 2 of demur is the champion" in old.demur("promote")
    assert "Run `demur upgrade`" in old.sh("dvc repro --force")
    assert flatten(read_json(old.root / "results/metrics.json")) == approx(then)
    assert "cannot tell" in old.demur("compare @champion results")
    assert "pinned to" not in old.sh("demur upgrade && dvc repro")
    old.sh("ln -s /gone results/config/library")  # as in a teammate's copy
    assert "Running stage" not in old.sh("dvc repro")
    assert flatten(read_json(old.root / "results/metrics.json")) == approx(then)
    assert old.runs()[-1].data.metrics["test_policies.all_models"] == 2
