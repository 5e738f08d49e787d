"""Choosing among versions: the ranking, the margin and degraded images."""

import json
import re
import shutil

import numpy as np
import pytest
from pytest import approx

from demur.evaluation.compare import compare
from demur.evaluation.findings import Findings
from demur.evaluation.gate import Terms
from demur.evaluation.rank import rank
from demur.statistics.best import standings
from demur.statistics.paired import difference, growth_needed, ratio
from tests.samples import audit, demur_says, predictions, read_json
from tests.simulation import DRAWS, at_most

pytestmark = pytest.mark.xdist_group("rank")


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    root = tmp_path_factory.mktemp("runs")
    for name, noise in {"good": 0, "near": 0.15, "poor|*": 0.9}.items():
        table = predictions(3000, noise=noise)
        audit(root / name, table[table.receipt_id >= "00100"] if name == "near" else table)
    audit(root / "other budget", predictions(3000), "policy.reviews_per_100=20")
    audit(root / "other unit", predictions(3000), "policy.unit=image")
    audit(root / "other receipts", table.assign(receipt_id="x" + table.receipt_id))
    audit(root / "other classes", predictions(3000, classes=("food", "petrol", "travel")))
    return root


def test_a_ranking_says_which_runs_cannot_be_told_from_the_best(runs):
    folders = [runs / name for name in ("poor|*", "near", "good")]
    said = demur_says("rank", *folders, "--markdown", runs / "rank.md")
    rows = [line for line in said.out.splitlines() if re.match(r"/\S+  ", line)]
    ends = ["best here", "cannot be told from the best", "worse than the best"]
    assert [row.endswith(end) for row, end in zip(rows, ends, strict=True)] == [True] * 3
    assert rows[2].startswith(str(folders[0]))
    shared = read_json(runs / "near/metrics.json")["test"]["receipts"]
    assert (said.status, f"the same {shared:,} test receipts" in said.out) == (0, True)
    assert r"poor\|\* |" in (runs / "rank.md").read_text()
    assert "No ranking" in demur_says("rank", runs / "good", runs / "other budget").out


@pytest.mark.parametrize(
    ("odd", "why"),
    [
        ("other budget", "different budgets or units"),
        ("other unit", "different budgets or units"),
        ("other receipts", "share no test receipts"),
        ("other classes", "--label-map"),
    ],
)
def test_one_odd_run_does_not_stop_the_others_from_being_ranked(runs, odd, why):
    three = [runs / name for name in ("poor|*", "near", "good")]
    table = demur_says("rank", *three).out.split("\n\n")[-2]
    for named in ([runs / odd, *three], [*three, runs / odd]):
        said = demur_says("rank", *named)
        *_, ranked, apart, last = said.out.split("\n\n")
        assert (said.status, ranked, "did best here" in last) == (0, table, True)
        assert re.match(f"{runs / odd} .* is not ranked.*{why}", apart)


def test_unfit_runs_do_not_crowd_out_the_fit_one(runs, tmp_path):
    for name, noise in (("a", 0), ("b", 0.5)):
        audit(tmp_path / name, predictions(3000, noise=noise), "policy.max_risk=0.0001")
    said = demur_says("rank", tmp_path / "a", tmp_path / "b", runs / "good")
    assert (said.status, "good is the only run that is fit" in " ".join(said.out.split())) == (
        0,
        True,
    )


def test_a_run_that_is_named_twice_is_listed_once_and_a_lone_run_is_no_error(runs, tmp_path):
    good, copy = runs / "good", shutil.copytree(runs / "good", tmp_path / "copy")
    once = demur_says("rank", good, runs / "poor|*").out
    twice = demur_says("rank", good, runs / "poor|*", copy).out
    assert twice == f"{copy} repeats a result, which is listed once.\n\n{once}"
    for said in (demur_says("rank", good), demur_says("rank", good, good)):
        assert (said.status, "cannot be told" in said.out) == (0, False)
        assert said.out.endswith(f"{good} is the only run that is fit to promote.\n")


def test_two_runs_rank_as_they_compare_and_more_widen_the_intervals(runs):
    good, near, poor = (Findings(runs / name) for name in ("good", "near", "poor|*"))
    change = compare(near, poor, Terms()).judgement.change
    few, many = rank([near, poor], {}), rank([near, poor, good], {})
    behind = few.entries[-1].standing.behind
    assert (behind.value, behind.low, behind.high) == approx(
        (change.change, change.low, change.high)
    )
    assert many.entries[-1].deciding.high > few.entries[-1].deciding.high
    assert many.entries[-1].standing.behind.high > behind.high
    assert many.receipts == few.receipts == compare(near, good, Terms()).receipts


def errors(random, rates, receipts):
    """Runs that find the same receipts hard, each with its own luck."""
    hard = 2 * random.random(receipts)
    wrong = random.random((len(rates), receipts)) < np.outer(rates, hard)
    return [ratio(1.0 * row, np.ones(receipts)) for row in wrong]


@pytest.mark.parametrize("rates", [[0.05] * 6, [0.04, 0.045, 0.05, 0.05, 0.12]])
@pytest.mark.simulation
def test_the_gaps_to_the_best_are_covered_together(rates):
    random, missed, lost, found = np.random.default_rng(0), [], [], []
    for _ in range(DRAWS):
        placed = standings(errors(random, rates, 800))
        gaps = zip(placed, np.subtract(rates, min(rates)), strict=True)
        missed.append(not all(each.behind.low <= gap <= each.behind.high for each, gap in gaps))
        lost.append(not placed[0].could_be_best)
        found.append(not placed[-1].could_be_best)
    assert at_most(missed, 0.05)
    assert at_most(lost, 0.05)
    assert (np.mean(found) > 0.95) == (rates[-1] > 0.1)


def test_the_receipts_that_would_decide_it_do_so_four_times_in_five():
    random, rates = np.random.default_rng(0), [0.05, 0.07]
    pilot = difference(*errors(random, rates, 400_000))
    receipts = round(400_000 * growth_needed(pilot, 0) * (pilot.change / 0.02) ** 2)
    decided = [difference(*errors(random, rates, receipts)).low > 0 for _ in range(DRAWS)]
    assert np.mean(decided) == approx(0.8, abs=0.04)


def test_a_margin_passes_what_is_shown_to_be_no_worse_than_that(runs):
    def said(challenger, *margin):
        return demur_says("compare", runs / "good", runs / challenger, *margin)

    assert re.search(r"(?s)About [\d,]+ more test receipts .* cannot tell\n$", said("near").out)
    assert "no practical number" in said("good").out
    result = compare(Findings(runs / "good"), Findings(runs / "poor|*"), Terms())
    highest = result.judgement.change.high
    assert said("poor|*", "--margin", highest * 0.99).status == 1
    passed = said("poor|*", "--margin", f"{highest * 101}%")
    assert (passed.status, passed.out[-27:]) == (0, "Verdict: within the margin\n")
    assert "such as 0.005" in said("near", "--margin", "0.5").err


def test_a_challenger_that_is_worse_on_degraded_images_is_flagged(runs, tmp_path):
    policy = read_json(runs / "good/audit.json")["splits"]["test"]["policy"]
    for name, wrong in (("old", (30, 100, 100)), ("new", (30, 300, 105))):
        conditions = [
            {"name": kind, "policy": policy | {"wrongly_accepted": count}}
            | {"mean_confidence": 0.9, "confidently_wrong": False, "over_capacity": False}
            for kind, count in zip(("clean", "blur 8%", "dim"), wrong, strict=True)
        ]
        folder = shutil.copytree(runs / "good", tmp_path / name)
        (folder / "stress.json").write_text(json.dumps({"conditions": conditions, "skipped": ""}))
    out = demur_says("compare", tmp_path / "old", tmp_path / "new").out
    per_100 = [f"{100 * count / policy['receipts']:.1f}" for count in (100, 300)]
    assert re.search(f"blur 8% +{per_100[0]} to {per_100[1]} .* WORSE\ndim [^W]*\n\n", out)
    assert "accepts more wrong answers under blur 8%." in out
    assert "WORSE" not in demur_says("compare", tmp_path / "new", tmp_path / "old").out
