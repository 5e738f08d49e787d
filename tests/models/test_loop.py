"""The review loop on images."""

import base64
import shutil
import zipfile

import pandas as pd
import pytest

from demur.demo.days import answer_queue, render_day
from demur.inputs.image_store import ImageStore
from demur.inputs.images import decode
from demur.models import load_model
from tests.live.loop import as_text, project_on
from tests.models.folders import SMALL, dumped, model_folder, pictures_run
from tests.samples import bundle_of, demur_says, read_json


@pytest.fixture
def day(model, tmp_path, monkeypatch):
    """With bundle.json beside it, which reviews every receipt."""
    monkeypatch.chdir(tmp_path)
    loaded = load_model(model)
    known = {"model_revision": loaded.revision, "preprocessing": loaded.network.preprocessing}
    bundle_of(classes=loaded.network.classes, spot_check_share=0.4, **known).save("bundle.json")
    render_day(tmp_path / "monday", 40, None)
    return tmp_path / "monday"


def decide(day, out="batch", model="model"):
    return demur_says("decide", "bundle.json", day, "--out", out, "--model", model, *SMALL)


def test_an_unreadable_image_is_a_reject_and_other_weights_are_refused(day, model, tmp_path):
    manifest = pd.read_csv(day / "manifest.csv")
    (day / "broken.jpg").write_text("no picture")
    extra = pd.DataFrame({"image": ["broken.jpg", "absent.jpg"], "receipt_id": ["x", "y"]})
    pd.concat([manifest, extra]).to_csv(day / "manifest.csv", index=False)
    assert decide(day).status == 0
    queue = as_text(tmp_path / "batch/queue.csv").set_index("image")
    assert queue.reason[extra.image].str.startswith("unreadable_image").all()
    tasks = {
        t["data"]["receipt_id"]: t
        for t in read_json(tmp_path / "batch/label-studio/tasks-001.json")
    }
    for receipt, images in manifest.groupby("receipt_id").image:
        shown = [base64.b64decode(uri.split(",")[1]) for uri in tasks[receipt]["data"]["images"]]
        assert shown == [*map(ImageStore(day).read, images)]
        assert decode((tmp_path / "batch/images" / images.iloc[0]).read_bytes()).size
    assert pictures_run(model) == len(manifest)
    assert (decide(day, "again").status, pictures_run(model)) == (0, 0)
    refused = decide(day, "other", model_folder(tmp_path / "retrained", seed=1))
    assert (refused.status, "the policy was made for" in refused.err) == (2, True)
    assert "Give it with --model" in demur_says("decide", "bundle.json", day, "--out", "x").err


@pytest.mark.parametrize("packed", [True, False])
@pytest.mark.workflow
def test_collected_pictures_join_the_receipts_but_copies_do_not(
    day, model, receipts, loose, tmp_path, monkeypatch, packed
):
    ours = shutil.copytree(receipts, tmp_path / "ours") if packed else loose
    project_on(ours, monkeypatch, model)
    before = dumped(model, ours, tmp_path / "before", *SMALL)
    with zipfile.ZipFile(day / "images.zip") as archive:
        archive.extractall(day)
    (day / "images.zip").unlink()
    decide(day, "trial")
    rows = pd.read_parquet(tmp_path / "trial/decisions.parquet")
    copied, sample = rows[rows["sample"]].iloc[0], rows[rows["sample"]]
    (day / copied.image).write_bytes(ImageStore(ours).read("synthetic-00003-0.jpg"))
    decide(day)
    answer_queue(tmp_path / "batch/queue.csv", day)
    shutil.rmtree(day)
    assert " 1 went nowhere" in demur_says("collect", "batch", "batch/queue.csv").out
    after = dumped(model, ours, tmp_path / "after", *SMALL)
    joined = sample[sample.receipt_id != copied.receipt_id]
    assert after.rows["receipt_id"].to_pylist()[len(before) :] == joined.receipt_id.tolist()
    assert after.rows[: len(before)].equals(before.rows)
    training = dumped(model, tmp_path / "batch/training", tmp_path / "training", *SMALL)
    assert training.rows["image"].to_pylist() == rows.image[~rows["sample"]].tolist()


def test_pictures_with_the_longest_names_are_collected(day, model, loose, tmp_path, monkeypatch):
    """Each name has 224 or 255 bytes, or more than a file system allows, as a zip's can."""
    project_on(loose, monkeypatch, model)
    manifest, store = pd.read_csv(day / "manifest.csv"), ImageStore(day)
    names = [name.rjust((224, 255, 300)[row % 3], "n") for row, name in enumerate(manifest.image)]
    pictures = dict(zip(names, map(store.read, manifest.image), strict=True))
    with zipfile.ZipFile(day / "images.zip", "w") as archive:
        for name, content in pictures.items():
            archive.writestr(name, content)
    manifest.assign(image=names).to_csv(day / "manifest.csv", index=False)
    before = len(as_text(loose / "manifest.csv"))
    assert decide(day).status == 0
    as_text(tmp_path / "batch/queue.csv").assign(label="fuel").to_csv("answers.csv")
    assert demur_says("collect", "batch", "answers.csv", "--insist").err == ""
    rows = pd.read_parquet(tmp_path / "batch/decisions.parquet")
    for folder, start, wanted in ((loose, before, True), (tmp_path / "batch/training", 0, False)):
        stored = map(ImageStore(folder).read, as_text(folder / "manifest.csv").image[start:])
        assert [*stored] == [pictures[name] for name in rows.image[rows["sample"] == wanted]] != []
