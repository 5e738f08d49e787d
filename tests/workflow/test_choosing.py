"""Choosing among runs, in the MLflow UI and with `rank`."""

import re
import shutil

import pytest
from mlflow import MlflowClient

from demur.pipeline.stage import RESULTS, tracking_config
from demur.tracking.runs import log_result
from demur.tracking.store import open_store
from tests.samples import audit, predictions
from tests.workflow.projects import free_port

pytestmark = pytest.mark.workflow
GOOD, NOISY = predictions(2000), predictions(2000, noise=0.7)
RUNS = {
    "plain": (GOOD,),
    "fused": (NOISY, "policy.fuse=true"),
    "auto": (NOISY, "calibrator=auto"),
    "untested": (GOOD, "score.split=validation"),
    "lax": (GOOD, "policy.assurance=0.5"),
    "missed": (GOOD, "policy.max_risk=0.0001"),
}


def logged(project, table, *overrides):
    """An audit's results stand in for the pipeline's, which take ten times as long."""
    said = audit(made := project.root.parent / "audit", table, *overrides).out
    shutil.copytree(made, project.root / "results", dirs_exist_ok=True)
    with open_store(tracking_config()) as store:
        log_result(store, RESULTS)
    return project.runs()[-1], said


def test_runs_are_told_apart_marked_and_sorted_as_they_rank(project, monkeypatch, page):
    monkeypatch.chdir(project.root)
    runs = {}
    for name, arguments in RUNS.items():
        runs[name], summary = logged(project, *arguments)
        tags = runs[name].data.tags
        assert summary.startswith(f"{tags['verdict']}:")
        assert tags["mlflow.note.content"].splitlines()[0] == summary.splitlines()[0]
    names = {name: run.info.run_name for name, run in runs.items()}
    marks = [re.match(r"(\[.*\])?", name)[0] for name in names.values()]
    assert marks == ["", "", "", "[validation only]", "[50% assurance]", "[Do not use]"]

    def ordered(key, *among):
        return [names[n] for n in sorted(among, key=lambda n: runs[n].data.metrics[f"test.{key}"])]

    for key, *among in (
        ("wrong_percent", "auto", "fused", "plain"),
        ("any_wrong_percent", "auto", "plain"),
    ):
        said = project.demur(f"rank {' '.join(names[each][-6:] for each in among)}")
        ranked = dict(re.findall(r"(?m)^(.* wrong: .*?)  +([\d.]+)% \(", said))
        assert [*ranked] == ordered(key, *among)
        for each in among:
            assert ranked[names[each]] == f"{runs[each].data.metrics[f'test.{key}']:.2f}"
    assert ordered("selective_risk", "fused", "plain") != ordered("wrong_percent", "fused", "plain")
    said = project.demur(f"rank {runs['untested'].info.run_id[:8]} {names['auto'][-6:]}")
    assert re.search(r"\[validation only\].*, validation only\n", said)

    client, earlier = MlflowClient(project.store), project.runs()[0]
    client.delete_tag(earlier.info.run_id, "verdict")  # as a released version logged it
    client.update_run(earlier.info.run_id, name=names["lax"])
    assert earlier.info.run_id in project.demur(f"rank {names['lax'][-6:]}", status=2)

    with project.serving(f"demur ui --port {(port := free_port())}", port, until="Open "):
        log = project.root.parent / f"server-{port}.log"
        page.set_default_timeout(60_000)
        page.set_viewport_size({"width": 2600, "height": 900})
        page.goto(re.search(r"Open (\S+)", log.read_text())[1])

        def column(key):
            cells = page.locator(f".ag-cell[col-id='{key}']")
            cells.nth(len(runs)).wait_for()
            return cells.all_inner_texts()[: len(runs)][::-1]

        assert column("tags.`verdict`") == [run.data.tags["verdict"] for run in runs.values()]
        assert column("tags.`options`")[:3] == ["none", "fused", "auto"]
        assert column("tags.`assurance`")[-3:] == ["95%", "50%", "95%"]
        assert column("tags.`budget`")[-2:] == ["10 per 100", "MISSED: risk 0.01%"]
        assert set(column("params.`model`")) == {"input"}
        assert column("metrics.`test.wrong_percent`")[3] == "-"
        assert column("metrics.`test.selective_risk`")
        assert len(log.read_text().splitlines()) == 3


def test_a_promotion_names_the_version_that_it_beat(project, monkeypatch):
    monkeypatch.chdir(project.root)
    (first,) = project.runs()
    run, _ = logged(project, project.root / "saved.csv", "policy.fuse=true")
    project.demur(f"promote {run.info.run_name[-6:]} --allow-unclear")
    version = MlflowClient(project.store, project.store).get_model_version("demur", "2")
    assert f"compared with version 1 ('{first.info.run_name}')" in version.description


def test_a_clone_is_told_that_the_champion_needs_a_shared_store(project, tmp_path, monkeypatch):
    project.sh("git clone -q . ../clone")
    clone, decide = type(project)(tmp_path / "clone"), f"decide @champion {project.root}/saved.csv"
    assert "need a shared one: set MLFLOW_TRACKING_URI" in clone.demur(decide, status=2)
    shutil.copy(project.root / "mlflow.db", clone.root)  # a store of its own, with no champion
    MlflowClient(clone.store, clone.store).delete_registered_model("demur")
    assert "need a shared one" in clone.demur(decide, status=2)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", project.store)
    assert "accept" in clone.demur(decide)


def test_a_server_that_fails_has_its_last_words_shown(project):
    said = project.sh(f"demur ui --port {free_port()}", 2, MLFLOW_STATIC_PREFIX="no-slash")
    assert re.search(r"(?s)The MLflow server stopped\..*must begin with a '/'", said)
