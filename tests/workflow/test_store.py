"""Real MLflow stores, in the states that they get into."""

import json
import os
import re
import shutil
import signal
from dataclasses import replace
from multiprocessing import get_context

import mlflow
import pytest
from mlflow import MlflowClient
from sqlalchemy import Engine, event

from demur.pipeline.graph import STAGES
from demur.pipeline.stage import RESULTS, tracking_config
from demur.tracking import runs
from demur.tracking.runs import log_failure, log_result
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
    promoted = demur_says("promote", track()[-34:-2], "--allow-unclear")
    assert (promoted.status, "MLflow cannot load" in promoted.out) == (0, True)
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


def test_the_callers_run_experiment_and_model_are_left_alone(here, monkeypatch):
    client = MlflowClient(here.store)
    experiment = client.create_experiment("theirs", (here.root / "theirs").as_uri())
    run, model = (
        client.create_run(experiment, run_name="theirs"),
        client.create_logged_model(experiment),
    )
    theirs = {
        "MLFLOW_RUN_ID": run.info.run_id,
        "MLFLOW_EXPERIMENT_ID": experiment,
        "MLFLOW_EXPERIMENT_NAME": "theirs",
        "MLFLOW_ACTIVE_MODEL_ID": model.model_id,
        "MLFLOW_TRACKING_URI": here.store,
    }
    change_a_script(here)
    here.sh("python stages/track.py", **theirs)
    change_a_script(here)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", here.store)
    with mlflow.start_run(run.info.run_id), mlflow.set_active_model(model_id=model.model_id):
        track()
        (kept,) = client.search_runs([experiment])
        assert (kept.info.run_name, kept.info.status) == ("theirs", "RUNNING")
        assert mlflow.active_run().info.run_id == run.info.run_id
    assert not (kept.data.metrics or kept.data.params or kept.outputs.model_outputs)
    assert not client.get_logged_model(model.model_id).metrics
    assert len(client.search_logged_models([experiment])) == 1
    assert [own.info.status for own in here.runs()] == ["FINISHED"] * 3
    assert not [own for own in here.runs() if "mlflow.parentRunId" in own.data.tags]


def test_a_password_that_is_a_common_word_changes_nothing_that_is_logged(here, monkeypatch):
    monkeypatch.setenv("PGPASSWORD", "saved")
    change_a_script(here)
    track()
    with open_store(tracking_config()) as store:
        elsewhere = replace(store.address, registry="postgresql://ann:saved@127.0.0.1/runs")
        message = f"saved.csv is not at {elsewhere.registry}"
        log_failure(replace(store, address=elsewhere), "dump", message, "")
    _, run, failed = here.runs()
    assert run.data.params["inputs.receipts"] == "saved.csv"
    assert "saved.csv" in mlflow.artifacts.load_text(f"{run.info.artifact_uri}/params.yaml")
    assert failed.data.tags["error"] == "saved.csv is not at postgresql://***@127.0.0.1/runs"


def test_a_result_is_logged_and_served_where_links_are_refused(here, monkeypatch):
    def refuse(*arguments, **named):
        raise OSError(1314, "A required privilege is not held by the client")

    monkeypatch.setattr(os, "symlink", refuse)
    change_a_script(here)
    assert demur_says("promote", track()[-34:-2], "--allow-unclear").status == 0
    assert demur_says("decide", "@champion", "saved.csv").rows
    with open_store(tracking_config()):
        model = mlflow.models.Model.load("models:/demur@champion")
    assert model.run_id == here.runs()[-1].info.run_id
    assert model.flavors["python_function"]["model_code_path"] == "pyfunc.py"


@pytest.mark.parametrize("deleted", ["run", "experiment"])
def test_a_champion_in_the_bin_decides_and_says_how_to_restore_it(here, deleted):
    client, (run,) = MlflowClient(here.store), here.runs()
    getattr(client, f"delete_{deleted}")(getattr(run.info, f"{deleted}_id"))
    said = demur_says("decide", "@champion", "saved.csv")
    assert said.rows
    restore = re.search(r"mlflow \w+ restore .*", said.err)[0]
    assert restore in here.demur("compare @champion results")
    assert restore in here.demur("promote @champion", status=2)
    here.sh(restore, MLFLOW_TRACKING_URI=here.store)
    assert "restore" not in here.demur("promote")


def test_a_champion_whose_files_are_gone_can_be_replaced(here):
    (run,) = here.runs()
    shutil.rmtree(here.root / "mlartifacts" / run.info.run_id)
    for command in ("decide @champion saved.csv", "compare @champion results"):
        assert "delete the run and log its result again" in here.demur(command, status=2)
    MlflowClient(here.store).delete_run(run.info.run_id)
    track()
    here.demur("promote --allow-unclear")
    here.demur("decide @champion saved.csv")


@pytest.mark.parametrize("deleted", [("model_version", "1"), ("registered_model",)])
def test_a_deleted_champion_is_promoted_again(here, deleted):
    getattr(MlflowClient(here.store, here.store), f"delete_{deleted[0]}")("demur", *deleted[1:])
    for command in (
        *("decide @champion saved.csv", "monitor @champion saved.csv", "promote --rollback"),
        *("compare @champion results", "rank @champion results", "promote @champion"),
    ):
        assert "it was deleted. Run `demur promote`" in here.demur(command, status=2)
    assert "is the champion" in here.demur("promote")
    here.demur("decide @champion saved.csv")


def killed(arguments, *, moved):
    """Promote in a process that is killed just before or after the alias moves."""
    move = MlflowClient.set_registered_model_alias

    def die(*details):
        if moved:
            move(*details)
        os.kill(os.getpid(), signal.SIGKILL)

    def promote():
        MlflowClient.set_registered_model_alias = die
        demur_says("promote", *arguments.split())

    (process := get_context("fork").Process(target=promote)).start()
    process.join()
    assert process.exitcode == -signal.SIGKILL


def version(project, number):
    return MlflowClient(project.store, project.store).get_model_version("demur", number)


def promotable_run(project):
    change_a_script(project)
    return f"{track()[-34:-2]} --allow-unclear"


def test_a_promotion_that_is_killed_keeps_its_reason_and_claims_no_more(here):
    second = promotable_run(here)
    killed(second, moved=False)
    assert version(here, "1").aliases == ["champion"]
    assert "UTC: Promoted" not in version(here, "2").description
    killed(second, moved=True)
    moved = version(here, "2")
    assert moved.aliases == ["champion"]
    assert "--allow-unclear" in moved.tags["demur.reason"]
    assert "Rolled back from version 2 to version 1" in here.demur("promote --rollback")
    events = re.findall(r"UTC: (\w+ \w*)", version(here, "2").description.replace(".", " "))
    assert events == ["Rolled back", "Promoted ", "About to", "Commit that"]


def test_a_rollback_that_is_killed_goes_back_once_when_repeated(here):
    second, third = promotable_run(here), promotable_run(here)
    for run in (second, third):
        here.demur(f"promote {run}")
    killed(second, moved=False)  # version 2 must go on knowing that it replaced version 1
    killed("--rollback", moved=True)
    assert "from version 3 to version 2" in version(here, "2").tags["demur.reason"]
    assert "Version 2 of demur is the champion" in here.demur("promote --rollback")
    for number in "23":
        assert version(here, number).tags["demur.reason"].startswith("Rolled back from version 3")
    assert "Version 1 of demur is the champion" in here.demur("promote --rollback")


def test_a_rollback_to_a_deleted_version_names_the_way_out(here):
    (first,) = here.runs()
    here.demur(f"promote {promotable_run(here)}")
    MlflowClient(here.store, here.store).delete_model_version("demur", "1")
    assert "run `demur promote RUN`" in here.demur("promote --rollback", status=2)
    assert "Version 3 of demur is the" in here.demur(f"promote {first.info.run_id} --allow-unclear")


def test_a_run_whose_model_was_deleted_is_logged_again(here):
    client, run = MlflowClient(here.store), promotable_run(here)
    client.delete_logged_model(here.runs()[-1].outputs.model_outputs[0].model_id)
    assert "Delete the run too" in here.demur(f"promote {run}", status=2)
    client.delete_run(run[:32])
    here.demur(f"promote {track()[-34:-2]} --allow-unclear")


def test_a_purged_champion_can_be_replaced(here):
    (run,) = here.runs()
    MlflowClient(here.store).delete_run(run.info.run_id)
    here.sh(f"mlflow gc --backend-store-uri {here.store} --tracking-uri {here.store}")
    assert "run was purged" in here.demur("compare @champion results", status=2)
    track()
    refused = demur_says("promote")
    assert (refused.status, "purged" in refused.out) == (1, True)
    assert "Version 2 of demur is the champion" in demur_says("promote", "--allow-unclear").out
    assert "run was purged" in here.demur("promote --rollback", status=2)
    here.demur("compare @champion results")


def test_the_registry_can_be_another_store(here, tmp_path, monkeypatch):
    registry = f"sqlite:///{shutil.copy('mlflow.db', tmp_path / 'registry.db')}"
    MlflowClient(registry, registry).delete_registered_model("demur")
    monkeypatch.setenv("MLFLOW_REGISTRY_URI", registry)
    assert "first to meet its budget" in demur_says("promote").out
    assert MlflowClient(registry, registry).get_registered_model("demur").aliases
    assert demur_says("compare", "@champion", "results").status == 0
    monkeypatch.chdir(moved := here.root.rename(tmp_path / "moved"))
    with monkeypatch.context() as without:  # this mends the runs, but cannot see the registry
        without.delenv("MLFLOW_REGISTRY_URI")
        demur_says("compare", "@champion", "results")
    with open_store(tracking_config()) as store:
        assert store.client.get_model_version_download_uri("demur", "1").startswith(moved.as_uri())


def test_two_clones_that_log_one_result_at_once_leave_one_run(here, tmp_path, monkeypatch):
    here.edit("params.yaml", "uri: null", f"uri: {here.store}")
    change_a_script(here)
    teammate, log_model = here.copy(tmp_path / "teammate"), runs.log_model

    def after_the_teammate(*arguments):
        assert "Logged the MLflow run" in teammate.sh("dvc repro")
        return log_model(*arguments)

    monkeypatch.setattr(runs, "log_model", after_the_teammate)
    said = track()
    _, kept = here.runs()
    assert kept.info.status == "FINISHED"
    assert f"already the MLflow run '{kept.info.run_name}' ({kept.info.run_id})" in said


def test_a_run_that_was_cut_off_is_replaced(here):
    (cut_off,) = here.runs()
    MlflowClient(here.store).update_run(cut_off.info.run_id, "RUNNING")
    track()  # it is the original project's, which may still be at it
    _, own = here.runs()
    MlflowClient(here.store).update_run(own.info.run_id, "RUNNING")
    track()
    assert [run.info.status for run in here.runs()] == ["RUNNING", "FINISHED"]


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
    assert sorted(project.repro(**under)) == sorted(STAGES)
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
