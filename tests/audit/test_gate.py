"""What the test split holds against a policy is said first, and stops it."""

import numpy as np
import pandas as pd
import pytest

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
def test_a_budget_that_the_test_split_shows_broken(tmp_path, table, budget, words):
    good, bad = audit(tmp_path / "good", GOOD, budget), audit(tmp_path / "bad", table, budget)
    assert (good.out[:10], good.status, bad.status) == ("Budget met", 0, 1)
    headline = bad.out.splitlines()[0]
    assert (headline[:31], words in headline) == ("BUDGET BROKEN on the test split", True)
    assert read_json(tmp_path / "bad/metrics.json")["budget_met"]
    said = demur_says("compare", tmp_path / "good", tmp_path / "bad", "--margin", "0.1")
    assert (said.status, words in said.out) == (1, True)
    assert said.out.endswith("Verdict: unfit to promote\n")
    (tmp_path / "bad/audit.json").unlink()
    assert demur_says("compare", tmp_path / "good", tmp_path / "bad", "--margin", "0.1") == said
    ranked = demur_says("rank", tmp_path / "bad", tmp_path / "good").out
    assert ranked.endswith("good is the only run that is fit to promote.\n")


def test_a_policy_that_is_mostly_wrong_because_of_its_unit(tmp_path):
    said = audit(tmp_path, crops())
    risk = read_json(tmp_path / "metrics.json")["test"]["selective_risk"]
    assert (risk > 0.8, said.status) == (True, 1)
    assert said.out.startswith(f"MOST ACCEPTED ANSWERS ARE WRONG. {risk:.1%} of the accepted")
    assert "put `unit: image` under policy" in said.out
    assert demur_says("compare", tmp_path, tmp_path).status == 1
    assert demur_says("rank", tmp_path).status == 1
    assert audit(tmp_path, crops(), "score.split=validation").status == 1
    assert demur_says("compare", tmp_path, tmp_path).status == 1
    assert audit(tmp_path, crops(), "policy.unit=image").status == 0
    assert "unit: image" not in audit(tmp_path, predictions(600, noise=3)).out


def test_the_headline_gives_the_error_rate_without_an_error_budget(tmp_path):
    headline = audit(tmp_path, GOOD).out.splitlines()[0]
    risk = read_json(tmp_path / "metrics.json")["test"]["selective_risk"]
    assert headline.endswith(f"{risk:.1%} of the accepted receipts are wrong.")


def test_new_mistakes_are_counted_in_images_under_unit_image(tmp_path):
    table = GOOD.assign(receipt_id=GOOD.receipt_id.where(~(ON_TEST & (GOOD.index < 90)), "one"))
    rows = table.index[table.receipt_id == "one"][:17]
    table.loc[rows, LOGITS], table.loc[rows, "label"] = [60, 0, 0], "food"
    audit(tmp_path / "old", table, "policy.unit=image")
    table.loc[rows, LOGITS] = [0, 60, 0]
    audit(tmp_path / "new", table, "policy.unit=image")
    assert "17 images went from" in demur_says("compare", tmp_path / "old", tmp_path / "new").out


def test_each_remedy_is_in_whole_receipts_and_enough_by_itself(tmp_path):
    budget = {"reviews_per_100": 2, "max_risk": 0.03}
    out = audit(tmp_path, GOOD, *(f"policy.{k}={v}" for k, v in budget.items())).out
    assert "Any one of these is enough by itself" in out
    lines = pd.Series(out.splitlines()).str.extract(r"^- .*Put `(\w+): ([\d.]+)`").dropna()
    assert lines[0].tolist() == list(budget)
    assert f"{10 * float(lines[1].iloc[0]):.0f} reviews in every 1,000 receipts" in out
    assert f"allow {100 * float(lines[1].iloc[1]):g}% of the accepted receipts" in out
    for key, value in lines.to_numpy():
        changed = budget | {key: value}
        assert audit(tmp_path, GOOD, *(f"policy.{k}={v}" for k, v in changed.items())).status == 0
    hopeless = audit(tmp_path, GOOD, "policy.max_risk=0.0001", "policy.reviews_per_100=5").out
    assert "no number of reviews can be shown to reach 0.01%, short of reviewing every" in hopeless
