"""The projects and MLflow stores that released versions made, unedited, under this version."""

import json

import pandas as pd
import pytest
from pytest import approx

from demur.config_base import flatten
from tests.samples import read_json
from tests.stored.unpack import FORMAT_2, released_project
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


def test_a_project_with_options_goes_on_from_its_half_answered_batch(tmp_path):
    old = Project(released_project(tmp_path / "old", FORMAT_2))
    root = old.root
    decided = old.demur("decide @champion live.csv --jsonl").splitlines()
    assert [*map(json.loads, decided)] == [
        approx(json.loads(line)) for line in (root / "decided.jsonl").read_text().splitlines()
    ]
    for given, then in (("batches/monday", "monitored"), ("truth.csv", "monitored-file")):
        old.demur(f"monitor @champion {given} --json now.json")
        now, then = (read_json(root / f"{name}.json") for name in ("now", then))
        assert now.keys() >= then.keys() and now["alarms"] == then["alarms"] == []
        risk = "overall_risk" if "overall_risk" in then["overall"] else "selective_risk"
        assert now["overall"][risk] == approx(then["overall"][risk])
        assert now["overall"]["reviews_per_100"] == approx(then["overall"]["reviews_per_100"])
    first, second = (run.info.run_id for run in old.runs())
    assert "-6.1 (-10.9 to -1.3)" in (root / "compared.txt").read_text()
    assert "-6.1 (-10.9 to -1.3)" in old.demur(f"compare {first} {second}")

    queue = pd.read_csv(root / "batches/monday/queue.csv", dtype=str)
    truth = pd.read_csv(root / "truth.csv", dtype=str).set_index("image").label
    queue.assign(label=queue.image.map(truth)).to_csv(root / "answers.csv", index=False)
    said = old.demur("collect batches/monday answers.csv")
    assert "44 from the fair sample joined" in said and "43 from the fair sample were in" in said
    assert "holds this batch already" in old.demur("decide @champion live.csv --out batches/monday")

    assert "Run `demur upgrade`" in old.sh("dvc repro")
    unedited = flatten(read_json(root / "results/metrics.json"))
    assert "pinned to" not in old.sh("demur upgrade && dvc repro")
    assert flatten(read_json(root / "results/metrics.json")) == approx(unedited)
    assert "cannot tell" in old.demur("compare @champion results")
    assert "Version 1 of demur is the champion" in old.demur("promote --rollback")


def test_results_without_advice_are_logged_to_a_new_store(tmp_path):
    old = Project(released_project(tmp_path / "old", FORMAT_2))
    store = f"sqlite:///{(tmp_path / 'new.db').as_posix()}"
    assert "Logged the MLflow run" in old.sh("python stages/track.py", MLFLOW_TRACKING_URI=store)
