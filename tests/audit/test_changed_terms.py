"""Verdicts when the costs, the classes or the labels change between two runs."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx

from demur.evaluation.compare import challenge, compare
from demur.evaluation.findings import Findings
from demur.evaluation.gate import Ruling, Terms
from tests.samples import audit, demur_says, predictions

pytestmark = pytest.mark.xdist_group("changed terms")

CLASSES = ("food", "fuel", "travel", "other")
V1, POOR = predictions(3000, CLASSES), predictions(3000, CLASSES, noise=1.2)
FUEL = V1.label == "fuel"
# It takes three in five fuel receipts for food.
FOOLED = V1.copy()
FOOLED.loc[FUEL & (V1.receipt_id.astype(int) % 5 < 3), "logit_food"] += 60
CORRECTED = V1.receipt_id.astype(int) % 40 == 0
SPLIT_OFF = (V1.label == "other") & (V1.receipt_id.astype(int) % 2 == 0)
DEAR, RISK = "policy.costs={fuel: 50}", "policy.max_risk=0.04"
RUNS = {
    "v1": (V1,),
    "renamed": (FOOLED.replace("fuel", "petrol").rename(columns={"logit_fuel": "logit_petrol"}),),
    "fooled": (FOOLED,),
    "merged": (V1.assign(label=V1.label.mask(FUEL, "travel")),),
    "split": (
        V1.assign(
            label=V1.label.mask(SPLIT_OFF, "date"),
            logit_date=V1.logit_other + np.where(SPLIT_OFF, 9, -9),
        ),
    ),
    "corrected": (V1.assign(label=V1.label.mask(CORRECTED, "food")),),
    "poor": (POOR,),
    "costs": (POOR, DEAR),
    "other costs": (POOR, "policy.costs={food: 50}"),
    "risk": (V1, RISK),
    "poor risk costs": (predictions(3000, CLASSES, noise=0.5), RISK, DEAR),
}


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    root = tmp_path_factory.mktemp("runs")
    for name, arguments in RUNS.items():
        audit(root / name, *arguments)
    return root


def ruling(champion, challenger, **terms):
    return challenge(lambda: Findings(champion), Findings(challenger), Terms(**terms)).ruling


def rows_of(folder):
    return pd.read_parquet(folder / "predictions.parquet").query("split == 'test'")


def test_adopting_costs_is_judged_on_cost_with_both_runs_priced_alike(runs):
    result = compare(Findings(runs / "poor"), Findings(runs / "costs"), Terms())
    for folder, found in zip(("poor", "costs"), result.alone["cost_per_100"], strict=True):
        rows = rows_of(runs / folder)
        wrong = rows.accepted & (rows.label != rows.predicted)
        cost = wrong * np.where(rows.predicted == "fuel", 50, 1)
        assert found == approx(100 * cost.groupby(rows.receipt_id).max().mean())
    assert (result.judgement.deciding, result.judgement.verdict) == ("cost_per_100", "better")
    assert ruling(runs / "poor", runs / "costs") is Ruling.EARNED
    for order in (("poor", "costs"), ("costs", "poor")):
        said = demur_says("rank", *(runs / name for name in order)).out
        assert said.endswith("/costs is the best, by more than chance explains.\n")


@pytest.mark.parametrize(
    ("champion", "challenger", "why"),
    [
        ("costs", "poor", "costs were dropped or changed"),
        ("costs", "other costs", "costs were dropped or changed"),
        ("risk", "poor risk costs", "trades reviews against cost"),
        ("v1", "renamed", "--label-map"),
        ("v1", "merged", "--label-map"),
        ("v1", "split", "--label-map"),
    ],
)
def test_no_verdict(runs, champion, challenger, why):
    said = demur_says("compare", runs / champion, runs / challenger)
    last = said.out.splitlines()[-1]
    assert (said.status, last[:10], why in last) == (0, "No verdict", True)
    assert ruling(runs / champion, runs / challenger, margin=0.1) is Ruling.NEEDS_ALLOWING
    assert ruling(runs / champion, runs / challenger, allow_unclear=True) is Ruling.ALLOWED


def test_a_renamed_class_is_named_and_once_mapped_is_judged_as_if_it_had_kept_its_name(runs):
    said = demur_says("compare", runs / "v1", runs / "renamed").out
    assert ("v1 has 'fuel'" in said, "renamed has 'petrol'" in said) == (True, True)
    kept = demur_says("compare", runs / "v1", runs / "fooled")
    mapped = demur_says("compare", runs / "v1", runs / "renamed", "--label-map", "petrol=fuel")
    assert (mapped.status, mapped.out[-6:]) == (1, "worse\n")
    assert mapped.out.split("\n\n")[2:] == kept.out.split("\n\n")[2:]
    assert ruling(runs / "v1", runs / "renamed", label_map={"petrol": "fuel"}) is Ruling.WORSE
    ranked = demur_says("rank", runs / "v1", runs / "renamed", "--label-map", "fuel=petrol")
    assert ranked.out.endswith("v1 is the best, by more than chance explains.\n")


@pytest.mark.parametrize(("other", "pair"), [("split", "date=other"), ("merged", "fuel=travel")])
def test_split_and_merged_classes_get_a_verdict_on_common_classes(runs, other, pair):
    said = demur_says("compare", runs / "v1", runs / other, "--label-map", pair).out
    assert f"the same {rows_of(runs / 'v1').receipt_id.nunique():,} test receipts" in said
    assert "Verdict: " in said


def test_a_map_that_names_no_class_is_refused(runs):
    said = demur_says("compare", runs / "v1", runs / "renamed", "--label-map", "Petrol=fuel")
    assert (said.status, "names 'Petrol', but" in said.err) == (2, True)


def test_corrected_receipts_stay_in_and_both_runs_are_judged_by_the_later_labels(runs):
    result = compare(Findings(runs / "v1"), Findings(runs / "corrected", "v2"), Terms())
    old, new = rows_of(runs / "v1"), rows_of(runs / "corrected")
    receipts = old.assign(wrong=old.predicted != new.label).query("accepted").groupby("receipt_id")
    assert result.receipts == new.receipt_id.nunique()
    assert result.alone["selective_risk"][0] == approx(receipts.wrong.any().mean())
    assert result.alone["nll"][0] == approx(old.nll[old.label == new.label].mean())
    assert "judged by those of v2" in result.notes[0]


def test_costs_on_cifar_are_promoted(tmp_path, real):
    audit(tmp_path / "flat", real / "cifar10_resnet20.npz")
    audit(tmp_path / "costs", real / "cifar10_resnet20.npz", "policy.costs={3: 20}")
    assert ruling(tmp_path / "flat", tmp_path / "costs") is Ruling.EARNED
    assert ruling(tmp_path / "costs", tmp_path / "flat") is Ruling.NEEDS_ALLOWING
