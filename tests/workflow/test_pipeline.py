"""A project on saved predictions."""

import json
import shutil

import pandas as pd
import pytest
from mlflow import MlflowClient

from tests.samples import audit, read_json
from tests.workflow.projects import SAVED as TABLE
from tests.workflow.projects import Project, free_port, how_to

pytestmark = pytest.mark.workflow


def test_a_queued_sweep_on_an_empty_store(project):
    (project.root / "mlflow.db").unlink()
    shutil.rmtree(project.root / "mlartifacts")
    saved = pd.read_csv(project.root / "saved.csv", dtype=str)
    for label, ids in (
        ("No", saved.receipt_id.unique()[:5]),
        ("", saved.receipt_id.unique()[-50:]),
    ):
        saved.loc[saved.receipt_id.isin(ids), "label"] = label
    saved.to_csv(project.root / "saved.csv", index=False)
    labels = "--queue -S +inputs.unlabelled=true -S '+inputs.label_map={No: null}'"
    project.sh(how_to("weekly.md", "Sweep budgets on validation").replace("--queue", labels))
    runs = project.runs()
    logged = [runs[0].data.params[f"inputs.{key}"] for key in ("label_map", "unlabelled")]
    assert logged == ["{'No': None}", "True"]
    assert sorted(run.data.params["policy.reviews_per_100"] for run in runs) == ["15.0", "5.0"]
    for run in runs:
        assert run.info.status == "FINISHED"
        assert "validation only" in run.info.run_name
        assert not [key for key in run.data.metrics if "test" in key]
        logged = MlflowClient(project.store).list_artifacts(run.info.run_id, "splits")
        assert [each.path for each in logged] == ["splits/calibration", "splits/validation"]
    assert "validation alone" in project.demur(f"promote {runs[0].info.run_id}", status=2)


def test_the_pipeline_gives_what_audit_gives(project, tmp_path):
    audit(tmp_path, project.root / "saved.csv", "policy.reviews_per_100=10")
    tables = ("predictions.parquet", "records.parquet")
    for name in ("metrics.json", "bundle.json", "report.html", *tables):
        assert (tmp_path / name).read_bytes() == (project.root / "results" / name).read_bytes()
    logged = project.runs()[-1].data
    assert (
        len(
            [
                key
                for key in logged.metrics
                if key.startswith("within_source/") and key.endswith(".coverage")
            ]
        )
        == 2
    )
    assert logged.metrics["test_policies.all_models"] == 1
    assert "test_reuse" not in logged.tags


def test_verify_fails_on_an_edited_metric(project):
    accuracy = str(read_json(project.root / "results/metrics.json")["test"]["accuracy"])
    project.edit("results/metrics.json", accuracy, accuracy[:8])
    said = project.sh("git commit -qam edit && demur verify", status=1)
    assert "first at the stage score. Likely cause: a committed result was edited" in said


def test_verify_fails_on_one_changed_label(project):
    TABLE.assign(
        label=TABLE.label.where(TABLE.index > 0, TABLE.label[TABLE.label != TABLE.label[0]].iloc[0])
    ).to_csv(project.root / "saved.csv", index=False)
    stored = (project.root / "mlflow.db").read_bytes()
    assert "first at the stage dump. Likely cause: data" in project.sh("demur verify", status=1)
    assert (project.root / "mlflow.db").read_bytes() == stored
    assert project.sh("git status --porcelain") == " M saved.csv\n"


def test_verify_compares_the_settings_though_the_next_stage_fails(project):
    (project.root / "saved.csv").write_text("")
    project.edit("params.yaml", "uri: null", "uri: sqlite:///elsewhere.db")
    said = project.sh("demur verify", status=1)
    assert "first at the stage dump. Likely cause: the stage dump failed" in said
    project.edit("params.yaml", "reviews_per_100: 10", "reviews_per_100: 11")
    said = project.sh("demur verify", status=1)
    assert "first at the stage configure" in said
    assert "results/config/policy.json: reviews_per_100" in said


def test_verify_names_the_stage_that_a_half_finished_run_left_stale(project):
    project.edit("params.yaml", "reviews_per_100: 10", "reviews_per_100: 15")
    said = project.sh("dvc repro configure && git commit -qam half && demur verify", status=1)
    assert "configure  identical" in said
    assert "first at the stage threshold. Likely cause: config (policy)" in said


def test_verify_in_a_clone_that_has_no_remote_says_what_is_missing(project):
    project.sh("git clone -q . ../clone")
    said = Project(project.root.parent / "clone").sh("sed -i 2d saved.csv; demur verify", status=1)
    assert "results/dump: its hash differs, and the committed file is not at hand" in said


def test_a_new_budget_reruns_nothing_before_threshold_and_is_counted(project):
    project.edit("params.yaml", "max_risk: null", "max_risk: 0.0001")
    project.edit("params.yaml", "reviews_per_100: 10", "reviews_per_100: null")
    assert set(project.repro()) == {"configure", "threshold", "score", "report", "track"}
    run = project.runs()[-1]
    assert (run.info.status, run.data.metrics["budget_met"]) == ("FINISHED", 0)
    assert len({each.data.tags["mlflow.runColor"] for each in project.runs()}) == 2
    assert not {"threshold", "test.selective_risk"} & run.data.metrics.keys()
    assert run.data.metrics["test_policies.this_model"] == 2
    assert "2 policies of this model" in run.data.tags["test_reuse"]
    assert "misses its budget" in project.demur("promote --allow-unclear", status=1)


def test_cannot_tell_needs_a_flag(project):
    project.edit("params.yaml", "calibrator: newton", "calibrator: golden")
    assert "dump" not in project.repro()
    assert "cannot tell. Add --allow-unclear" in project.demur("promote", status=1)
    assert "is the champion" in project.demur("promote --margin 0.01")


def test_a_held_source_can_be_promoted_though_old_receipts_show_only_its_price(project):
    project.edit("params.yaml", "reviews_per_100: 10 ", "reviews_per_100: 60 ")
    project.repro()
    project.demur("promote --allow-unclear")
    project.edit("params.yaml", "review_sources: []", "review_sources: [café]")
    project.repro()
    refused = project.demur("promote", status=1)
    assert "It adds a hold" in refused
    assert "Verdict: worse. Add --allow-unclear" in refused
    assert "is the champion" in project.demur("promote --allow-unclear")


def test_test_labels_do_not_shape_the_bundle(project):
    bundle = (project.root / "results/bundle.json").read_bytes()
    in_test = pd.read_parquet(project.root / "results/predictions.parquet").split == "test"
    shifted = TABLE.label.map({"<b>": "$x$", "$x$": "50%", "50%": "<b>"})
    TABLE.assign(label=TABLE.label.where(~in_test, shifted)).to_csv(
        project.root / "saved.csv", index=False
    )
    assert project.repro("score") == ["dump", "split", "degrade", "score"]
    assert (project.root / "results/bundle.json").read_bytes() == bundle
    assert read_json(project.root / "results/metrics.json")["test"]["accuracy"] < 0.2


def test_a_mistyped_key_leaves_a_failed_run(project):
    project.edit("params.yaml", "max_risk:", "max_rsk:")
    message = "policy.max_rsk is not a config key. Did you mean policy.max_risk?"
    assert message in project.sh("dvc repro", status=255)
    run = project.runs()[-1]
    assert (run.info.status, run.info.run_name) == ("FAILED", "failed at configure")
    assert message in run.data.tags["error"]


def test_results_wait_for_a_server_that_is_down(project):
    port = free_port()
    project.edit("params.yaml", "uri: null", f"uri: http://127.0.0.1:{port}")
    assert "the next `dvc repro` will log them" in project.sh("dvc repro", status=255)
    assert read_json(project.root / "results/metrics.json")["budget_met"]
    with project.tracking_server(port) as server:
        assert project.repro() == ["track"]
        assert [run.info.status for run in project.runs(server)] == ["FINISHED"]


def test_new_receipts_can_be_promoted_only_with_a_flag(project):
    renamed = TABLE.assign(receipt_id="new" + TABLE.receipt_id)
    renamed.to_csv(project.root / "saved.csv", index=False)
    project.repro()
    assert "share no test receipts" in project.demur("promote", status=1)
    said = project.demur("promote --allow-unclear") + project.demur("promote --rollback")
    assert said.count("is the champion") == 2


def test_after_clone_and_pull_only_track_is_left(project, tmp_path):
    project.sh(how_to("weekly.md", "Share a result"), SHARED=str(tmp_path / "remote"))
    project.sh("git clone -q --config core.autocrlf=true . ../teammate")
    mate = Project(tmp_path / "teammate")
    mate.sh("dvc pull -q")
    assert list(json.loads(mate.sh("dvc status --json"))) == ["track"]
    assert not [path for path in (mate.root / "results").rglob("*") if path.is_symlink()]
    assert mate.sh("git status --porcelain") == ""


def test_stale_or_mixed_results_are_refused(project):
    def refusals():
        said = [project.demur(each, status=2) for each in ("promote", "compare results results")]
        assert all("Run `dvc repro`" in each and "MLflow" not in each for each in said)
        return said[0]

    project.edit("params.yaml", "reviews_per_100: 10", "reviews_per_100: 12")
    assert "from the stage configure on, because of 'params.yaml'" in refusals()
    (project.root / "saved.csv").write_text("label,logit_a,logit_b\nc,1,2\n")
    project.sh("dvc repro", status=255)
    assert "from the stage dump on" in refusals()


def test_a_broken_budget_is_promoted_only_by_force_and_the_version_says_so(project):
    in_test = pd.read_parquet(project.root / "results/predictions.parquet").split == "test"
    logits = TABLE.filter(like="logit_")
    unsure = TABLE.assign(**logits.mask(in_test, logits / 4))
    unsure.to_csv(project.root / "saved.csv", index=False)
    assert "BUDGET BROKEN" in project.sh("dvc repro")
    assert "breaks its budget on the test split" in project.demur("promote --allow-unclear", 1)
    assert "is the champion" in project.demur("promote --force")
    version = MlflowClient(project.store, project.store).get_model_version("demur", "2")
    assert version.tags["demur.forced"] == "true"
    assert "overruled by --force" in version.tags["demur.reason"]


def test_verify_needs_no_symbolic_link(project, monkeypatch):
    def refuse(*arguments):
        raise OSError("A required privilege is not held by the client")

    monkeypatch.setattr("os.symlink", refuse)
    assert "Verified: identical" in project.demur("verify")
