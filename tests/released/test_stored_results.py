"""The bundle and results that version 0.1.0 wrote give the answers that it gave."""

import json
from dataclasses import replace

import pandas as pd
import pytest
from pytest import approx

from demur import Bundle
from demur.config_base import flatten
from demur.reporting.report import report
from demur.steps.config import ReportConfig
from demur.steps.results import Results
from tests.samples import demur_says, read_json
from tests.stored.unpack import released_project

FIELDS = (
    *("model_revision", "classes", "preprocessing", "required_fields", "lone_score"),
    *("probability_floor", "temperature", "sources", "unseen_source", "threshold", "unit"),
    *("budget", "budget_met", "guarantee", "spot_check_share", "spot_check_salt", "validation"),
)


@pytest.fixture
def old(tmp_path):
    return released_project(tmp_path / "old")


def holds(value, stored):
    """Whether every stored key is an attribute or a key of `value`, with the stored value."""
    if isinstance(stored, list):
        return len(value) == len(stored) and all(map(holds, value, stored))
    if not isinstance(stored, dict):
        return value == stored
    found = {str(k): v for k, v in value.items()} if isinstance(value, dict) else None
    return all(
        holds(getattr(value, k) if found is None else found[k], v) for k, v in stored.items()
    )


def test_the_bundle_keeps_its_attributes(old):
    path = old / "results/bundle.json"
    stored = {name: read_json(path)[name] for name in FIELDS}
    assert holds(Bundle.load(path), stored)
    Bundle.load(path).save(path)
    assert holds(Bundle.load(path), stored)
    assert not holds(Bundle.load(path), stored | {"threshold": 0.5})


def test_the_bundle_is_still_made_and_changed_by_its_flat_fields(old):
    bundle = Bundle.load(old / "results/bundle.json")
    fields = {name: getattr(bundle, name) for name in FIELDS}
    assert Bundle(**fields) == Bundle(*fields.values()) == bundle
    assert replace(bundle, threshold=0.5) == Bundle(**fields | {"threshold": 0.5}) != bundle


def test_the_bundle_decides_alike(old):
    said = demur_says("decide", old / "results/bundle.json", old / "live.csv", "--jsonl")
    then = [json.loads(line) for line in (old / "decided.jsonl").read_text().splitlines()]
    assert {each["decision"] for each in then} == {"accept", "review", "reject"}
    assert [json.loads(line) for line in said.out.splitlines()] == [
        approx(e, abs=1e-12) for e in then
    ]
    records = pd.read_csv(old / "live.csv", dtype={"receipt_id": str}).to_dict("records")
    decided = Bundle.load(old / "results/bundle.json").decide_records(records)
    assert [vars(each) for each in decided] == [approx(each, abs=1e-12) for each in then]


def test_monitor_finds_the_same(old):
    arguments = (old / "results/bundle.json", old / "live.csv", "--json", old / "now.json")
    assert demur_says("monitor", *arguments).status == 1
    now, then = (read_json(old / name) for name in ("now.json", "monitored.json"))
    assert [(a["kind"], a["source"]) for a in now["alarms"]] == [("new_source", "fax")]
    assert now["reject_reasons"] == then["reject_reasons"]
    overall = flatten(now["overall"])
    assert {key: overall[key] for key in flatten(then["overall"])} == approx(
        flatten(then["overall"])
    )


def test_the_results_can_be_reported_again(old):
    summary = report(Results(old / "results"), old / "saved.csv", ReportConfig(thumbnails=True))
    assert "4 wrong of 270 accepted receipts" in summary
