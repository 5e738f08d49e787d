import re

import pandas as pd
import pytest
from pytest import approx

from demur.evaluation.compare import compare
from demur.evaluation.findings import Findings
from demur.evaluation.gate import Terms
from tests.samples import audit, demur_says, predictions, read_json

GOOD, POOR = predictions(3000), predictions(3000, noise=0.9)
RUNS = {
    "good": (GOOD,),
    "poor": (POOR,),
    "half": (POOR[POOR.receipt_id < "01500"].sample(frac=1, random_state=0),),
    "other": (GOOD.assign(receipt_id="x" + GOOD.receipt_id),),
    "unrelated": (predictions(3000, seed=5),),
    "good risk": (GOOD, "policy.max_risk=0.06"),
    "poor risk": (POOR, "policy.max_risk=0.06"),
    "good both": (GOOD, "policy.max_risk=0.06", "policy.reviews_per_100=80"),
    "poor both": (POOR, "policy.max_risk=0.06", "policy.reviews_per_100=80"),
    "poor missed": (POOR, "policy.max_risk=0.0001", "policy.reviews_per_100=10"),
    "good missed": (GOOD, "policy.max_risk=0.0001", "policy.reviews_per_100=10"),
    "good costs": (GOOD, "policy.max_risk=0.06", "policy.costs={fuel: 5}"),
    "poor costs": (POOR, "policy.max_risk=0.06", "policy.costs={fuel: 5}"),
    "missed": (GOOD, "policy.max_risk=0.0001"),
}


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    root = tmp_path_factory.mktemp("runs")
    for name, arguments in RUNS.items():
        audit(root / name, *arguments)
    return root


pytestmark = pytest.mark.xdist_group("compare")


@pytest.mark.parametrize(
    ("champion", "challenger", "status", "phrase", "ending"),
    [
        ("poor", "good", 0, "change in selective risk", "better"),
        ("good", "poor", 1, "wrongly accepted", "worse"),
        ("good", "good", 0, "0 receipts went", "cannot tell"),
        ("good", "half", 1, "compared on their overlap", "worse"),
        ("poor risk", "good risk", 0, "change in reviews per 100", "better"),
        ("poor both", "good both", 0, "change in reviews per 100", "better"),
        ("good both", "poor both", 1, "change in reviews per 100", "worse"),
        ("good missed", "poor missed", 1, "change in selective risk", "unfit to promote"),
        ("poor costs", "good costs", 0, "change in reviews per 100", "better"),
        ("good", "poor risk", 0, "No verdict", "budgets or units."),
        ("good", "missed", 1, "misses its budget", "budgets or units."),
    ],
)
def test_verdicts(runs, champion, challenger, status, phrase, ending):
    said = demur_says("compare", runs / champion, runs / challenger, "--markdown", runs / "c.md")
    assert said.status == status
    assert phrase in said.out
    assert said.out.endswith(f"{ending}\n")
    lines, written = said.out.splitlines(), (runs / "c.md").read_text()
    assert lines[0] == lines[-1] == written.splitlines()[0]
    assert max(map(len, lines)) <= 100
    assert "| selective risk |" in written


def test_a_terminal_gets_the_slices_that_changed_and_long_names_fit_it(runs, tmp_path):
    assert "None of the 5 slices" in demur_says("compare", runs / "good", runs / "good").out
    assert "label: fuel" in demur_says("compare", runs / "good", runs / "good", "--all").out
    audit(tmp_path, POOR.assign(image="a/very/deep/folder/" * 8 + POOR.image, source="till " * 30))
    said = demur_says("compare", runs / "good", tmp_path, "--all").out
    assert re.search(r"\nlabel: fuel .* worse\n", said)
    assert max(map(len, said.splitlines())) <= 100


@pytest.mark.parametrize(
    ("other", "message"),
    [
        ("other", "share no test receipts"),
        ("unrelated", "not the same receipts"),
        (".", "no readable"),
    ],
)
def test_refusals(runs, other, message):
    said = demur_says("compare", runs / "good", runs / other)
    assert said.status == 2
    assert message in said.err


def test_the_figures_are_each_runs_own(runs):
    result = compare(Findings(runs / "good"), Findings(runs / "poor"), Terms())
    old, new = (read_json(runs / name / "metrics.json")["test"] for name in ("good", "poor"))
    for name, change in result.figures.items():
        assert (change.a, change.b) == approx((old[name], new[name]))
    assert {(part.column, part.verdict) for part in result.slices} >= {
        ("source", "worse"),
        ("label", "worse"),
    }

    def wrongly_accepted(name):
        rows = pd.read_parquet(runs / name / "predictions.parquet")
        return set(rows.query("split == 'test' and accepted and label != predicted").receipt_id)

    assert {each.receipt_id for each in result.regressions} == wrongly_accepted(
        "poor"
    ) - wrongly_accepted("good")
