"""What the test split holds against a policy is said first, and stops it."""

import numpy as np
import pandas as pd
import pytest

from demur.evaluation.compare import challenge
from demur.evaluation.findings import Findings
from demur.evaluation.gate import Ruling, Terms
from tests.samples import audit, demur_says, predictions, read_json

LOGITS = ["logit_food", "logit_fuel", "logit_travel"]


def with_sides(table):
    sides = np.array(["calibration", "validation", "test"])
    return table.assign(split=sides[table.receipt_id.astype(int) % 3])


GOOD = with_sides(predictions(2400))
ON_TEST = GOOD.split == "test"
# Both look like GOOD on validation. One is often wrong on the test split, and one is unsure there.
RISKY, UNSURE = GOOD.copy(), GOOD.copy()
_swapped = ON_TEST & (GOOD.receipt_id.astype(int) % 4 == 0)
RISKY.loc[_swapped, LOGITS] = np.roll(GOOD.loc[_swapped, LOGITS], 1, axis=1)
UNSURE.loc[ON_TEST, LOGITS] *= 0.25


def crops():
    """Thirty crops a receipt, of which about a tenth are wrong."""
    table = predictions(4500, noise=0.6)
    return table.assign(receipt_id=table.index // 30)


@pytest.mark.parametrize(
    ("table", "budget", "words"),
    [
        (RISKY, "policy.max_risk=0.05", "receipts are wrong, on a budget of 5%"),
        (UNSURE, "policy.reviews_per_100=10", "reviews per 100 receipts, on a budget of 10"),
        (
            RISKY,
            "policy.class_max_risk={fuel: 0.1}",
            "answered 'fuel' are wrong, on a budget of 10%",
        ),
    ],
)
@pytest.mark.workflow
def test_a_budget_that_the_test_split_shows_broken(tmp_path, table, budget, words):
    good, bad = audit(tmp_path / "good", GOOD, budget), audit(tmp_path / "bad", table, budget)
    assert (good.status, bad.status, bad.out[:10]) == (0, 1, "Do not use")
    headline = bad.out.splitlines()[1]
    assert (headline[:31], words in headline) == ("BUDGET BROKEN on the test split", True)
    assert read_json(tmp_path / "bad/metrics.json")["budget_met"]
    said = demur_says("compare", tmp_path / "good", tmp_path / "bad", "--margin", "0.1")
    assert (said.status, words in " ".join(said.out.split())) == (1, True)
    assert said.out.endswith("Verdict: unfit to promote\n")
    (tmp_path / "bad/audit.json").unlink()
    assert demur_says("compare", tmp_path / "good", tmp_path / "bad", "--margin", "0.1") == said
    ranked = demur_says("rank", tmp_path / "bad", tmp_path / "good").out
    assert ranked.endswith("good is the only run that is fit to promote.\n")


@pytest.mark.workflow
def test_a_policy_that_is_mostly_wrong_because_of_its_unit(tmp_path):
    said = audit(tmp_path, crops())
    risk = read_json(tmp_path / "metrics.json")["test"]["selective_risk"]
    assert (risk > 0.8, said.status) == (True, 1)
    assert said.out.startswith(f"Do not use: most accepted answers are wrong. {risk:.1%} of")
    assert "With demur audit, add: policy.unit=image" in said.out
    assert demur_says("compare", tmp_path, tmp_path).status == 1
    assert demur_says("rank", tmp_path).status == 1
    assert audit(tmp_path, crops(), "score.split=validation").status == 1
    assert demur_says("compare", tmp_path, tmp_path).status == 1
    assert audit(tmp_path, crops(), "policy.unit=image").status == 0
    assert "unit: image" not in audit(tmp_path, predictions(600, noise=3)).out


@pytest.mark.parametrize(
    ("table", "overrides", "start", "status"),
    [
        (
            GOOD,
            [],
            "Ready: {risk:.1%} of the accepted receipts are wrong, and the reviews take 1 p",
            0,
        ),
        (predictions(2400, noise=1), [], "Needs a decision: whether so many wrong answers", 0),
        (predictions(2400, noise=1), ["policy.max_risk=0.3"], "Ready: {risk:.1%}", 0),
        (GOOD, ["score.split=validation"], "Needs a decision: whether to score", 0),
        (GOOD, ["policy.max_risk=0.0001"], "Do not use: the budget is not met", 1),
    ],
)
@pytest.mark.workflow
def test_the_summary_starts_with_the_verdict(tmp_path, table, overrides, start, status):
    said = audit(tmp_path, table, *overrides)
    metrics = read_json(tmp_path / "metrics.json")
    start = start.format(risk=metrics.get("test", {}).get("selective_risk"))
    assert ((tmp_path / "summary.txt").read_text()[: len(start)], said.status) == (start, status)


@pytest.mark.parametrize("budget", [[], ["policy.max_risk=0.4"]])
def test_a_policy_that_does_not_beat_the_commonest_class_is_not_to_be_used(tmp_path, budget):
    table = predictions(9000, noise=1.2)
    table = table[(table.label == "food") | (table.receipt_id.astype(int) % 14 == 0)]
    said = audit(tmp_path, table, *budget)
    rows = pd.read_parquet(tmp_path / "predictions.parquet").query("split == 'test'")
    usual = (rows.groupby("receipt_id").label.first() != "food").mean()
    assert (said.status, said.out[:10]) == (1, "Do not use")
    assert f"always naming the commonest class ({usual:.1%} wrong)" in said.out.splitlines()[0]
    rulings = [
        challenge(lambda: None, Findings(tmp_path), Terms(force=force)).ruling
        for force in (False, True)
    ]
    assert rulings == [Ruling.NEEDS_FORCE, Ruling.FIRST]


def test_new_mistakes_are_counted_in_images_under_unit_image(tmp_path):
    table = GOOD.assign(receipt_id=GOOD.receipt_id.where(~(ON_TEST & (GOOD.index < 90)), "one"))
    rows = table.index[table.receipt_id == "one"][:17]
    table.loc[rows, LOGITS], table.loc[rows, "label"] = [60, 0, 0], "food"
    audit(tmp_path / "old", table, "policy.unit=image")
    table.loc[rows, LOGITS] = [0, 60, 0]
    audit(tmp_path / "new", table, "policy.unit=image")
    assert "17 images went from" in demur_says("compare", tmp_path / "old", tmp_path / "new").out
