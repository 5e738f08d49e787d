"""The inference cache under DVC."""

import shutil

import pandas as pd
import pytest

from demur.demo.receipts import render
from demur.pipeline.init import init
from tests.models.folders import SMALL, dumped, model_folder, pictures_run
from tests.workflow.projects import Project

pytestmark = pytest.mark.workflow
DUMPED = ("logits.npy", "rows.parquet", "signature.json")


@pytest.fixture
def study(tmp_path):
    render(receipts := tmp_path / "receipts", 100, "synthetic")
    study = Project(tmp_path / "study")
    study.model = model_folder(tmp_path / "model")
    dumped(study.model, receipts, tmp_path / "whole/dump", *SMALL)
    study.expected = [(tmp_path / "whole/dump" / name).read_bytes() for name in DUMPED]
    study.found = lambda: [(study.root / "results/dump" / name).read_bytes() for name in DUMPED]
    init(study.root, study.model, receipts)
    with (study.root / "params.yaml").open("a") as params:
        params.write("engine: {shard_size: 16, batch_size: 16}\n")
    (study.model / ".die").touch()
    return study


def test_a_killed_dump_resumes_and_an_experiment_shares_its_cache(study):
    study.sh("git add -A && git commit -qm start && dvc repro dump", status=255)
    assert "Reused 32 of" in study.sh("dvc repro dump")
    assert study.found() == study.expected
    pictures_run(study.model)
    said = study.sh("dvc exp run --temp -S engine.shard_size=64 dump")
    assert ("ran the model on 0" in said, pictures_run(study.model)) == (True, 0)


def test_a_local_cluster_that_loses_a_worker_even_from_an_unguarded_script(study):
    study.edit("params.yaml", "engine: local", "engine: dask")
    study.edit("stages/dump.py", 'if __name__ == "__main__":', "if True:")
    study.sh("dvc repro dump", quiet=False)
    assert not (study.model / ".die").exists()
    assert study.found() == study.expected


@pytest.mark.xdist_group("demo")
def test_a_corrected_label_runs_no_picture_and_verify_runs_them_all(demo):
    shutil.copytree(demo.root / "data/demo/receipts", receipts := demo.root / "ours")
    manifest = pd.read_csv(receipts / "manifest.csv")
    manifest.loc[0, "label"] = manifest.label[manifest.label != manifest.label[0]].iloc[0]
    manifest[::-1].to_csv(receipts / "manifest.csv", index=False)
    demo.edit("params.yaml", "data/demo/receipts", "ours")
    demo.sh("dvc config cache.type symlink && dvc add -q ours")
    assert demo.sh("dvc repro").count("and ran the model on 0.") == 2
    assert (demo.root / "results/bundle.json").is_symlink()
    assert [run.info.status for run in demo.runs()] == ["FINISHED"] * 2
    assert not [path for path in (demo.root / "mlartifacts").rglob("*") if path.is_symlink()]
    demo.demur("promote")
    demo.demur("compare @champion results")
    # Reading a shard marks it as used, and so does writing one.
    shards = lambda: {p: p.stat().st_mtime_ns for p in (demo.root / ".demur/cache").iterdir()}  # noqa: E731
    before = shards()
    assert "Verified: identical" in demo.sh("demur verify", DVC_ROOT=str(demo.root))
    assert shards() == before
