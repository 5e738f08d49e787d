"""The manual's way from a checkpoint to a champion, and the review loop, on the small demo."""

import re
import shutil
import zipfile

import pandas as pd
import pytest
import torch
from mlflow import MlflowClient
from safetensors.torch import load_file

from demur.models import load_model
from demur.pipeline.committed import Committed
from tests.samples import read_json
from tests.workflow.projects import ROOT, Project, how_to

pytestmark = [pytest.mark.workflow, pytest.mark.xdist_group("demo")]
WALKTHROUGH = ("Make a project", "Describe the model", "Run it", "Promote it")


def test_from_a_checkpoint_through_a_day_of_reviews(first_run, tmp_path):
    (runs := tmp_path / "runs").mkdir()
    weights = load_file(first_run.root / "data/demo/models/v1/weights.safetensors")
    torch.save({"epoch": 12, "state_dict": weights}, runs / "best.pt")
    shutil.copy(ROOT / "src/demur/demo/cnn.py", runs / "net.py")
    rows = pd.read_csv(first_run.root / "data/demo/receipts/manifest.csv")
    with zipfile.ZipFile(first_run.root / "data/demo/receipts/images.zip") as archive:
        for row in rows.itertuples():
            archive.extract(row.image, tmp_path / "data/receipts" / row.label / row.receipt_id)
    # The project is a folder of a larger repository, as it often is.
    Project(tmp_path).sh("git init -q && printf '/*\\n!/study\\n*.lock\\n' > .gitignore")
    said = Project(tmp_path).sh("\n".join(how_to("walkthrough.md", h) for h in WALKTHROUGH))
    assert "Budget met: at most 15 reviews" in said
    assert said.endswith(
        "Version 1 of demur is the champion. It is the first to meet its budget.\n"
    )

    study = Project(tmp_path / "study")
    assert not (study.root / ".git").exists()
    for original in ("data", "runs/best.pt"):
        (tmp_path / original).rename(tmp_path / f"{original}.away")
    before = pd.read_parquet(study.root / "results/predictions.parquet")
    study.sh(how_to("loop.md", "Decide") + how_to("loop.md", "Review in a spreadsheet"))
    said = study.sh(
        how_to("loop.md", "Collect").replace("dvc repro", "")
        + how_to("walkthrough.md", "Review a day")
    )
    joined = sum(map(int, re.findall(r"(\d+) from the fair sample joined", said)))
    after = pd.read_parquet(study.root / "results/predictions.parquet")
    assert after.receipt_id.nunique() - before.receipt_id.nunique() == joined > 0
    assert f"Reused {len(after):,} of {len(after):,} images" in said
    study.sh(how_to("loop.md", "Second opinions"))
    assert pd.read_csv(study.root / "batches/monday/recheck.csv").empty
    assert set(pd.read_csv(study.root / "batches/monday/labels.csv").by) == {"model", "reviewer"}
    assert "No alarm in 2 batches" in study.sh(how_to("monitoring.md", "Watch the batches"))
    sharing = how_to("walkthrough.md", "Have a teammate verify it")
    assert study.sh(sharing).endswith("Verified: identical.\n")
    fetched = Committed.load(study.root).fetch("results/bundle.json", tmp_path / "fetched")
    assert fetched.read_bytes() == (study.root / "results/bundle.json").read_bytes()

    shutil.copy(runs / "best.pt.away", runs / "retrained.pt")
    said = study.demur(how_to("retraining.md", "Add the new version").removeprefix("demur"))
    assert "???" not in said and (study.root / "models/v2.dvc").exists()
    assert study.read("params.yaml")["model"] == "models/v2"
    first, second = (load_model(study.root / name).network for name in ("model", "models/v2"))
    assert (first.classes, first.preprocessing) == (second.classes, second.preprocessing)

    (elsewhere := tmp_path / "elsewhere").mkdir()
    shutil.rmtree(study.root / "model")
    script = "demur decide models:/demur@champion ../study/incoming/monday --out monday"
    Project(elsewhere).sh(script, MLFLOW_TRACKING_URI=study.store)
    decided = (folder / "monday/decisions.csv" for folder in (elsewhere, study.root / "batches"))
    assert len({path.read_bytes() for path in decided}) == 1
    assert read_json(elsewhere / "monday/batch.json")["version"] == "1"


def test_make_loop_ends_with_an_alarm_a_warm_rerun_and_a_comparison(demo):
    said, loop = demo.make("loop MODEL=v2 DAYS=2 RECEIPTS=600"), Project(demo.root / "loop")
    assert re.search(r"ALARM: .* from the source 'phone' .* started around batches/day-2", said)
    assert re.search(r"(?s)a capacity of 200.* 0 pending.*overturned \(ana [1-9]", said)
    assert re.search(r"(?s)and ran the model on 0\..*Verdict: ", said)
    assert len(list(loop.root.glob("mlartifacts/models/*/artifacts/weights.safetensors"))) == 1

    def steps():
        client = MlflowClient(loop.store, loop.store)
        run = client.get_model_version_by_alias("demur", "champion").tags["demur.monitoring_run"]
        history = client.get_metric_history(run, "by_source/phone.reviews_per_100")
        return run, sorted(point.step for point in history)

    first, logged = steps()
    both_days = "monitor @champion batches/day-1 batches/day-2"
    loop.demur(both_days, status=1)
    assert steps() == (first, logged) == (first, [1, 2])


def test_receipts_that_a_stage_makes_keep_what_is_collected(demo):
    audited = "audit results/records.parquet --out policy split.salt=other"
    demo.demur(f"{audited} policy.spot_check_share=0.2")
    demo.sh("python -m demur.demo day monday --count 50")
    demo.demur("decide policy monday --out batch --model data/demo/models/v1")
    demo.sh(
        "python -m demur.demo answer batch/queue.csv monday && demur collect batch batch/queue.csv"
    )
    demo.sh("mkdir sunday && head -n 1 monday/manifest.csv > sunday/manifest.csv")
    demo.demur("decide policy sunday --out empty --model data/demo/models/v1")
    assert pd.read_csv(demo.root / "empty/labels.csv").empty
    assert demo.repro("dump") == ["dump"]
    rows = pd.read_parquet(demo.root / "results/dump/rows.parquet")
    assert rows.image.str.startswith("collected/").any()
