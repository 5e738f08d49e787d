import json
from math import exp, inf, nan

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

from demur import DemurWarning, InputError
from demur.calibration.calibrator import SourceTemperature
from tests.samples import bundle_of, demur_says

PREPROCESSING = {"height": 32, "mean": [0.5]}
DECLARED = {"model_revision": "abc", "preprocessing": PREPROCESSING}
STRICT = bundle_of(required_fields=["logits", "receipt_id", *DECLARED], **DECLARED)
GOOD = {"receipt_id": "r1", "logits": [0, 8, 0], **DECLARED}
SOURCES = {"phone": SourceTemperature(4.0, True, ""), "scanner": SourceTemperature(2.0, False, "")}


def outcomes(decisions):
    return [(each.decision, each.reason.split(":")[0]) for each in decisions]


@pytest.mark.parametrize(
    "scores",
    [
        {"logits": np.array([0, 8, 0], "f4")},
        {"logits": {"b": 8, "c": 0, "a": 0}},
        {"logits": [8, 0, 0], "classes": ["b", "a", "c"]},
        {"logit_c": 0, "logit_b": "8", "logit_a": 0},
        {"probabilities": np.array([1, exp(8), 1]) / (2 + exp(8))},
    ],
)
def test_classes_are_matched_by_name(scores):
    decision = STRICT.decide({"receipt_id": "r1", **DECLARED, **scores})
    assert (decision.predicted, decision.decision, decision.reason) == ("b", "accept", "")
    assert decision.confidence == approx(1 / (1 + 2 * exp(-4)))


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"logits": [0, nan, 0]}, "non_finite_logit"),
        ({"logits": [0, 8, -inf]}, "non_finite_logit"),
        ({"logits": [0, 8, None]}, "non_finite_logit"),
        ({"logits": "high"}, "non_finite_logit"),
        ({"logits": [0, 8]}, "wrong_class_count"),
        ({"logits": [[0, 8, 0]]}, "wrong_class_count"),
        ({"logits": {"a": 0, "b": 8, "d": 0}}, "wrong_label_map"),
        ({"classes": ["a", "b", "b"]}, "wrong_label_map"),
        ({"logits": None, "probabilities": [0.9, 0.9, 0]}, "bad_probabilities"),
        ({"model_revision": "abd"}, "wrong_model_revision"),
        ({"preprocessing": {"height": 64, "mean": [0.5]}}, "wrong_preprocessing"),
        ({"preprocessing": {**PREPROCESSING, "invert": True}}, "wrong_preprocessing"),
        ({"preprocessing": {"height": 32}}, "missing_field"),
    ],
)
def test_a_bad_record_is_rejected_and_holds_only_its_receipt(change, reason):
    decisions = STRICT.decide_records([GOOD, GOOD | change, GOOD | {"receipt_id": "r2"}])
    assert outcomes(decisions) == [
        ("review", "other_image_rejected"),
        ("reject", reason),
        ("accept", ""),
    ]
    assert (decisions[1].predicted, decisions[1].confidence) == (None, None)


@given(
    st.lists(st.floats(), min_size=3, max_size=3),
    st.integers(0, 2),
    st.sampled_from([nan, inf, -inf]),
)
def test_no_non_finite_logit_is_ever_accepted(logits, place, bad):
    logits[place] = bad
    lenient = bundle_of(threshold=0.0)
    assert lenient.decide(GOOD | {"logits": logits}).decision == "reject"
    batch = lenient.decide_batch([logits, [1, 2, 3], [1, 2, 3]], receipt_ids=[1, 1, 2])
    assert [each.decision for each in batch] == ["reject", "review", "accept"]


@given(
    st.sets(st.sampled_from(STRICT.required_fields), min_size=1),
    st.sampled_from(["absent", None, "", " ", nan]),
    st.floats(0, 1e6),
)
def test_no_record_without_a_required_field_is_ever_accepted(missing, how, margin):
    record = GOOD | {"logits": [margin, 0, 0]} | dict.fromkeys(missing, how)
    record = {name: value for name, value in record.items() if value != "absent"}
    assert STRICT.decide(record).decision == "reject"
    if "logits" not in missing:
        ids = [record["receipt_id"]] if "receipt_id" in record else None
        declared = {name: record.get(name) for name in DECLARED}
        assert STRICT.decide_batch([record["logits"]], receipt_ids=ids, **declared).rejected.all()


def test_an_array_is_held_to_the_same_contract():
    options = {"receipt_ids": ["r1"], **DECLARED}
    assert STRICT.decide_batch([[8, 0, 0]], classes=["c", "a", "b"], **options)[0].predicted == "c"
    assert outcomes(STRICT.decide_batch([[8, 0]], **options)) == [("reject", "wrong_class_count")]
    assert len(STRICT.decide_batch([], **DECLARED)) == len(STRICT.decide_records([])) == 0
    with pytest.raises(InputError, match="1 values for 2 rows"):
        STRICT.decide_batch([[8, 0, 0]] * 2, **options)


def test_units():
    records = [GOOD, GOOD | {"logits": [0, 1, 0]}]
    expected = [("review", "other_image_in_review"), ("review", "low_confidence")]
    assert outcomes(STRICT.decide_records(records)) == expected
    receipt = STRICT.decide_receipt(records)
    assert (receipt.decision, receipt.reason) == ("review", "low_confidence")
    assert receipt.confidence == receipt.images[1].confidence
    assert bundle_of(unit="image").decide_records(records).accepted.tolist() == [True, False]
    with pytest.raises(InputError, match="one receipt"):
        STRICT.decide_receipt([GOOD, GOOD | {"receipt_id": "r2"}])


def test_a_confidence_equal_to_the_threshold_is_accepted():
    confidence = STRICT.decide(GOOD).confidence
    assert bundle_of(threshold=confidence).decide(GOOD).decision == "accept"
    assert bundle_of(threshold=np.nextafter(confidence, 1)).decide(GOOD).decision == "review"


@pytest.mark.parametrize(("policy", "decision"), [("global", "accept"), ("review", "review")])
def test_sources(policy, decision):
    bundle = bundle_of(sources=SOURCES, unseen_source=policy)
    phone, scanner, fax = (bundle.decide(GOOD | {"source": s}) for s in (*SOURCES, "fax"))
    assert phone.confidence == approx(1 / (1 + 2 * exp(-2)))
    assert fax.confidence == scanner.confidence == approx(1 / (1 + 2 * exp(-4)))
    assert (fax.decision, fax.reason, fax.unseen_source) == (decision, "unseen_source", True)


def test_spot_checks_are_a_repeatable_share_of_accepted_receipts():
    bundle, ids = bundle_of(spot_check_share=0.1), np.arange(20_000) // 2
    logits = np.where((ids % 2 == 0)[:, None], [9, 0, 0], [1, 0, 0])
    decisions = bundle.decide_batch(logits, receipt_ids=ids)
    marked = decisions.spot_check
    assert marked[decisions.accepted].mean() == approx(0.1, abs=0.014)
    assert not marked[~decisions.accepted].any()
    assert (marked[::2] == marked[1::2]).all()
    again = bundle.decide_batch(logits[::-1], receipt_ids=[str(each) for each in ids[::-1]])
    assert (again.spot_check[::-1] == marked).all()
    assert decisions[int(marked.argmax())].reason == "spot_check"


def decide(folder, name, text, *options, bundle=None):
    (bundle or bundle_of()).save(folder / "bundle.json")
    (folder / name).write_text(text, "utf-8")
    return demur_says("decide", folder / "bundle.json", folder / name, *options)


def test_the_command_prints_a_row_for_every_row(tmp_path):
    rows = ["007,0,9,0", "7,0,oops,0", "8,0,9", "9,0,9,0,5", ",0,9,0", "=1+1,0,1,0", "Total,0,37,0"]
    text = "\n".join(["doc,logit_c,logit_a,logit_b", *rows])
    said = decide(tmp_path, "live.csv", text, "--column", "receipt_id=doc")
    assert said.status == 0
    assert said.out.startswith("image,receipt_id,predicted,confidence,decision,reason\n")
    assert [(r["receipt_id"], r["decision"], r["reason"].split(":")[0]) for r in said.rows] == [
        ("007", "accept", ""),
        ("7", "reject", "non_finite_logit"),
        ("8", "reject", "non_finite_logit"),
        ("9", "reject", "malformed_record"),
        ("", "reject", "missing_field"),
        ("'=1+1", "review", "low_confidence"),
        ("Total", "reject", "malformed_record"),
    ]
    assert "5 of 7 records were rejected" in said.err


def test_one_odd_json_line_does_not_sink_the_rest(tmp_path):
    flat = {"receipt_id": 5, "logit_a": 9, "logit_b": 0, "logit_c": 0, **DECLARED}
    lines = [json.dumps(r) for r in (GOOD, flat, flat | {"receipt_id": 6, "logit_d": 1})]
    said = decide(
        tmp_path,
        "live.jsonl",
        "\n".join([*lines, '{"receipt_id": "r3", "lo']),
        "--jsonl",
        bundle=STRICT,
    )
    decisions = [json.loads(line)["decision"] for line in said.out.splitlines()]
    assert decisions == ["accept", "accept", "reject", "reject"]


def test_a_file_of_another_model_is_all_rejected(tmp_path):
    said = decide(tmp_path, "live.csv", "receipt_id,logit_a,logit_b,logit_x\n1,9,0,0\n2,9,0,0\n")
    assert [row["reason"].split(":")[0] for row in said.rows] == ["wrong_label_map"] * 2


def test_probabilities_named_as_logits_are_refused(tmp_path):
    said = decide(tmp_path, "live.csv", "receipt_id,logit_a,logit_b,logit_c\n1,0.9,0.05,0.05\n")
    assert (said.status, "look like probabilities" in said.err) == (2, True)


def test_a_data_frames_columns_are_matched_by_name():
    for columns in (["logit_c", "logit_a", "logit_b"], ["c", "a", "b"]):
        assert (
            bundle_of()
            .decide_batch(pd.DataFrame([[9, 0, 0]], columns=columns), receipt_ids=[1])[0]
            .predicted
            == "c"
        )


def test_an_array_of_probabilities_gets_a_warning():
    with pytest.warns(DemurWarning, match="look like probabilities"):
        bundle_of().decide_batch([[0.9, 0.05, 0.05]], receipt_ids=[1])


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.csv", "image,receipt_id,logit_a,logit_b,logit_c\n1,r1,9,0,0\n2,5,r1,9,0,0\n3,r2,9,0,0"),
        ("b.csv", "receipt_id;logit_a;logit_b;logit_c\nr1;9,5;0;0\nr1;n.a.;0;0\nr2;9,5;0;0"),
        (
            "c.jsonl",
            "\n".join(
                f'{{"receipt_id": "r{n}", "logits": [9, 0, 0]{end}' for n, end in ("1}", "1,", "2}")
            ),
        ),
    ],
)
def test_a_broken_row_holds_its_own_receipt_alone(tmp_path, name, text):
    assert [row["decision"] for row in decide(tmp_path, name, text).rows] == [
        "review",
        "reject",
        "accept",
    ]
