"""Choosing among versions: the ranking, the margin and degraded images."""

import json
import re
import shutil

import numpy as np
import pytest
from pytest import approx

from demur.evaluation.compare import Contender, compare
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
    assert demur_says("rank", runs / "good").status == 2


def test_two_runs_rank_as_they_compare_and_more_widen_the_intervals(runs):
    good, near, poor = (Contender.load(runs / name, name) for name in ("good", "near", "poor|*"))
    change, behind = compare(good, poor).change, rank([good, poor]).entries[1].standing.behind
    assert (behind.value, behind.low, behind.high) == approx(
        (change.change, change.low, change.high)
    )
    few, many = (rank([good, *[poor] * n]).entries for n in (1, 5))
    assert many[1].standing.behind.high > few[1].standing.behind.high
    assert many[0].deciding.high > few[0].deciding.high
    assert rank([near, good]).receipts == compare(near, good).receipts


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

    assert re.search(r"About [\d,]+ more test receipts .* cannot tell\n$", said("near").out)
    assert "no practical number" in said("good").out
    good, poor = (Contender.load(runs / name, name) for name in ("good", "poor|*"))
    highest = compare(good, poor).change.high
    assert said("poor|*", "--margin", highest * 0.99).status == 1
    passed = said("poor|*", "--margin", f"{highest * 101}%")
    assert (passed.status, passed.out[-27:]) == (0, "Verdict: within the margin\n")
    assert "such as 0.005" in said("near", "--margin", "0.5").err


def test_a_challenger_that_is_worse_on_degraded_images_is_flagged(runs, tmp_path):
    policy = read_json(runs / "good/audit.json")["splits"]["test"]["policy"]
    for name, wrong in (("old", (30, 100, 100)), ("new", (30, 300, 105))):
        conditions = [
            {"name": kind, "policy": policy | {"wrongly_accepted": count}}
            for kind, count in zip(("clean", "blur 8%", "dim"), wrong, strict=True)
        ]
        folder = shutil.copytree(runs / "good", tmp_path / name)
        (folder / "stress.json").write_text(json.dumps({"conditions": conditions}))
    out = demur_says("compare", tmp_path / "old", tmp_path / "new").out
    per_100 = [f"{100 * count / policy['receipts']:.1f}" for count in (100, 300)]
    assert re.search(f"blur 8% +{per_100[0]} to {per_100[1]} .* WORSE\ndim [^W]*\n\n", out)
    assert "accepts more wrong answers under blur 8%." in out
    assert "WORSE" not in demur_says("compare", tmp_path / "new", tmp_path / "old").out
