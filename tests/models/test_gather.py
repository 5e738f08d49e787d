"""The answers of many batches, as one folder to train on."""

import shutil

import pytest

from demur.demo.receipts import render
from demur.demo.train import train
from demur.inputs.image_store import ImageStore
from demur.models import load_model
from demur.models.preprocessing import Preprocessing
from tests.live.loop import as_text, collect, project_on, snapshot
from tests.models.folders import SMALL
from tests.samples import bundle_of, demur_says
from tests.workflow.projects import how_to

# Each day's files, as (which picture, its answer).
DAYS = {
    "monday": {"1.jpg": (0, "cafe"), "2.jpg": (1, "fuel"), "3.jpg": (2, "unsure")},
    "tuesday": {"1.jpg": (3, "fuel"), "2.jpg": (4, "none of these"), "9.jpg": (1, "grocery")},
}


def save_policy(model, name, **options):
    loaded = load_model(model)
    known = {"model_revision": loaded.revision, "preprocessing": loaded.network.preprocessing}
    bundle_of(classes=loaded.network.classes, **known, **options).save(name)


def answer(batch, labels, *flags):
    queue = as_text(batch / "queue.csv")
    said = collect(batch, queue.assign(label=queue.image.map(labels).fillna("")), *flags)
    assert said.status == 0, said.err


@pytest.fixture
def pictures(model, receipts, tmp_path, monkeypatch):
    """In a project with two collected batches, of which every receipt was reviewed."""
    project_on(shutil.copytree(receipts, tmp_path / "study/receipts"), monkeypatch, model)
    save_policy(model, "bundle.json")
    render(drawn := tmp_path / "drawn", 5, "other")
    pictures = [*map(ImageStore(drawn).read, as_text(drawn / "manifest.csv").image)]
    for day, files in DAYS.items():
        (folder := tmp_path / day).mkdir()
        rows = "".join(f"{name},00{name[0]}\n" for name in files)
        (folder / "manifest.csv").write_text(f"image,receipt_id\n{rows}")
        for name, (picture, _) in files.items():
            (folder / name).write_bytes(pictures[picture])
        batch = tmp_path / "study/batches" / day
        demur_says("decide", "bundle.json", folder, "--out", batch, "--model", model, *SMALL)
        answer(batch, {name: label for name, (_, label) in files.items()})
    return pictures


@pytest.mark.workflow
def test_answers_are_gathered_corrected_and_trained_on(pictures, model, tmp_path):
    command, out = how_to("retraining.md", "Gather the answers").split()[1:], tmp_path / "reviewed"

    def listed(name="manifest.csv"):
        rows = as_text(out / name).itertuples()
        return {pictures.index((out / r.image).read_bytes()): (r.receipt_id, r.label) for r in rows}

    assert "1, of which 1 changed their label" in demur_says(*command).out
    assert listed() == {0: ("001", "cafe"), 1: ("002", "grocery"), 3: ("001~2", "fuel")}
    assert listed("none_of_these.csv") == {4: ("002~2", "none of these")}
    before = snapshot(out)
    assert (demur_says(*command).status, snapshot(out)) == (0, before)
    train(out, tmp_path / "trained", 1, 1, 2, Preprocessing(height=48, width=32, colour="grey"))
    assert load_model(tmp_path / "trained").network.classes == ["cafe", "fuel", "grocery"]
    assert demur_says("init", tmp_path / "new", "--model", model, "--receipts", out).status == 0

    answer(tmp_path / "study/batches/tuesday", {"1.jpg": "unsure", "2.jpg": "cafe"}, "--correct")
    demur_says(*command)
    assert listed() == {0: ("001", "cafe"), 1: ("002", "grocery"), 4: ("002~2", "cafe")}
    assert len([*(out / "images").iterdir()]) == 3

    (wednesday := tmp_path / "wednesday").mkdir()
    (wednesday / "again.jpg").write_bytes(pictures[0])
    save_policy(model, "all.json", spot_check_share=1.0)
    demur_says("decide", "all.json", wednesday, "--out", "batches/wednesday", "--model", model)
    assert "a fair sample holds the same receipt: 1" in demur_says(*command).out
    assert listed().keys() == {1, 4}

    (out / "manifest.csv").write_text("mine")
    assert "was edited" in demur_says(*command).err
    assert "holds other files" in demur_says("gather", "batches", "--out", "receipts").err
    assert (out / "manifest.csv").read_text() == "mine"
