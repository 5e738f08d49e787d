"""Stored bundles and batch folders give the answers that they gave."""

import json
import tarfile

import pandas as pd
import pytest
from pytest import approx

from demur.config_base import flatten
from tests.live.loop import STUDY, as_text, collect, filled, project_on
from tests.samples import demur_says, read_json
from tests.stored.unpack import FORMAT_2, FORMAT_3


@pytest.fixture
def old(tmp_path, monkeypatch):
    with tarfile.open(FORMAT_2 / "batch.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    monkeypatch.chdir(tmp_path)
    return tmp_path


def test_the_bundle_with_every_option_decides_alike(old):
    said = demur_says("decide", "results/bundle.json", "live.csv", "--jsonl")
    then = [json.loads(line) for line in (old / "decided.jsonl").read_text().splitlines()]
    assert {"held_source", "low_confidence"} < {each["reason"].split(":")[0] for each in then}
    assert [json.loads(line) for line in said.out.splitlines()] == [approx(e) for e in then]


def test_the_batch_is_monitored_alike(old):
    demur_says("monitor", "results/bundle.json", "batch", "--json", "now.json")
    now, then = (read_json(old / name)["overall"] for name in ("now.json", "monitored.json"))
    assert (now["labelled"], now["wrong"]) == (then["labelled"], then["wrong"]) == ([25], [0])
    assert now["reviews_per_100"] == approx(then["reviews_per_100"])
    assert flatten(now["overall_risk"]) == approx(then["overall_risk"])


def test_the_batch_can_still_be_collected(old, monkeypatch):
    STUDY.assign(quality_glare=0.0).to_csv(old / "saved.csv", index=False)
    project_on(old / "saved.csv", monkeypatch)
    assert demur_says("collect", "batch", "batch/queue.csv").status == 0
    assert pd.read_csv("saved.csv", dtype=str).receipt_id.str.startswith("mon").any()
    assert "reviewer" in pd.read_csv("batch/labels.csv").by.tolist()
    again = demur_says("decide", "results/bundle.json", "live.csv", "--out", "batch")
    assert "holds this batch already" in again.out


def test_a_half_answered_batch_of_format_2_can_be_finished(tmp_path, monkeypatch):
    with tarfile.open(FORMAT_3 / "batch.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    STUDY.to_csv(tmp_path / "first.csv", index=False)
    project_on(tmp_path / "first.csv", monkeypatch)
    inputs = {"label_map": {"meal": "food", "pharmacy": None}}
    params = {"model": "saved.csv", "receipts": "saved.csv", "inputs": inputs}
    (tmp_path / "params.yaml").write_text(json.dumps(params))
    said = demur_says("decide", "results/bundle.json", "live.csv", "--jsonl").out.splitlines()
    then = (tmp_path / "decided.jsonl").read_text().splitlines()
    assert [*map(json.loads, said)] == [approx(json.loads(line)) for line in then]
    demur_says("monitor", "results/bundle.json", batch := tmp_path / "batch", "--json", "now.json")
    now, then = (read_json(tmp_path / name)["overall"] for name in ("now.json", "monitored.json"))
    assert (now["labelled"], now["wrong"]) == (then["labelled"], then["wrong"]) == ([15], [2])

    truth, labels = as_text("truth.csv"), as_text(batch / "labels.csv")
    queue, recheck = filled(batch, truth), as_text(batch / "recheck.csv")
    rest = queue[queue.image.isin(labels.image[labels.by == "pending"])]
    second = recheck.assign(label=recheck.image.map(truth.set_index("image").label))
    said = collect(batch, pd.concat([rest, second]), "--reviewer", "ben").out
    assert "79 by reviewers, 25 by overflow, 0 pending" in said and "of 8)" in said


def test_a_half_answered_batch_of_fields_can_be_finished(tmp_path, monkeypatch):
    with tarfile.open(FORMAT_3 / "fields.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    monkeypatch.chdir(tmp_path)
    said = demur_says("decide", "results/bundle.json", "live.csv", "--jsonl").out
    assert said == (tmp_path / "decided.jsonl").read_text()
    assert demur_says("compare", "results", "results").out.endswith("Verdict: cannot tell\n")
    demur_says("monitor", "results/bundle.json", "batch", "--json", "now.json")
    now, then = (read_json(tmp_path / name)["overall"] for name in ("now.json", "monitored.json"))
    assert (now["labelled"], now["wrong"]) == (then["labelled"], then["wrong"]) == ([20], [0])

    truth = as_text("truth.csv")[["image", "field", "label"]]
    as_text("batch/queue.csv").drop(columns="label").merge(truth).to_csv("all.csv", index=False)
    assert "70 by reviewers, 0 pending" in demur_says("collect", "batch", "all.csv").out
    final = as_text("batch/labels.csv").query("by == 'reviewer'")
    assert final.label.str.removeprefix("'").tolist() == truth.label[final.index].tolist()
