"""Receipts without labels bound the reviews, and do nothing else."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy import stats

from demur import Bundle
from tests.samples import audit, demur_says, predictions, read_json

pytestmark = pytest.mark.xdist_group("unlabelled")

EVERY = predictions(6300)
KNOWN = EVERY.receipt_id < "00300"
STUDY = EVERY.assign(label=EVERY.label.where(KNOWN, ""))
ON = "inputs.unlabelled=true"
LOGITS = ["logit_food", "logit_fuel", "logit_travel"]


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    root = tmp_path_factory.mktemp("runs")
    audit(root / "few", EVERY[KNOWN])
    audit(root / "more", STUDY.sample(frac=1, random_state=0), ON)
    return root


def summary(folder):
    return (folder / "summary.txt").read_text()


def test_the_summary_names_the_key_and_following_it_spends_the_capacity(runs):
    assert "of your review capacity is left unused" in summary(runs / "few")
    assert "inputs.unlabelled=true" in summary(runs / "few")
    assert "left unused" not in summary(runs / "more")
    assert "The guarantee is exact" in summary(runs / "more")
    assert "6,000 unlabelled receipts count" in summary(runs / "more")
    assert "fair draw" not in summary(runs / "more")


def test_the_threshold_and_the_staffing_are_those_of_validation_and_the_unlabelled(runs):
    bundle = Bundle.load(runs / "more/bundle.json")
    rows = pd.read_parquet(runs / "more/predictions.parquet")
    traffic = EVERY[~KNOWN | EVERY.image.isin(rows.image[rows.split == "validation"])]
    confidence = pd.Series(
        bundle.decide_batch(traffic[LOGITS], receipt_ids=traffic.image).confidence
    )
    lowest = np.sort(confidence.groupby(traffic.receipt_id.to_numpy()).min())
    k = int(stats.binom.ppf(0.05, len(lowest), 0.1)) - 1
    assert bundle.policy.threshold == lowest[k]
    staff_for = stats.betabinom.ppf(0.95, 1000, k + 1, len(lowest) - k)
    assert read_json(runs / "more/plan.json")["staff_for"] == staff_for
    usual = bundle.baseline.overall
    assert (usual.reviews.hits, usual.reviews.total) == (k, len(lowest))
    assert usual.risk.total == rows.query("split == 'validation' and accepted").receipt_id.nunique()


def test_they_reach_no_fit_no_split_and_no_test_figure(runs):
    few, more = (pd.read_parquet(runs / n / "predictions.parquet") for n in ("few", "more"))
    columns = ["image", "split", "label", "predicted"]
    assert (
        more.sort_values("image")[columns].to_numpy().tolist() == few[columns].to_numpy().tolist()
    )
    old, new = (read_json(runs / name / "metrics.json") for name in ("few", "more"))
    assert new["temperature"] == approx(old["temperature"])
    for name in ("accuracy", "nll", "ece", "aurc", "receipts"):
        assert new["test"][name] == approx(old["test"][name])
    assert demur_says("monitor", runs / "more", runs / "more/input.csv").status == 0


def test_they_reach_no_risk_test(tmp_path):
    budgets = ("policy.max_risk=0.2", "policy.class_max_risk={fuel: 0.3}", "policy.fuse=true")
    audit(tmp_path / "few", EVERY[KNOWN], *budgets)
    assert audit(tmp_path / "more", STUDY, ON, *budgets).status == 0
    few, more = (Bundle.load(tmp_path / name / "bundle.json").policy for name in ("few", "more"))
    assert more == few


def test_with_coarse_groups_only_those_of_validation_count_however_small(tmp_path):
    table = STUDY.assign(
        merchant=STUDY.merchant.where(STUDY.receipt_id < "04000", STUDY.receipt_id)
    )
    said = audit(tmp_path, table, ON, "split.group=merchant").out
    audit(tmp_path, table.assign(label=EVERY.label), "split.group=merchant")
    taken = pd.read_parquet(tmp_path / "predictions.parquet").split != "validation"
    out, used = (table[~KNOWN & each].receipt_id.nunique() for each in (taken, ~taken))
    assert f"{out:,} unlabelled receipts belong by their group" in said
    assert f"{used:,} unlabelled receipts count" in said


def test_minus_one_beside_one_is_a_class_and_no_blank(tmp_path):
    two = predictions(600, ("a", "b"))
    logits, labels = two[["logit_a", "logit_b"]], np.where(two.label == "a", -1, 1)
    np.savez(tmp_path / "a.npz", logits=logits, labels=labels)
    for overrides in ([], [ON]):
        said = audit(tmp_path, tmp_path / "a.npz", *overrides)
        assert (said.status, "write 0" in said.err) == (2, True)


def test_a_split_column_may_be_blank_for_them_and_training_ones_stay_out(tmp_path):
    number = STUDY.receipt_id.astype(int)
    sides = np.array(["calibration", "validation", "test"])[number % 3]
    split = np.where(KNOWN, sides, np.where(number < 400, "train", ""))
    assert "5,900 unlabelled receipts count" in audit(tmp_path, STUDY.assign(split=split), ON).out


def test_unlabelled_receipts_that_are_no_fair_draw_get_a_warning(tmp_path):
    harder = STUDY.copy()
    harder.loc[~KNOWN, LOGITS] *= 0.6
    assert "only if the unlabelled ones are a fair draw" in audit(tmp_path, harder, ON).out


def test_an_array_marks_them_with_minus_one(tmp_path):
    labels = STUDY.label.map({"food": 0, "fuel": 1, "travel": 2, "": -1})
    np.savez(tmp_path / "a.npz", logits=STUDY[LOGITS], labels=labels)
    assert f"{(~KNOWN).sum():,} unlabelled" in audit(tmp_path, tmp_path / "a.npz", ON).out


@pytest.mark.parametrize(
    ("table", "overrides", "message"),
    [
        (STUDY, [], "set inputs.unlabelled=true"),
        (STUDY.assign(label=""), [ON], "no row is labelled"),
        (STUDY.assign(label=STUDY.label.mask(STUDY.image.index == 7, "unsure")), [ON], "no answer"),
        (
            STUDY.assign(label=STUDY.label.mask(STUDY.receipt_id.duplicated(), "")),
            [ON],
            "Label all of a receipt's images, or none",
        ),
    ],
)
def test_refusals(tmp_path, table, overrides, message):
    said = audit(tmp_path, table, *overrides)
    assert (said.status, message in said.err) == (2, True)
