import shutil
import zipfile

import numpy as np
import pandas as pd
import pytest

from demur import InputError
from demur.inputs.dataset import Dataset
from demur.models import decide_images, load_model
from demur.models.shards import Shards
from demur.pipeline.init import init
from demur.pipeline.tools import run
from demur.steps.split import split
from tests.models.folders import config_of, dumped, model_folder
from tests.samples import bundle_of, read_json

SMALL = ("engine.shard_size=16", "engine.batch_size=16")


@pytest.fixture
def loose(receipts, tmp_path):
    """The same receipts as files beside their manifest."""
    with zipfile.ZipFile(receipts / "images.zip") as archive:
        archive.extractall(folder := tmp_path / "loose")
    shutil.copy(receipts / "manifest.csv", folder)
    return folder


def test_files_a_zip_and_the_helper_agree(model, receipts, loose, tmp_path):
    data = dumped(model, receipts, tmp_path / "zipped")
    np.testing.assert_array_equal(dumped(model, loose, tmp_path / "files").logits, data.logits)
    declared = {name: getattr(data.signature, name) for name in ("model_revision", "preprocessing")}
    bundle = bundle_of(classes=data.signature.classes, threshold=0.0, **declared)
    ids, files = (
        data.rows["receipt_id"].to_pylist(),
        [loose / n for n in data.rows["image"].to_pylist()],
    )
    decisions = decide_images(
        bundle, model, [*files, loose / "absent.jpg"], receipt_ids=[*ids, "x"]
    )
    expected = bundle.decide_batch(data.logits, receipt_ids=ids, **declared)
    np.testing.assert_allclose(decisions.confidence[:-1], expected.confidence, atol=1e-6)
    assert decisions.accepted[:-1].all()
    assert decisions[-1].reason.startswith("unreadable_image")
    other = decide_images(bundle, model_folder(model, seed=1), files[:1], receipt_ids=["x"])
    assert other[0].reason.startswith("wrong_model_revision")


def test_unreadable_images_are_all_listed_or_skipped_and_counted(model, loose, tmp_path):
    whole = dumped(model, loose, tmp_path / "whole")
    first, last = whole.rows["image"][0].as_py(), whole.rows["image"][-1].as_py()
    (loose / first).unlink()
    (loose / last).write_text("not a picture")
    with pytest.raises(
        InputError, match=f"(?s)skip_unreadable.*{first}: missing.*{last}: not an image"
    ):
        dumped(model, loose, tmp_path / "out", *SMALL)
    rest = dumped(model, loose, tmp_path / "out", *SMALL, "inputs.skip_unreadable=true")
    np.testing.assert_allclose(rest.logits, whole.logits[1:-1], atol=1e-6)
    assert (
        "2 unreadable images were skipped." in read_json(tmp_path / "out/provenance.json")["notes"]
    )


def test_copies_stay_on_one_side_and_training_receipts_on_none(model, loose, tmp_path):
    for number in range(1, 20):
        shutil.copy(loose / "synthetic-00000-0.jpg", loose / f"synthetic-{number:05}-0.jpg")
    shutil.copy(loose / "synthetic-00098-0.jpg", loose / "synthetic-00099-0.jpg")
    model_folder(model, trained_on=["synthetic-00050", "synthetic-00098", "elsewhere"])
    summary = split(dumped(model, loose, tmp_path / "dump"), config_of().split, tmp_path / "splits")
    sides = [
        set(Dataset.load(tmp_path / "splits" / name).rows["receipt_id"].to_pylist())
        for name in summary.sides
    ]
    copies = {f"synthetic-{number:05}" for number in range(20)}
    assert sorted(len(copies & side) for side in sides) == [0, 0, 20]
    assert (summary.trained_on.receipts, sum(map(len, sides))) == (3, 97)
    assert "Identical images" in summary.notes[0]

    manifest = pd.read_csv(loose / "manifest.csv")
    own = manifest.receipt_id.map(lambda name: "test" if name.endswith("7") else "validation")
    manifest.assign(split=own).to_csv(loose / "manifest.csv")
    with pytest.raises(InputError, match="share an identical image"):
        split(dumped(model, loose, tmp_path / "dump"), config_of().split, tmp_path / "splits")


def test_shards_of_other_weights_images_or_preprocessing_are_not_reused(
    model, loose, tmp_path, capsys
):
    names = sorted(path.name for path in loose.glob("*.jpg"))[:48]

    def reused():
        Shards(tmp_path / "shards", load_model(model), loose, config_of(*SMALL).engine).run(
            names, [None]
        )
        return capsys.readouterr().err.partition("Resuming: ")[2].partition(" ")[0]

    assert (reused(), reused()) == ("", "48")
    shutil.copy(loose / names[-1], loose / names[0])
    assert reused() == "32"
    model_folder(model, seed=1)
    assert reused() == ""
    model_folder(model, preprocessing={"height": 48, "width": 32, "colour": "grey", "mean": [0.5]})
    assert reused() == ""


def test_a_killed_dump_resumes_to_the_same_bytes(model, receipts, tmp_path):
    whole = tmp_path / "whole"
    dumped(model, receipts, whole, *SMALL)
    init(project := tmp_path / "project", model, receipts)
    with (project / "params.yaml").open("a") as params:
        params.write("engine: {shard_size: 16, batch_size: 16}\n")
    (model / ".die").touch()
    assert run(project, "dvc", "repro", "dump").returncode != 0
    resumed = run(project, "dvc", "repro", "dump")
    assert "Resuming: 32 of" in resumed.stderr
    for name in ("logits.npy", "rows.parquet", "signature.json"):
        assert (project / "results/dump" / name).read_bytes() == (whole / name).read_bytes()


def test_dask_gives_the_local_logits_though_a_worker_is_killed(model, receipts, tmp_path):
    local = dumped(model, receipts, tmp_path / "local", *SMALL)
    (model / ".die").touch()
    spread = dumped(model, receipts, tmp_path / "dask", "engine=dask", *SMALL)
    assert not (model / ".die").exists()
    np.testing.assert_array_equal(spread.logits, local.logits)
    assert spread.rows.equals(local.rows)


def test_dask_on_an_existing_cluster(model, receipts, tmp_path):
    from distributed import LocalCluster

    local = dumped(model, receipts, tmp_path / "local", *SMALL)
    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=2, threads_per_worker=1, **loopback) as cluster:
        address = f"engine.address='{cluster.scheduler_address}'"
        spread = dumped(model, receipts, tmp_path / "dask", "engine=dask", address, *SMALL)
    np.testing.assert_array_equal(spread.logits, local.logits)


def test_what_would_give_wrong_figures_is_refused(model, receipts, loose, tmp_path):
    def refused(message, **changes):
        with pytest.raises(InputError, match=message):
            dumped(model_folder(model, **changes), loose, tmp_path / "out")

    refused("no id matches exactly", trained_on=["SYNTHETIC-00001"])
    pd.read_csv(loose / "manifest.csv").assign(label="no").to_csv(loose / "manifest.csv")
    refused("ends in a sigmoid", target="net.Squashed", classes=["no", "yes"])
    shutil.copy(receipts / "images.zip", loose)
    shutil.copy(loose / "synthetic-00001-0.jpg", loose / "synthetic-00000-0.jpg")
    refused("different files of this name", classes=["no", *"abcd"])
