"""A week with the demo, made smaller."""

import re

import pandas as pd
import pytest
from mlflow import MlflowClient
from safetensors.numpy import load_file, save_file

from demur.config_base import flatten
from tests.samples import read_json
from tests.workflow.projects import Project, assert_all_decide_alike, free_port, how_to

pytestmark = [pytest.mark.workflow, pytest.mark.xdist_group("demo")]
FROM_DUMP = {"dump", "split", "calibrate", "threshold", "score", "degrade", "report"}


def test_make_run_ends_with_the_summary(first_run):
    said = (first_run.root.with_name("origin") / "said.txt").read_text()
    summary = (first_run.root / "results/summary.txt").read_text()
    assert summary in said[-len(summary) - 200 :]
    for words in (
        "of the accepted receipts are wrong",
        "the guard takes wrong accepts from",
        "guard: 0.015",
        "Budget met",
        "temperature",
        "threshold",
        "reviews per 100",
    ):
        assert words in summary
    assert said.endswith("results/report.html\nMLflow UI: make ui\n")
    assert 0.5 < read_json(first_run.root / "results/metrics.json")["test"]["accuracy"] < 1


def test_a_second_repro_runs_nothing(demo):
    assert demo.repro() == []
    demo.sh("dvc status -q dvc.yaml")


def test_a_copy_without_git_gives_the_same_lock_and_logs_again_after_a_lost_store(demo):
    demo.sh("mkdir ../second && git archive HEAD | tar -x -C ../second")
    second = Project(demo.root.parent / "second")
    second.make("run")
    for name in ("dvc.lock", "data/demo/dvc.lock"):
        assert second.read(name) == demo.read(name)
    (second.root / "mlflow.db").unlink()
    second.make("track")
    (run,) = second.runs()
    assert (run.info.status, run.data.tags["git.commit"]) == ("FINISHED", "none")


def test_the_run_is_complete(first_run):
    (run,), results = first_run.runs(), first_run.root / "results"
    assert (run.info.status, run.info.run_name[:-6]) == (
        "FINISHED",
        f"{run.data.metrics['test.selective_risk']:.2%} wrong: v1, 10 per 100, ",
    )
    assert flatten(read_json(results / "metrics.json")).items() <= run.data.metrics.items()
    provenance = read_json(results / "provenance.json")
    expected = {"git.commit": first_run.sh("git rev-parse HEAD").strip(), "git.dirty": "false"}
    expected |= {key: provenance[key] for key in ("model_hash", "data_hash")}
    assert expected.items() <= run.data.tags.items()
    (data,) = run.inputs.dataset_inputs
    assert (data.dataset.name, data.dataset.digest) == ("receipts", provenance["data_hash"])
    params = {"policy.reviews_per_100": "10.0", "split.salt": "demur"}
    assert params.items() <= run.data.params.items()
    logged = {each.path for each in MlflowClient(first_run.store).list_artifacts(run.info.run_id)}
    made = {path.name for path in results.iterdir()} - {"config", "tracked.json"}
    assert logged == made | {"params.yaml", "config.yaml"}


def test_the_report_shows_degraded_images_and_thumbnails_and_is_not_logged_twice(demo, page):
    limits = pd.read_csv(demo.root / "results/tables/operating_limit.csv").set_index("name")
    accuracy = read_json(demo.root / "results/metrics.json")["test"]["accuracy"]
    assert (len(limits), limits.accuracy["clean"]) == (9, pytest.approx(accuracy))
    assert limits.accuracy["blur 8%"] < accuracy - 0.1
    demo.edit("conf/config.yaml", "high_confidence: 0.99", "high_confidence: 0.6")
    assert demo.repro("report") == ["configure", "score", "report"]
    page.goto((demo.root / "results/report.html").as_uri())
    pictures = "[...document.querySelectorAll('.mistakes img')].map(i => i.naturalWidth)"
    assert set(page.evaluate(pictures)) == {96}
    picture = page.locator(".mistakes img").first
    for close in (
        lambda: page.mouse.click(700, 450),
        lambda: page.keyboard.press("Escape"),
        lambda: page.emulate_media(media="print"),
    ):
        picture.click()
        assert picture.bounding_box()["height"] > 800
        close()
        assert picture.bounding_box()["height"] < 200
    workload = r"\d reviews? per 100 receipts\. The workload is highest"
    assert re.search(workload, page.inner_text(".weaknesses"))
    demo.edit("conf/config.yaml", "thumbnails: true", "thumbnails: false")
    assert demo.repro("report") == ["configure", "report"]
    assert "<img" not in (demo.root / "results/report.html").read_text("utf-8")
    demo.sh("git checkout -q conf")
    assert "dump" not in demo.repro()
    assert len(demo.runs()) == 1


@pytest.fixture
def second_model(once, first_run, tmp_path):
    """The demo after the manual's steps to a first champion and to a new model version."""

    def build(demo):
        first_run.copy(demo.root)
        for heading in ("Make the first champion", "Try a new model version"):
            (demo.root.parent / f"{heading}.txt").write_text(demo.sh(how_to("weekly.md", heading)))

    shared = once("second model", build)
    demo = shared.copy(tmp_path / "demo")
    demo.said = lambda heading: (shared.root.parent / f"{heading}.txt").read_text()
    demo.demur("compare @champion results")  # the store follows the copy
    return demo


def test_a_new_model_version(second_model):
    demo, said = second_model, second_model.said("Try a new model version")
    assert "first to meet its budget" in demo.said("Make the first champion")
    assert set(re.findall(r"Running stage '(.+)'", said)) == {"configure", *FROM_DUMP, "track"}
    assert "Verdict: better" in said
    assert "Version 2 of demur is the champion" in said
    assert (demo.root / "comparison.md").exists()
    assert re.search(r"model +data/demo/models/v1 +data/demo/models/v2", demo.sh("dvc params diff"))
    assert "test.selective_risk" in demo.sh("dvc metrics diff")
    assert "temperature" in demo.sh("dvc metrics show")
    demo.sh("dvc plots show")
    assert "risk_coverage_after" in (demo.root / "dvc_plots/index.html").read_text()
    client, (first, second) = MlflowClient(demo.store, demo.store), demo.runs()
    looks = [second.data.metrics[f"test_policies.{of}"] for of in ("this_model", "all_models")]
    assert (looks, second.data.tags["git.dirty"]) == ([1, 2], "true")

    old, new = (client.get_model_version("demur", version) for version in "12")
    assert old.tags["demur.commit"] == demo.sh("git rev-parse HEAD").strip()
    assert (
        client.get_run(old.run_id).data.tags["mlflow.source.git.commit"] == old.tags["demur.commit"]
    )
    assert (new.tags["demur.commit"], second.data.tags["mlflow.source.git.commit"]) == (
        "none yet",
        "",
    )
    assert all(new.tags[key] in new.description for key in ("data_hash", "model_hash"))
    assert " points (" in new.description
    for heading in ("Accept a retrain that is no worse", "Rank several versions"):
        demo.sh(how_to("weekly.md", heading))
    assert "repeats a result, which is listed once" in (demo.root / "ranking.md").read_text()

    refused = demo.demur(f"promote {first.info.run_id} --allow-unclear", status=1)
    assert "Version 1 of demur is registered, but not promoted" in refused
    assert client.get_model_version_by_alias("demur", "champion").run_id == second.info.run_id
    assert "Verdict: worse" in client.get_model_version("demur", "1").tags["demur.reason"]
    demo.sh(how_to("weekly.md", "Go back"))
    assert client.get_model_version_by_alias("demur", "champion").run_id == first.info.run_id


def test_the_champion_is_served_with_the_stored_decisions(second_model, tmp_path):
    demo, port = second_model, free_port()
    command = (
        f"mlflow models serve -m models:/demur@champion --env-manager local -h 127.0.0.1 -p {port}"
    )
    with demo.serving(command, port, MLFLOW_TRACKING_URI=demo.store) as address:
        records = pd.read_parquet(demo.root / "results/records.parquet")
        assert_all_decide_alike(demo.root / "results", records, address, tmp_path)


def test_the_ui_lines_the_runs_up(second_model, page):
    demo, port, runs = second_model, free_port(), second_model.runs()
    with demo.serving(f"demur ui --port {port}", port, until="Open ") as address:
        said = (demo.root.parent / f"server-{port}.log").read_text()
        link = re.search(r"Open (\S+)", said)[1]
        assert "Warning" not in said
        page.set_default_timeout(60_000)
        page.goto(link)  # at once, since the link is printed only when the server answers
        assert "cannot be used (Address already in use)" in demo.sh(f"demur ui --port {port}", 2)
        page.get_by_text(runs[0].data.tags["verdict"], exact=True).first.wait_for()
        page.reload()
        for run in runs:
            assert page.get_by_text(run.info.run_name).first.bounding_box()["x"] < 500
        where = f"{address}/#/experiments/{run.info.experiment_id}/runs/{run.info.run_id}"
        page.goto(where)
        assert page.get_by_text("Budget met: at most").bounding_box()["width"] < 1400
        page.goto(f"{where}/artifacts/report.html")
        headline = page.frame_locator("iframe").locator("h1").inner_text()
        assert headline.startswith(("Ready: ", "Needs a decision: "))
        page.goto(f"{address}/#/models/demur/versions/2")
        page.get_by_role("link", name="model", exact=True).click()
        page.get_by_text("Model versions").wait_for()
        page.get_by_text("Not registered").wait_for(state="detached")


def test_a_teammate_verifies_and_one_changed_weight_is_caught(demo):
    demo.sh(how_to("weekly.md", "Share a result"), SHARED=str(demo.root.parent / "remote"))
    demo.sh("git clone -q --config core.autocrlf=true . ../teammate")
    mate, port = Project(demo.root.parent / "teammate"), free_port()
    with demo.tracking_server(port) as server:
        demo.sh("dvc repro -sf track", MLFLOW_TRACKING_URI=server)
        said = mate.sh(
            how_to("weekly.md", "Verify a teammate's result"), MLFLOW_TRACKING_URI=server
        )
        assert said.count("identical") == 9
        assert mate.sh("git status --porcelain") == ""
        said = mate.sh("dvc repro", MLFLOW_TRACKING_URI=server)
        assert re.findall(r"Running stage '(.+)'", said) == ["track"]
        assert "already the MLflow run" in said
        (run,) = mate.runs(server)
        assert run.data.tags["verify.verdict"] == "identical"
        assert "python 3" in run.data.tags["verify.platform"]
    path = mate.root / "data/demo/models/v1/weights.safetensors"
    weights = load_file(path)
    weights["head.2.bias"][0] += 1e-3
    save_file(weights, path)
    assert "first at the stage dump. Likely cause: weights" in mate.sh("demur verify", status=1)
    assert not (mate.root / "mlflow.db").exists()
