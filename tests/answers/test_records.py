"""Deciding the live records of a model that gives an answer and a confidence."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import demur
from demur.policy.policy import SpotChecks
from tests.samples import answers, audit, demur_says, fields, predictions

LEVELS = [0, 0.8, 0.9, 1]
TABLES = {"classes": answers(1500, levels=LEVELS), "fields": fields(600, scale=100)}
GOOD = {"receipt_id": "r", "field": "total", "predicted": "14.20", "confidence": 100}


@pytest.fixture(scope="module")
def audited(tmp_path_factory):
    folder = tmp_path_factory.mktemp("audited")
    audit(folder / "classes", TABLES["classes"], "policy.reviews_per_100=30")
    audit(
        folder / "fields",
        TABLES["fields"],
        "policy.reviews_per_100=50",
        "inputs.confidence_scale=100",
    )
    return folder


@pytest.fixture(scope="module")
def bundle(audited):
    return demur.Bundle.load(audited / "fields/bundle.json")


def decided(results, path, *overrides):
    said = demur_says("decide", results / "bundle.json", path, *overrides)
    assert said.status == 0, said.err
    return [row["decision"] for row in said.rows]


@pytest.mark.parametrize("kind", TABLES)
def test_what_is_served_is_what_was_reported(audited, kind, tmp_path):
    results, table = audited / kind, TABLES[kind]
    reported = pd.read_parquet(results / "predictions.parquet")
    served = demur.Bundle.load(results / "bundle.json").decide_records(table.to_dict("records"))
    assert served.confidence.tolist() == reported.confidence.tolist()
    assert [each.predicted for each in served] == table.predicted.tolist()
    expected = np.where(reported.accepted, "accept", "review")
    table.astype({"confidence": "f4"}).to_parquet(tmp_path / "day.parquet")
    assert decided(results, tmp_path / "day.parquet") == [*expected]
    assert decided(results, results / "records.parquet") == [*expected[reported.split == "test"]]


def test_a_low_confidence_never_changes_the_answer(audited):
    bundle = demur.Bundle.load(audited / "classes/bundle.json")
    found = bundle.decide({"receipt_id": "r", "predicted": "fuel", "confidence": 0})
    assert (found.predicted, found.decision, bundle.temperature) == ("fuel", "review", None)


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"confidence": 101}, "bad_confidence: '101' is no number from 0 to 100"),
        ({"confidence": -1}, "bad_confidence"),
        ({"confidence": "high"}, "bad_confidence: 'high' is a word"),
        ({"confidence": True}, "bad_confidence"),
        ({"confidence": [1, 2]}, "bad_confidence"),
        ({"confidence": float("inf")}, "bad_confidence"),
        ({"confidence": None}, "missing_field: confidence"),
        ({"confidence": float("nan")}, "missing_field: confidence"),
        ({"predicted": None}, "missing_field: predicted"),
        ({"field": ""}, "missing_field: field"),
        ({"field": "tip"}, "wrong_label_map: 'tip' is not one of the study's fields"),
    ],
)
def test_one_bad_record_is_a_reject(bundle, change, reason, audited, tmp_path):
    records = [GOOD | change, GOOD | {"field": "date"}, GOOD | {"receipt_id": "other"}]
    bad, beside, other = bundle.decide_records(records)
    assert (bad.decision, bad.predicted, bad.field) == ("reject", None, records[0]["field"])
    assert bad.reason.startswith(reason)
    assert (beside.reason, other.decision) == ("other_image_rejected", "accept")
    if "predicted" not in change:  # in a file, null is how an empty value is saved
        (path := tmp_path / "day.jsonl").write_text("\n".join(map(json.dumps, records)))
        assert decided(audited / "fields", path) == ["reject", "review", "accept"]


def test_a_line_without_an_answer_is_told_from_an_empty_one(audited, tmp_path):
    records = TABLES["fields"][:400].to_dict("records")
    del records[0]["predicted"]
    records[4]["predicted"], records[8]["predicted"] = None, ""
    (path := tmp_path / "day.jsonl").write_text("\n".join(map(json.dumps, records)))
    assert [row for row, d in enumerate(decided(audited / "fields", path)) if d == "reject"] == [0]
    said = audit(tmp_path, path, "inputs.confidence_scale=100")
    assert "row 1: there is no key predicted" in said.err


def test_a_value_stays_text(bundle):
    values = ["007", "", "=1+1", "N/A", "14.20"]
    found = bundle.decide_records(GOOD | {"predicted": each, "field": "TOTAL"} for each in values)
    assert [(d.predicted, d.field, d.decision) for d in found] == [
        (v, "total", "accept") for v in values
    ]


def test_a_receipt_is_all_its_fields(bundle):
    found = bundle.decide_receipt([GOOD, GOOD | {"field": "date", "confidence": 3}])
    assert (found.decision, found.reason, found.predicted) == ("review", "low_confidence", None)


def test_without_ids_a_picture_is_a_receipt_in_the_study_and_live(tmp_path):
    table = fields(600).drop(columns="receipt_id")
    audit(tmp_path, table, "policy.reviews_per_100=50")
    reported = pd.read_parquet(tmp_path / "predictions.parquet").accepted
    assert decided(tmp_path, tmp_path / "input.csv") == [*np.where(reported, "accept", "review")]


@pytest.mark.parametrize(
    ("kind", "times", "scale"), [("classes", 100, 100), ("fields", 0.01, 1), ("fields", 0.1, 10)]
)
def test_a_day_on_another_scale_is_refused_and_the_way_out_works(
    audited, tmp_path, kind, times, scale
):
    results, day, path = audited / kind, TABLES[kind][:200], tmp_path / "day.csv"
    day.to_csv(path, index=False)
    expected, day = decided(results, path), day.assign(confidence=day.confidence * times)
    day.to_csv(path, index=False)
    for command in ("decide", "monitor"):
        said = demur_says(command, results / "bundle.json", path)
        assert (said.status, f"inputs.confidence_scale={scale}." in said.err) == (2, True)
    assert decided(results, path, f"inputs.confidence_scale={scale}") == expected
    with pytest.raises(demur.InputError, match="full confidence"):
        demur.Bundle.load(results / "bundle.json").decide_records(day.to_dict("records"))


def test_a_source_on_another_scale_is_rejected_whole(audited, tmp_path):
    day = TABLES["classes"][:300].assign(source=["kiosk", "phone", "phone"] * 100)
    day.loc[day.source == "kiosk", "confidence"] = [1, 2, 3, 4, 5] * 20  # one star is not 100%
    day.to_csv(path := tmp_path / "day.csv", index=False)
    said = demur_says("decide", audited / "classes/bundle.json", path)
    assert [row["decision"] == "reject" for row in said.rows] == [*(day.source == "kiosk")]
    assert "the source 'kiosk' run to about 5" in said.rows[0]["reason"]
    served = demur.Bundle.load(audited / "classes/bundle.json").decide_records(
        day.to_dict("records")
    )
    assert served.rejected.tolist() == [*(day.source == "kiosk")]


def test_a_very_bad_day_is_decided_once_the_scale_is_confirmed(audited, tmp_path):
    TABLES["fields"][:200].assign(confidence=7).to_csv(path := tmp_path / "day.csv", index=False)
    assert {*decided(audited / "fields", path, "inputs.confidence_scale=100")} == {"review"}


def test_tied_records_without_ids_are_sampled_one_by_one(audited):
    bundle = demur.Bundle.load(audited / "classes/bundle.json")
    contract = replace(bundle.contract, required_fields=["predicted", "confidence"])
    bundle = replace(
        bundle, contract=contract, policy=replace(bundle.policy, spot_checks=SpotChecks(0.2, ""))
    )
    found = bundle.decide_records([{"predicted": "fuel", "confidence": 1}] * 2000)
    assert found.spot_check.mean() == pytest.approx(0.2, abs=0.03)


def test_the_other_kind_of_record_is_named(audited, bundle, tmp_path):
    with pytest.raises(demur.InputError, match="decide_records with the keys 'field'"):
        bundle.decide_batch([[0, 0.9]])
    audit(tmp_path, predictions(300))
    said = demur_says("decide", audited / "classes/bundle.json", tmp_path / "input.csv")
    assert (said.status, "no column 'predicted', 'confidence'" in said.err) == (2, True)
    said = demur_says("decide", tmp_path / "bundle.json", audited / "classes/input.csv")
    assert (said.status, "made from every class's score" in said.err) == (2, True)
