"""A week with the demo, made smaller. The tests run in order, each on what the last one left."""

import re
import sys

import pandas as pd
import pytest
from mlflow import MlflowClient
from safetensors.numpy import load_file, save_file

from demur.steps.configure import flatten
from tests.samples import read_json
from tests.workflow.projects import (
    Project,
    assert_all_decide_alike,
    copy_checkout,
    free_port,
    how_to,
)

pytestmark = pytest.mark.xdist_group("demo")
SMALL = """receipts: 900
training_receipts: 700
models:
  v1: {share: 0.2, epochs: 12, channels: 8, size: [48, 32]}
  v2: {share: 1.0, epochs: 14, channels: 12, size: [48, 32]}
"""
FROM_DUMP = [
    "dump",
    "split",
    "calibrate",
    "threshold",
    "score",
    "degrade",
    "stress",
    "report",
    "track",
]


def make(project, target):
    """With this environment in place of a new one, whose install `make test` has just shown."""
    return project.sh(f"make -o .venv/.workflow VENV='{sys.prefix}' {target}")


@pytest.fixture(scope="module")
def origin(tmp_path_factory):
    origin = copy_checkout(tmp_path_factory.mktemp("team") / "origin")
    (origin.root / "data/demo/params.yaml").write_text(SMALL)
    origin.sh("git init -q && git add -A && git commit -qm start")
    return origin


@pytest.fixture(scope="module")
def demo(origin):
    origin.sh("git clone -q . ../first")
    demo = Project(origin.root.parent / "first")
    demo.said = make(demo, "run")
    return demo


def test_make_run_ends_with_the_summary(demo):
    ending = demo.said.rpartition("Budget met")[2]
    for words in (
        "temperature",
        "threshold",
        "coverage",
        "selective risk",
        "reviews per 100",
        "results/report.html",
        "make ui",
    ):
        assert words in ending
    assert 0.5 < read_json(demo.root / "results/metrics.json")["test"]["accuracy"] < 1


def test_a_second_repro_runs_nothing(demo):
    assert demo.repro() == []
    demo.sh("dvc status -q dvc.yaml")


def test_another_copy_without_git_gives_the_same_lock(origin, demo):
    origin.sh("mkdir ../second && git archive HEAD | tar -x -C ../second")
    second = Project(origin.root.parent / "second")
    make(second, "run")
    for name in ("dvc.lock", "data/demo/dvc.lock"):
        assert second.read(name) == demo.read(name)


def test_make_track_logs_again_after_a_lost_store(origin):
    second = Project(origin.root.parent / "second")
    (second.root / "mlflow.db").unlink()
    make(second, "track")
    (run,) = second.runs()
    assert (run.info.status, run.data.tags["git.commit"]) == ("FINISHED", "none")


def test_the_run_is_complete(demo):
    (run,) = demo.runs()
    assert (run.info.status, run.info.run_name[:14]) == ("FINISHED", "v1, 10 per 100")
    assert (
        flatten(read_json(demo.root / "results/metrics.json")).items() <= run.data.metrics.items()
    )
    provenance = read_json(demo.root / "results/provenance.json")
    expected = {"git.commit": demo.sh("git rev-parse HEAD").strip(), "git.dirty": "false"}
    assert (
        expected | {key: provenance[key] for key in ("model_hash", "data_hash")}
    ).items() <= run.data.tags.items()
    assert {
        "policy.reviews_per_100": "10.0",
        "split.salt": "demur",
    }.items() <= run.data.params.items()
    logged = {each.path for each in MlflowClient(demo.store).list_artifacts(run.info.run_id)}
    made = {path.name for path in (demo.root / "results").iterdir()} - {"config", "tracked.json"}
    assert logged == made | {"params.yaml", "config.yaml"}


def test_the_report_shows_the_operating_limit_and_thumbnails(demo, page):
    limits = pd.read_csv(demo.root / "results/tables/operating_limit.csv").set_index("name")
    assert (
        limits.accuracy["clean"]
        == read_json(demo.root / "results/metrics.json")["test"]["accuracy"]
    )
    assert len(limits) == 9
    assert limits.accuracy["blur 8%"] < limits.accuracy["clean"] - 0.1
    demo.edit("conf/config.yaml", "high_confidence: 0.99", "high_confidence: 0.6")
    assert demo.repro("report") == ["configure", "score", "report"]
    page.goto((demo.root / "results/report.html").as_uri())
    widths = page.evaluate(
        "[...document.querySelectorAll('.mistakes img')].map(i => i.naturalWidth)"
    )
    assert set(widths) == {96}
    demo.edit("conf/config.yaml", "thumbnails: true", "thumbnails: false")
    assert demo.repro("report") == ["configure", "report"]
    assert "<img" not in (demo.root / "results/report.html").read_text("utf-8")


def test_a_result_restored_from_the_cache_is_not_logged_twice(demo):
    demo.sh("git checkout -q conf")
    assert "dump" not in demo.repro()
    assert len(demo.runs()) == 1


def test_a_new_model_version(demo):
    assert "first to meet its budget" in demo.sh(how_to("weekly.md", "Make the first champion"))
    said = demo.sh(how_to("weekly.md", "Try a new model version"))
    assert set(re.findall(r"Running stage '(.+)'", said)) == {"configure", *FROM_DUMP}
    assert "Verdict: better" in said
    assert "Version 2 of demur is the champion" in said
    assert (demo.root / "comparison.md").exists()
    assert re.search(r"model +data/demo/models/v1 +data/demo/models/v2", demo.sh("dvc params diff"))
    assert "test.selective_risk" in demo.sh("dvc metrics diff")
    assert "temperature" in demo.sh("dvc metrics show")
    demo.sh("dvc plots show")
    assert "risk_coverage_after" in (demo.root / "dvc_plots/index.html").read_text()
    second = demo.runs()[1].data
    assert (
        second.metrics["test_policies.this_model"],
        second.metrics["test_policies.all_models"],
    ) == (1, 2)
    assert second.tags["git.dirty"] == "true"


def test_the_champion_is_served_with_the_stored_decisions(demo, tmp_path):
    port = free_port()
    command = (
        f"mlflow models serve -m models:/demur@champion --env-manager local -h 127.0.0.1 -p {port}"
    )
    with demo.serving(command, port, MLFLOW_TRACKING_URI=demo.store) as address:
        records = pd.read_parquet(demo.root / "results/records.parquet")
        assert_all_decide_alike(demo.root / "results", records, address, tmp_path)


def test_going_back_and_refusing_a_worse_model(demo):
    client, (first, second) = MlflowClient(demo.store, demo.store), demo.runs()
    assert "credibly" not in demo.sh(f"demur promote {first.info.run_id} --allow-unclear", status=1)
    assert client.get_model_version_by_alias("demur", "champion").run_id == second.info.run_id
    assert "Verdict: worse" in client.get_model_version("demur", "1").tags["demur.reason"]
    demo.sh(how_to("weekly.md", "Go back"))
    assert client.get_model_version_by_alias("demur", "champion").run_id == first.info.run_id


def test_the_ui_lines_the_runs_up(demo, page):
    port, runs = free_port(), demo.runs()
    with demo.serving(f"demur ui --port {port}", port) as address:
        link = re.search(r"Open (\S+)", (demo.root.parent / f"server-{port}.log").read_text())[1]
        page.set_default_timeout(60_000)
        page.set_viewport_size({"width": 2600, "height": 900})  # hidden columns are not drawn
        page.goto(link)
        for run in runs:
            page.get_by_text(run.info.run_name).first.wait_for()
            page.get_by_text(f"{run.data.metrics['test.selective_risk']}"[:6]).first.wait_for()
        page.goto(
            f"{address}/#/experiments/{run.info.experiment_id}/runs/{run.info.run_id}/artifacts/report.html"
        )
        assert page.frame_locator("iframe").locator("h1").inner_text().startswith("Budget met")


def test_a_teammate_verifies_and_one_changed_weight_is_caught(demo):
    remote = demo.root.parent / "remote"
    demo.sh(how_to("weekly.md", "Share a result"), SHARED=str(remote))
    demo.sh("git clone -q . ../teammate")
    mate, port = Project(demo.root.parent / "teammate"), free_port()
    with demo.tracking_server(port) as server:
        demo.sh("dvc repro -sf track", MLFLOW_TRACKING_URI=server)
        said = mate.sh(
            how_to("weekly.md", "Verify a teammate's result"), MLFLOW_TRACKING_URI=server
        )
        assert said.count("identical") == 10
        assert mate.sh("git status --porcelain") == ""
        assert "already the MLflow run" in mate.sh("dvc repro", MLFLOW_TRACKING_URI=server)
        (run,) = mate.runs(server)
        assert run.data.tags["verify.verdict"] == "identical"
        assert "python 3" in run.data.tags["verify.platform"]
    path = mate.root / "data/demo/models/v2/weights.safetensors"
    weights = load_file(path)
    weights["head.2.bias"][0] += 1e-3
    save_file(weights, path)
    assert "first at the stage dump. Likely cause: weights" in mate.sh("demur verify", status=1)
    assert not (mate.root / "mlflow.db").exists()
