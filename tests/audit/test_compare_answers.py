"""Verdicts on models that give an answer and one confidence: a class, or the values of fields."""

import re

import numpy as np
import pandas as pd
import pytest
import scipy
from pytest import approx

from demur.evaluation.compare import challenge, compare
from demur.evaluation.findings import Findings
from demur.evaluation.gate import Ruling, Terms
from demur.evaluation.rank import one_answer_risk
from tests.samples import audit, demur_says, fields, predictions, read_json

pytestmark = [pytest.mark.workflow, pytest.mark.xdist_group("compare answers")]


def as_vendor(table):
    """The same model's likeliest class, with its confidence in whole percent."""
    logits = table.filter(like="logit_")
    confidence = (100 * scipy.special.softmax(logits / 2, axis=1).max(axis=1)).round()
    named = logits.idxmax(axis=1).str.removeprefix("logit_")
    return table.drop(columns=logits.columns).assign(predicted=named, confidence=confidence)


CLASSES = ("food", "fuel", "day_trip")
OWN, PERCENT = predictions(1500, CLASSES), "inputs.confidence_scale=100"
VENDOR, POOR = as_vendor(OWN), as_vendor(predictions(1500, CLASSES, noise=1.2))
SHOUTED = {"food": "FOOD", "fuel": "Fuel", "day_trip": "Day Trip"}
SOME = np.arange(len(VENDOR)) % 30 == 0

OCR = fields(900)
RIGHT, ROW = OCR.predicted == OCR.label, np.arange(len(OCR))
# It confidently misreads a fifth of the totals and of the dates.
SPOILT = OCR.field.isin(["total", "date"]) & (ROW // 4 % 5 == 0)
BAD = OCR.assign(predicted=OCR.predicted.mask(SPOILT, "?" + OCR.label))
CAPITALS = OCR.assign(predicted=OCR.predicted.mask(ROW % 40 == 3, OCR.predicted.str.swapcase()))
LENIENT = OCR.predicted.str.replace(",", ".").str.rstrip(".") == OCR.label
CORRECTED = (ROW % 50 == 0) & RIGHT
DASHES = {"/": "-"}
TAX = OCR[OCR.field == "total"].assign(field="tax")
BY_FIELD = ("policy.unit=image", "policy.reviews_per_100=40")
RISK = ("policy.unit=image", "policy.max_risk=0.06")
RUNS = {
    "own": (OWN,),
    "fused": (OWN, "policy.fuse=true"),
    "wider": (OWN.assign(logit_pharmacy=-30.0),),
    "vendor": (VENDOR, PERCENT),
    "poor": (POOR, PERCENT),
    "shouted": (POOR.replace(SHOUTED), PERCENT),
    "silent": (POOR.assign(predicted=POOR.predicted.mask(SOME, "no answer")), PERCENT),
    "narrower": (POOR[POOR.label != "fuel"].replace({"predicted": {"fuel": "food"}}), PERCENT),
    "renamed": (POOR.replace("fuel", "petrol"), PERCENT),
    "answers renamed": (POOR.replace({"predicted": {"fuel": "petrol"}}), PERCENT),
    "mixed case": (
        VENDOR.assign(predicted=VENDOR.predicted.mask(SOME, VENDOR.predicted.str.upper())),
        *(PERCENT, "inputs.match=exact"),
    ),
    "near names": (VENDOR.replace({"fuel": "day-trip"}), PERCENT),
    "ocr": (OCR, *BY_FIELD),
    "bad": (BAD, *BY_FIELD),
    "bad, no images": (BAD.drop(columns="image").sample(frac=1, random_state=0), *BY_FIELD),
    "exact": (CAPITALS, *BY_FIELD, "inputs.match=exact"),
    "loose": (CAPITALS, *BY_FIELD),
    "lenient": (OCR.assign(correct=LENIENT), *BY_FIELD),
    "only judged": (OCR.assign(correct=LENIENT).drop(columns="label"), *BY_FIELD),
    "bad judged": (BAD.assign(correct=LENIENT & ~SPOILT), *BY_FIELD),
    "corrected": (OCR.assign(label=OCR.label.mask(CORRECTED, "other")), *BY_FIELD),
    "unrelated": (fields(900, seed=1), *BY_FIELD),
    "amount": (BAD.replace({"field": {"total": "amount", "date": "Date"}}), *BY_FIELD),
    "tax": (pd.concat([BAD, TAX]), *BY_FIELD),
    "dashes": (BAD.replace({"predicted": DASHES, "label": DASHES}, regex=True), *BY_FIELD),
    "risk": (CAPITALS, *RISK),
    "risk exact": (CAPITALS, *RISK, "inputs.match=exact"),
    "risk lenient": (CAPITALS.assign(correct=LENIENT), *RISK),
    "receipts": (OCR, "policy.costs={total: 5}"),
    "bad receipts": (BAD, "policy.costs={total: 5}"),
}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """Each is audited when it is first asked for."""
    root = tmp_path_factory.mktemp("runs")

    def folder(name):
        if not (root / name).exists():
            assert (said := audit(root / name, *RUNS[name])).status < 2, said.err
        return root / name

    return folder


def compared(run, champion, challenger, **label_map):
    both = (Findings(run(name), name) for name in (champion, challenger))
    return compare(*both, Terms(label_map=label_map))


def scored(folder):
    return pd.read_parquet(folder / "predictions.parquet").query("split == 'test'")


@pytest.mark.parametrize(
    ("better", "worse"),
    [
        ("own", "poor"),
        ("fused", "poor"),
        ("vendor", "poor"),
        ("own", "shouted"),
        ("vendor", "shouted"),
        ("own", "silent"),
        ("wider", "poor"),
        ("ocr", "bad"),
        ("ocr", "bad, no images"),
        ("only judged", "bad"),
        ("only judged", "bad judged"),
        ("receipts", "bad receipts"),
    ],
)
def test_the_clearly_worse_model_is_worse_in_every_command(run, better, worse):
    good, poor = run(better), run(worse)
    for order, status, verdict in (((good, poor), 1, "worse"), ((poor, good), 0, "better")):
        said = demur_says("compare", *order, "--markdown", good.parent / "c.md")
        assert (said.status, said.out.splitlines()[-1]) == (status, f"Verdict: {verdict}")
        assert max(map(len, said.out.splitlines())) <= 100
        best = f"{good} is the best, by more than chance explains.\n"
        assert demur_says("rank", *order).out.endswith(best)
    assert challenge(lambda: Findings(good), Findings(poor), Terms()).ruling is Ruling.WORSE
    assert challenge(lambda: Findings(poor), Findings(good), Terms()).ruling is Ruling.EARNED


@pytest.mark.parametrize(
    "name", ["vendor", "mixed case", "near names", "ocr", "only judged", "lenient", "receipts"]
)
def test_a_run_beside_itself_has_its_own_figures_and_cannot_be_told_apart(run, name):
    result, own = compared(run, name, name), read_json(run(name) / "metrics.json")["test"]
    assert (result.judgement.verdict, result.regressions, result.notes) == ("cannot tell", [], [])
    for key in own.keys() & result.alone.keys():
        assert result.alone[key] == approx((own[key], own[key]))


def test_beside_a_vendor_the_nll_of_both_is_that_of_being_right(run):
    rows = scored(run("own"))
    given = np.where(rows.predicted == rows.label, rows.confidence, 1 - rows.confidence)
    vendor = read_json(run("vendor") / "metrics.json")["test"]["nll"]
    assert compared(run, "own", "vendor").alone["nll"] == approx((-np.log(given).mean(), vendor))
    assert -np.log(given).mean() < rows.nll.mean()
    assert "NLL of being right" in demur_says("compare", run("vendor"), run("own")).out
    assert "being right" not in demur_says("compare", run("fused"), run("own")).out


def test_beside_a_fused_run_a_vendor_is_judged_by_its_surest_photo(run):
    rows = scored(run("vendor")).query("accepted").sort_values(["confidence", "image"])
    surest = rows.groupby("receipt_id").last()
    risk = (surest.predicted != surest.label).mean()
    assert compared(run, "fused", "vendor").alone["selective_risk"][1] == approx(risk)
    assert one_answer_risk(Findings(run("vendor")), "test") == approx(risk)


def test_spelling_changes_no_figure_and_a_class_that_a_study_never_met_blocks_nothing(run):
    assert compared(run, "own", "shouted").figures == compared(run, "own", "poor").figures
    assert compared(run, "own", "narrower").judgement.verdict == "worse"
    joined = compared(run, "shouted", "own", fuel="food")
    assert joined.figures == compared(run, "poor", "own", fuel="food").figures


def test_classes_are_matched_by_one_rule(run):
    result = compared(run, "vendor", "mixed case")
    assert result.figures["accuracy"].change == 0
    assert "count right answers in different ways" in result.notes[0]


@pytest.mark.parametrize("champion", ["own", "vendor"])
@pytest.mark.parametrize(
    ("renamed", "why"), [("renamed", "has 'petrol'"), ("answers renamed", "'petrol' for 'fuel'")]
)
def test_a_renamed_class_gets_no_verdict_until_it_is_mapped(run, champion, renamed, why):
    for order in ((champion, renamed), (renamed, champion)):
        result = compared(run, *order)
        assert (result.judgement.verdict, why in " ".join(result.notes)) == (None, True)
    mapped = compared(run, champion, renamed, petrol="fuel")
    assert mapped.judgement.verdict == "worse"
    assert mapped.figures["accuracy"] == compared(run, champion, "poor").figures["accuracy"]


def test_slices_and_regressions_go_by_field(run):
    result = compared(run, "ocr", "bad")
    assert {part.value for part in result.slices if part.column == "field"} == {*OCR.field}
    worse = {part.value for part in result.slices if part.verdict == "worse"}
    assert worse & {*OCR.field} == {"total", "date"}
    old, new = (
        {*scored(run(name)).query("accepted and not correct")[["image", "field"]].itertuples(False)}
        for name in ("ocr", "bad")
    )
    assert {(each.image, each.field) for each in result.regressions} == new - old
    assert compared(run, "ocr", "bad, no images").figures == result.figures
    said = " ".join(demur_says("compare", run("bad"), run("ocr"), "--all").out.split())
    assert "by field, 95% assurance" in said and "counted in fields" in said
    assert not re.search("images|class|None", said)


def test_costs_name_fields(run):
    rows = scored(run("bad receipts"))
    cost = (rows.accepted & ~rows.correct) * np.where(rows.field == "total", 5, 1)
    found = compared(run, "receipts", "bad receipts").alone["cost_per_100"][1]
    assert found == approx(100 * cost.groupby(rows.receipt_id).max().mean())


@pytest.mark.parametrize(
    ("champion", "challenger", "as_in"),
    [
        ("loose", "exact", "exact"),
        ("exact", "loose", "loose"),
        ("ocr", "lenient", "ocr"),
        ("lenient", "ocr", "ocr"),
        ("ocr", "only judged", "ocr"),
        ("only judged", "lenient", "lenient"),
        ("ocr", "corrected", "corrected"),
    ],
)
def test_the_same_values_are_judged_alike_whatever_each_study_said(
    run, champion, challenger, as_in
):
    result = compared(run, champion, challenger)
    assert result.alone["accuracy"] == approx([scored(run(as_in)).correct.mean()] * 2)
    assert result.judgement.verdict == "cannot tell"
    assert len(result.notes) == (champion != "only judged")


@pytest.mark.parametrize("other", ["risk exact", "risk lenient"])
def test_an_error_budget_under_two_rules_gets_no_verdict(run, other):
    for order in (("risk", other), (other, "risk")):
        said = demur_says("compare", *map(run, order)).out
        assert said.splitlines()[-1].startswith("No verdict: an error budget is stricter")
    assert compared(run, other, other).judgement.verdict == "cannot tell"


@pytest.mark.parametrize(("other", "way_out"), [("amount", "amount=total"), ("tax", "tax=null")])
def test_other_fields_get_no_verdict_until_they_are_mapped(run, other, way_out):
    said = demur_says("compare", run("ocr"), run(other)).out
    assert said.splitlines()[-1].startswith("No verdict: the fields differ: --label-map")
    assert f"'{other}', which not every run has as a field" in " ".join(said.split())
    assert "is not ranked: the fields differ" in demur_says("rank", run(other), run("ocr")).out
    mapped = demur_says("compare", run("ocr"), run(other), "--label-map", way_out).out
    assert mapped.endswith("Verdict: worse\n")
    accuracy = [scored(run(name)).correct.mean() for name in ("ocr", "bad")]
    assert re.search(r"accuracy +{:.2%} +{:.2%}".format(*accuracy), mapped)


def test_a_field_whose_labels_are_written_in_another_way_gets_no_verdict_until_it_is_left_out(run):
    result = compared(run, "ocr", "dashes")
    assert result.judgement.verdict is None
    assert result.notes == ["Most labels of 'date' differ between the runs."]
    said = demur_says("compare", run("ocr"), run("dashes"), "--label-map", "date=null").out
    assert said.endswith("Verdict: worse\n")


@pytest.mark.parametrize(
    ("other", "more", "message"),
    [
        ("own", (), "reads the values of fields, and"),
        ("vendor", (), "names a class, so they cannot be compared"),
        ("unrelated", (), "fields that the runs share have other labels"),
        ("bad", ("--label-map", "14.20=14,20"), "but the runs' fields are 'date'"),
    ],
)
def test_refusals(run, other, more, message):
    for order in (("ocr", other), (other, "ocr")):
        said = demur_says("compare", *map(run, order), *more)
        assert (said.status, message in said.err) == (2, True)


@pytest.mark.parametrize("corrected", [str.lower, "{}!".format], ids=["respelt", "corrected"])
def test_a_field_that_repeats_in_a_receipt_is_paired_in_any_order(tmp_path, corrected):
    lines = fields(500).assign(field="line").drop(columns="image")
    audit(tmp_path / "a", lines, "policy.unit=image", "policy.reviews_per_100=40")
    lines["label"] = lines.label.mask(lines.index % 44 == 3, lines.label.map(corrected))
    audit(tmp_path / "b", lines[::-1], "policy.unit=image", "policy.reviews_per_100=40")
    found = compare(Findings(tmp_path / "a"), Findings(tmp_path / "b"), Terms())
    old, new = found.alone["accuracy"]
    assert old == new == read_json(tmp_path / "b/metrics.json")["test"]["accuracy"]
