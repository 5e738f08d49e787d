"""Real MLflow stores, in the states that they get into."""

import json
import shutil
from dataclasses import replace

import mlflow
import pytest
from mlflow import MlflowClient
from sqlalchemy import Engine, event

from demur.pipeline.stage import RESULTS, tracking_config
from demur.tracking.runs import log_result
from demur.tracking.store import open_store
from tests.samples import demur_says
from tests.workflow.projects import copy_checkout

pytestmark = pytest.mark.workflow


@pytest.fixture
def here(project, monkeypatch):
    monkeypatch.chdir(project.root)
    with open_store(tracking_config()):  # or it would still name the artifacts of the original
        return project


def track():
    with open_store(tracking_config(), create=True) as store:
        return log_result(store, RESULTS)[-1]


def change_a_script(project):
    with (project.root / "stages/report.py").open("a") as script:
        script.write("# A fix.\n")


def test_a_moved_store_is_mended_once_and_serves_its_models(here, tmp_path, monkeypatch):
    monkeypatch.chdir(moved := here.root.rename(tmp_path / "moved 100%25 #1"))
    statements = []

    def note(*details):
        statements.append(details[2])

    event.listen(Engine, "before_cursor_execute", note)
    updates = []
    for _ in range(2):
        statements.clear()
        assert demur_says("compare", "@champion", "results").out.endswith("cannot tell\n")
        updates.append(sum(each.startswith("UPDATE") for each in statements))
    event.remove(Engine, "before_cursor_execute", note)
    assert updates == [4, 0]
    change_a_script(replace(here, root=moved))
    assert demur_says("promote", track()[-34:-2], "--allow-unclear").status == 0
    for uri in ("models:/demur/1", "models:/demur@champion"):
        with open_store(tracking_config()):
            mlflow.artifacts.download_artifacts(uri, dst_path=str(tmp_path / "got" / uri[-1]))
    assert len(list((tmp_path / "got").rglob("bundle.json"))) == 2
    assert len(list((moved / "mlartifacts").glob("*/artifacts/report.html"))) == 2
    assert {path.name for path in tmp_path.iterdir()} == {moved.name, "got"}


def test_a_deleted_experiment_gets_no_second_copy_of_a_run(here):
    (run,) = here.runs()
    MlflowClient(here.store).delete_experiment(run.info.experiment_id)
    assert "already the MLflow run" in track()
    assert len(here.runs()) == 1


def test_a_purged_champion_can_be_replaced(here):
    (run,) = here.runs()
    MlflowClient(here.store).delete_run(run.info.run_id)
    here.sh(f"mlflow gc --backend-store-uri {here.store} --tracking-uri {here.store}")
    track()
    refused = demur_says("promote")
    assert (refused.status, "purged" in refused.out) == (1, True)
    assert "Version 2 of demur is the champion" in demur_says("promote", "--allow-unclear").out


def test_the_registry_can_be_another_store(here, tmp_path, monkeypatch):
    registry = f"sqlite:///{shutil.copy('mlflow.db', tmp_path / 'registry.db')}"
    MlflowClient(registry, registry).delete_registered_model("demur")
    monkeypatch.setenv("MLFLOW_REGISTRY_URI", registry)
    assert "first to meet its budget" in demur_says("promote").out
    assert MlflowClient(registry, registry).get_registered_model("demur").aliases
    assert demur_says("compare", "@champion", "results").status == 0


def test_looks_at_the_test_set_are_counted_past_the_first_page_of_experiments(here):
    client, (first,) = MlflowClient(here.store), here.runs()
    client.set_tag(first.info.run_id, "demur.policy", "another")
    for number in range(1001):
        client.create_experiment(f"later {number}", "unused:")
    here.edit("params.yaml", "uri: null", "experiment: new")
    track()
    (run,) = client.search_runs([client.get_experiment_by_name("new").experiment_id])
    assert run.data.metrics["test_policies.this_model"] == 2


def test_a_run_of_a_newer_format_is_refused(here):
    (run,) = here.runs()
    MlflowClient(here.store).set_tag(run.info.run_id, "demur.format", "99")
    assert "newer format 99" in demur_says("compare", run.info.run_name, "results").err


def test_changed_code_is_a_new_run_and_another_demur_says_so(project, tmp_path):
    other = copy_checkout(tmp_path / "other")
    other.edit("src/demur/reporting/report.css", "{", "{ --mended: 1;")
    under = {"PYTHONPATH": str(other.root / "src")}
    assert "Run `demur upgrade`" in project.sh("dvc repro -sf split", **under)
    pinned = json.loads((project.root / "demur.lock").read_text())["code"]
    assert f"(code {pinned}) to demur" in project.sh("demur upgrade", **under)
    assert project.repro(**under) == ["configure", "report", "track"]
    old, new = project.runs()
    assert old.data.tags["demur.code"] != new.data.tags["demur.code"]
    assert old.info.run_name != new.info.run_name
    for name in ("report.html", "report.css"):
        logged = (project.root / "mlartifacts").rglob(name)
        assert sum("--mended" in path.read_text() for path in logged) >= 1


def test_promote_takes_the_projects_results_folder_and_no_other(here):
    assert "is the champion" in here.demur("promote results/")
    shutil.copytree("results", "copied")
    assert "only this project's results/" in here.demur("promote copied", status=2)
    assert "folder" not in here.demur("promote nothing", status=2)
    here.edit("params.yaml", "reviews_per_100: 10", "reviews_per_100: 12")
    assert "out of date" in here.demur("promote results", status=2)
