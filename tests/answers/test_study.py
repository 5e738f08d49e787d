"""Reading and auditing a study whose model gives an answer and a confidence."""

import re
import unicodedata

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx
from sklearn.metrics import brier_score_loss, log_loss

import demur
from demur.inputs.config import InputsConfig
from demur.inputs.field_labels import are_same_text
from demur.inputs.predictions import read_predictions
from demur.policy.wrong import is_same_text
from tests.samples import answers, audit, fields, predictions, read_json

LEVELS = [0, 0.8, 0.9, 1]


def read(path, table=None, columns=None, **options):
    if table is not None:
        table.to_csv(path, index=False)
    paths = {"model": str(path), "receipts": str(path), "skip_unreadable": False}
    usual = {"labels": "auto", "probability_floor": None, "columns": columns or {}}
    return read_predictions(path, InputsConfig(**paths, **usual | options))


def right(data):
    return (data.labels == data.scores[:, 0]).tolist()


@pytest.fixture
def path(tmp_path):
    return tmp_path / "study.csv"


@pytest.mark.parametrize("table", [answers(levels=LEVELS), fields()], ids=["classes", "fields"])
def test_the_figures_are_those_of_being_right(tmp_path, table):
    assert audit(tmp_path, table, "policy.reviews_per_100=30").status == 0
    rows = pd.read_parquet(tmp_path / "predictions.parquet")
    assert rows.predicted.tolist() == table.predicted.tolist()
    is_test, metrics = rows.split == "test", read_json(tmp_path / "metrics.json")
    test, correct = rows[is_test], (table.predicted == table.label)[is_test]
    found = metrics["test"]
    assert found["accuracy"] == approx(correct.mean())
    assert found["nll"] == approx(log_loss(correct, test.confidence))
    assert found["brier"] == approx(brier_score_loss(correct, test.confidence))
    assert found["ece"] == approx(demur.ece(test.confidence, correct))
    assert found["before"]["ece"] == approx(demur.ece(table.confidence[is_test], correct))
    assert found["ece"] < 0.6 * found["before"]["ece"]
    assert "temperature" not in metrics
    assert "classwise_ece" not in found
    by_hand = (
        (table.confidence >= metrics["raw_threshold"]).groupby(table.receipt_id).transform("all")
    )
    assert rows.accepted.tolist() == by_hand.tolist()


def test_nothing_of_the_test_split_shapes_the_bundle(tmp_path):
    table = fields()
    audit(tmp_path / "a", table)
    is_test = pd.read_parquet(tmp_path / "a/predictions.parquet").split == "test"
    table.loc[is_test, ["label", "confidence"]] = np.c_[
        table.predicted[is_test], [1] * is_test.sum()
    ]
    audit(tmp_path / "b", table.astype({"confidence": float}))
    assert (tmp_path / "a/bundle.json").read_bytes() == (tmp_path / "b/bundle.json").read_bytes()


def test_a_class_that_is_true_only_in_the_test_split_stays_out_of_the_bundle(tmp_path):
    audit(tmp_path / "a", table := answers())
    rows = pd.read_parquet(tmp_path / "a/predictions.parquet")
    table.loc[(rows.split == "test").idxmax(), "label"] = "cafe"
    audit(tmp_path / "b", table)
    assert (tmp_path / "a/bundle.json").read_bytes() == (tmp_path / "b/bundle.json").read_bytes()
    rows = pd.read_parquet(tmp_path / "b/predictions.parquet")
    assert (
        rows[["label", "predicted"]].values.tolist()
        == table[["label", "predicted"]].values.tolist()
    )


def test_the_threshold_that_is_shown_keeps_every_row_on_its_side(tmp_path):
    table = answers().assign(confidence=lambda t: t.confidence ** (0.01 + t.index * 1e-9))
    said = audit(tmp_path, table, "policy.reviews_per_100=30").out
    shown = float(re.search(r"threshold +([\d.]+) on the model's own", said)[1])
    accepted = pd.read_parquet(tmp_path / "predictions.parquet").accepted
    assert ((table.confidence >= shown) == accepted).all()


def test_a_file_with_scores_too_is_read_as_scores(tmp_path):
    table = predictions(400)
    audit(tmp_path / "a", table)
    audit(tmp_path / "b", table.assign(predicted="x", confidence="high", field="f", correct="?"))
    for name in ("bundle.json", "metrics.json"):
        assert (tmp_path / "a" / name).read_bytes() == (tmp_path / "b" / name).read_bytes()


def percent(table):
    return table.assign(confidence=[f"{100 * each:.2f}%" for each in table.confidence])


SAVED = {
    "parquet": lambda t, p: t.replace("", None).astype({"confidence": "f4"}).to_parquet(p),
    "jsonl": lambda t, p: t.to_json(p, orient="records", lines=True),
    "xlsx": lambda t, p: t.replace("=Equal Goods", "x").to_excel(p, index=False),
    "npz": lambda t, p: np.savez(p, **{n: np.array(t[n].tolist()) for n in t}),
    "tsv": lambda t, p: percent(t).rename(columns=str.title).to_csv(p, sep="\t", index=False),
    "txt": lambda t, p: t.to_csv(p, sep=";", decimal=",", index=False),
}


@pytest.mark.parametrize("ending", SAVED)
@pytest.mark.parametrize("table", [answers(200), fields(100)], ids=["classes", "fields"])
def test_every_format_reads_alike(path, table, ending):
    SAVED[ending](table, other := path.with_suffix(f".{ending}"))
    clean, saved = read(path, table), read(other)
    assert saved.scores == approx(clean.scores, abs=1e-15)
    assert right(saved) == right(clean) == (table.predicted == table.label).tolist()


def test_other_names_and_another_scale(path):
    table = fields(100, scale=100)
    own = {"predicted": "Text", "confidence": "prob", "field": "key", "label": "truth"}
    decoys = {"confidence": "high", "field": "x"}
    data = read(path, table.rename(columns=own).assign(**decoys), own, confidence_scale=100)
    assert data.signature.classes == ["date", "shop", "till", "total"]
    assert data.scores[:, 1] == approx(table.confidence / 100)


def test_a_last_row_of_the_field_total_is_no_total_row(path):
    table = fields(50)[["predicted", "field", "confidence", "label"]]
    table.loc[len(table)] = ["TOTAL", "shop", 0.9, "Total"]
    assert right(read(path, table))[-1]


@pytest.mark.parametrize(
    ("answer", "label", "loosely"),
    [
        ("Acme  & sons", "ACME&SONS", True),
        ("Café", unicodedata.normalize("NFD", "CAFÉ"), True),
        ("１４.20", "14.20", True),  # noqa: RUF001
        ("Straße", "STRASSE", True),
        ("1\xa0200", "1200", True),
        ("14,20", "14.20", False),
        ("14.2", "14.20", False),
        ("7", "007", False),
        ("Cafe", "Café", False),
        ("", "0", False),
    ],
)
def test_what_each_rule_counts_as_right(path, answer, label, loosely):
    table = fields(30)
    table.loc[0, ["predicted", "label"]] = answer, label
    assert right(read(path, table))[0] == is_same_text(answer, label, "loose") == loosely
    assert not right(read(path, match="exact"))[0]


TEXTS = st.text("aAbk1 .\t\x1f\xa0\xdfsS\u212a\xe9e\u0301", max_size=2)


@given(st.lists(st.tuples(TEXTS, TEXTS), min_size=1, max_size=60))
def test_columns_are_compared_as_single_values_are(pairs):
    columns = [
        pa.chunked_array([each[:7], each[7:]], pa.string()) for each in zip(*pairs, strict=True)
    ]
    assert [*are_same_text(*columns, "loose")] == [is_same_text(*each, "loose") for each in pairs]


def test_an_empty_value_is_a_value(path):
    table = fields(30)
    cells = [["", ""], ["", "(empty)"], ["7", "(Empty)"], ["", "7"], ["NA", "NA"]]
    table.loc[:4, ["predicted", "label"]] = cells
    data = read(path, table)
    assert right(data)[:5] == [True, True, False, False, True]
    assert data.rows["_true_value"].to_pylist()[:5] == ["", "", "", "7", "NA"]
    assert "1 labels are blank" in data.notes[0]


def test_receipts_that_nobody_labelled_do_not_pass_for_empty_ones(path):
    table = fields(300)
    table.loc[800:, "label"] = ""
    assert "inputs.unlabelled=true" in read(path, table).warnings[0]
    data = read(path, unlabelled=True)
    assert (data.warnings, (data.labels == -1).sum()) == ([], 400)
    table.loc[0, "label"] = ""
    with pytest.raises(demur.InputError, match=r"row 2.*write \(empty\)"):
        read(path, table, unlabelled=True)


def test_the_studys_own_judgement_wins(path):
    table = fields(100)
    judged = table.predicted.str.replace(",", ".") == table.label
    assert judged.sum() > (table.predicted == table.label).sum()
    assert right(read(path, table.assign(correct=judged))) == judged.tolist()
    assert right(read(path, table.assign(correct=judged * 1.0).drop(columns="label"))) == [*judged]
    only_exceptions = np.where(judged & (table.predicted != table.label), "yes", "")
    assert right(read(path, table.assign(correct=only_exceptions))) == judged.tolist()


def test_classes_are_one_in_any_spelling(path):
    table = answers(300)
    expected = (table.predicted == table.label).tolist()
    shouted = table.assign(
        predicted=table.predicted.mask(table.index % 9 == 0, table.predicted.str.upper())
    )
    data = read(path, shouted.assign(label=table.label.str.title()))
    assert (data.signature.classes, right(data)) == (["food", "fuel", "travel"], expected)
    numbers = table.replace({"food": 1, "fuel": 2, "travel": 10})
    data = read(path, numbers.astype({"label": float}))
    assert (data.signature.classes, right(data)) == (["1", "2", "10"], expected)


def test_a_class_that_is_never_answered_is_wrong_and_named(path):
    table = answers(300)
    table.loc[:9, "label"] = "pharmacy"
    data = read(path, table)
    assert not any(right(data)[:10])
    assert "never answers 'pharmacy', so the 10 rows" in data.notes[0]
    renamed = answers(300).replace({"label": {"fuel": "petrol"}})
    assert "No row is labelled 'fuel'" in read(path, renamed).warnings[0]
    mapped = read(path, label_map={"petrol": "fuel"})
    assert (mapped.warnings, right(mapped)) == ([], right(read(path, answers(300))))


def test_the_map_counts_a_lacking_class_as_wrong_once(tmp_path):
    table = answers(6000)
    table.loc[::5, "label"] = "none of these"
    audit(tmp_path, table)
    bundle = demur.Bundle.load(tmp_path / "bundle.json")
    confidence = bundle.decide_records(table.to_dict("records")).confidence
    expected = bundle.baseline.chance_of_error(confidence).mean()
    assert expected == approx((table.predicted != table.label).mean(), abs=0.03)


def changed(table, **cells):
    table = table.astype(object)
    table.loc[3, [*cells]] = [*cells.values()]
    return table


def rescaled(table, column, name):
    return table.assign(confidence=table.confidence * np.where(table[column] == name, 100, 1))


A, F = answers(300), fields(100)


@pytest.mark.parametrize(
    ("table", "options", "cause"),
    [
        (answers(300, scale=100), {}, "inputs.confidence_scale=100"),
        (A, {"confidence_scale": 100}, r"inputs.confidence_scale=1\."),
        (answers(300, scale=10), {"confidence_scale": 100}, r"inputs.confidence_scale=10\."),
        (
            rescaled(A, "source", "phone"),
            {"confidence_scale": 100},
            "the source 'scanner'.*one scale",
        ),
        (rescaled(F, "field", "date"), {}, "the field 'date'.*one scale"),
        (changed(A, confidence=1.2), {}, "row 5.*'1.2'.*past full confidence"),
        (changed(A, confidence=-1), {}, "row 5.*'-1'.*from 0 to 1"),
        (changed(A, confidence=""), {}, "row 5: confidence is empty"),
        (changed(A, confidence="inf"), {}, "row 5: confidence is 'inf'"),
        (A.assign(confidence="high"), {}, "'high'.*300 rows.*number in place of each word"),
        (A.assign(confidence=np.log(A.confidence)), {}, "log-probabilities"),
        (A.assign(confidence=1 - A.confidence), {}, "turn it round"),
        (F.assign(confidence=1 - F.confidence), {}, "turn it round"),
        (changed(A, predicted=""), {}, "row 5: predicted is empty"),
        (changed(A, label="fule"), {}, "row 5.*slip for 'fuel'"),
        (changed(A, label="*food*"), {}, "row 5.*slip for 'food'"),
        (changed(A, label=""), {}, "row 5.*inputs.unlabelled=true"),
        (changed(A, label="unsure"), {}, "row 5.*no answer"),
        (changed(F, label="unsure"), {}, "row 5.*no answer"),
        (changed(F, field=""), {}, "row 5: field is empty"),
        (changed(F, field="Total"), {}, "row 5.*'Total' of the image.*repeated from row 2"),
        (F.assign(correct="partly"), {}, "correct is 'partly'"),
        (changed(F.assign(correct=1), correct="").drop(columns="label"), {}, "correct is empty"),
        (A.assign(correct=1).drop(columns="label"), {}, "no `label`"),
        (A.assign(label=A.label.factorize()[0]), {}, "Write both alike"),
        (F.assign(label="x"), {}, "no answer equals its label"),
        (F, {"label_map": {"a": "b"}}, "values of fields"),
        (F.drop(columns="field"), {}, "column `field`"),
        (A.rename(columns={"confidence": "score"}), {}, "inputs.columns.confidence"),
        (pd.concat([A, A.confidence], axis=1), {}, "two columns that both read as 'confidence'"),
    ],
)
def test_refusals_name_the_cause(path, table, options, cause):
    with pytest.raises(demur.InputError, match=cause):
        read(path, table, **options)


@pytest.mark.parametrize(
    ("table", "warning"),
    [
        (A.assign(confidence=1), "same confidence"),
        (answers().assign(confidence=answers(seed=1).confidence), "better than chance"),
    ],
)
def test_a_confidence_that_says_nothing_needs_a_decision(tmp_path, table, warning):
    said = audit(tmp_path, table, "policy.reviews_per_100=30")
    assert not said.out.startswith("Ready")
    assert warning in said.out


def test_values_stored_as_numbers_are_pointed_out(tmp_path):
    table = fields(200).query("field == 'total'").assign(predicted=lambda t: t.label.astype(float))
    table.to_parquet(path := tmp_path / "study.parquet")
    assert "Store them as text" in read(path).warnings[0]


@pytest.mark.parametrize(
    "option", ["policy.fuse=true", "calibrator=bias", "calibrator=matrix", "calibrator=auto"]
)
def test_an_option_that_needs_scores_is_refused_and_nothing_is_written(tmp_path, option):
    said = audit(tmp_path, A, option)
    assert (said.status, "needs every class's score" in said.err) == (2, True)
    assert [each.name for each in tmp_path.iterdir()] == ["input.csv"]


def test_costs_and_limits_name_fields(tmp_path):
    table, budget = fields(3000), ("policy.unit=image", "policy.reviews_per_100=100")
    said = audit(tmp_path, table, *budget, "policy.costs={amount: 5}")
    assert "names the field 'amount', but the fields are 'date'" in said.err
    options = "policy.costs={date: 20}", "policy.class_max_risk={total: 0.03}"
    assert audit(tmp_path, table, *budget, *options).status == 0
    rows = pd.read_parquet(tmp_path / "predictions.parquet").query("split == 'test' and accepted")
    risk = 1 - rows.groupby("field").correct.mean()
    assert risk["date"] < risk["shop"] / 3
    found = {each["name"]: each for each in read_json(tmp_path / "audit.json")["classes"]}
    assert found["total"]["selective_risk"]["value"] == approx(risk["total"])
    assert risk["total"] < 0.03


def test_a_source_that_overstates_gets_a_map_of_its_own(tmp_path):
    table = answers(8000)
    table["confidence"] **= np.where(table.source == "phone", 0.05, 4)
    shared, own = (
        audit(tmp_path / name, table, f"calibrator={name}")
        and read_json(tmp_path / name / "metrics.json")
        for name in ("newton", "by_source")
    )
    assert own["test"]["nll"] < shared["test"]["nll"] - 0.01
    assert read_json(tmp_path / "newton/advice.json")[0]["overrides"] == [
        "calibrator.by_source=true"
    ]


def test_real_ocr_output_is_counted_as_published(real):
    path = real / "receipt_fields.csv"
    assert sum(right(read(path, confidence_scale=100))) == 3208
    assert sum(right(read(path, confidence_scale=100, match="exact"))) == 2457


@pytest.mark.simulation
def test_real_ocr_output_is_calibrated_and_half_of_it_accepted(real, tmp_path):
    options = "inputs.confidence_scale=100", "policy.unit=image", "policy.max_risk=0.15"
    found = []
    for salt in range(20):
        audit(tmp_path, real / "receipt_fields.csv", *options, f"split.salt={salt}")
        found.append(read_json(tmp_path / "metrics.json")["test"])
    means = pd.json_normalize(found).mean()
    assert means["before.ece"] == approx(0.104, abs=0.005)
    assert means["ece"] <= 0.045
    assert means["coverage"] >= 0.5
    assert means["selective_risk"] <= 0.15


def test_labels_that_a_spreadsheet_rewrote_are_named_as_the_cause(path):
    table = fields(6000)
    assert read(path, table).warnings == []
    saved = table.assign(label=table.label.str.lstrip("0"))
    [warning] = read(path, saved).warnings
    count = int(re.search(r"rewritten about ([\d,]+) of the labels", warning)[1].replace(",", ""))
    lost = (saved.label != table.label) & (table.predicted == table.label)
    assert count == approx(lost.sum(), rel=0.1)
    assert read(path, saved.assign(correct=table.predicted == table.label)).warnings == []


def test_real_labels_are_not_taken_for_rewritten_ones(real):
    assert read(real / "receipt_fields.csv", confidence_scale=100).warnings == []


def test_a_long_study_keeps_its_order(tmp_path, monkeypatch):
    monkeypatch.setattr("demur.steps.exports.ROWS_AT_ONCE", 64)
    table = fields(300)
    table.loc[400:799, "label"] = ""
    audit(tmp_path, table, "inputs.unlabelled=true")
    rows, columns = pd.read_parquet(tmp_path / "predictions.parquet"), ["image", "source", "field"]
    assert rows[columns].values.tolist() == table[table.label != ""][columns].values.tolist()
