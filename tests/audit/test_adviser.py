"""Every line that demur prescribes is applied. The budget must hold, and the figures come out."""

import re
import shlex
from textwrap import dedent

import numpy as np
import pytest
from pytest import approx

from demur.pipeline.template import template_root
from demur.steps import trials
from demur.steps.configure import from_overrides, from_params
from tests.samples import audit, predictions, read_json

SOURCES = {"phone": (0.57, 1.0), "scanner": (0.4, 4.0), "kiosk: café": (0.03, 2.0)}
PLAIN = predictions(2400, sources=SOURCES)
BIASED = PLAIN.assign(logit_food=PLAIN.logit_food + 8)
BAD_SOURCE = PLAIN.assign(label=PLAIN.label.mask(PLAIN.source == "kiosk: café", "fuel"))
FEW_LABELS = BIASED.assign(label=BIASED.label.where(BIASED.receipt_id < "00900", ""))
BOTH = "policy.reviews_per_100=3 policy.max_risk=0.02"


def follow(folder, table, overrides):
    """The advice, once each entry has been applied and has kept its word."""
    said = audit(folder / "now", table, *overrides).out
    advice, conf = read_json(folder / "now/advice.json"), template_root() / "conf"
    typed = re.findall(r"With demur audit, add: (.*)", said)
    assert [*map(shlex.split, typed)] == [each["overrides"] for each in advice]
    assert not re.search(r"\b(put|try) `", said, re.I)
    before = read_json(folder / "now/bundle.json")["policy"]["budget"]
    blocks = re.findall(r"In params.yaml, set:\n((?:    .*\n)+)", said)
    for each, block in zip(advice, blocks, strict=True):
        audit(folder / "then", table, *overrides, *each["overrides"])
        metrics, promised = read_json(folder / "then/metrics.json"), each["validation"]
        assert metrics["budget_met"]
        for name in ("selective_risk", "reviews_per_100"):
            assert metrics["validation"][name] == approx(promised[name])
        after = read_json(folder / "then/bundle.json")["policy"]["budget"]
        changed = {key for key in before if before[key] != after[key]}
        assert all(
            f"policy.{key}=" in " ".join(each["overrides"]) and after[key] for key in changed
        )
        (folder / "params.yaml").write_text(f"model: m\nreceipts: m\n{dedent(block)}", "utf-8")
        pasted = from_params(conf, folder / "params.yaml")
        given = from_overrides(conf, each["overrides"], folder)
        assert (pasted.policy, pasted.calibrator) == (given.policy, given.calibrator)
    return [" ".join(each["overrides"]) for each in advice]


@pytest.mark.parametrize(
    ("table", "overrides", "best"),
    [
        (BIASED, "", "calibrator=auto"),
        (BIASED, "calibrator=by_source policy.costs={fuel:9}", "calibrator=auto .*by_source=true"),
        (BAD_SOURCE.drop(columns="receipt_id"), "", "review_sources="),
        (FEW_LABELS, "inputs.unlabelled=true policy.unit=image", "calibrator=auto"),
        (PLAIN, BOTH, "policy.reviews_per_100="),
        (
            PLAIN,
            "policy.reviews_per_100=3 policy.class_max_risk={fuel:0.03,food:0.0001}",
            "class_max",
        ),
        (PLAIN, "policy.review_sources=[scanner]", r"reviews_per_100=4\d"),
        (PLAIN[:150], "policy.reviews_per_100=2", "policy.reviews_per_100="),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
@pytest.mark.workflow
def test_generated_sets(tmp_path, table, overrides, best):
    assert re.search(best, follow(tmp_path, table, overrides.split())[0])


def test_options_that_add_up_come_first_in_one_block(tmp_path):
    table = predictions(6000, sources={"phone": (0.97, 2.0), "kiosk": (0.03, 2.0)})
    labels = table.label.mask(table.source == "kiosk", np.roll(table.label, 50))
    table = table.assign(logit_food=table.logit_food + 8, label=labels).drop(columns="receipt_id")
    audit(tmp_path, table)
    together, *alone = read_json(tmp_path / "advice.json")
    assert len(together["overrides"]) > 1
    assert all(len(each["overrides"]) == 1 for each in alone)
    wrong = [each["validation"]["wrong_accepts_per_100"] for each in (together, *alone)]
    assert np.argmin(wrong) == 0


@pytest.mark.workflow
def test_what_was_found_on_a_sample_is_promised_from_the_whole_split(tmp_path, monkeypatch):
    monkeypatch.setattr(trials, "FITTING", (500, 10**6))
    monkeypatch.setattr(trials, "JUDGING", (1000, 10**6))
    assert follow(tmp_path, BIASED, [])
    assert "on a sample of" in (tmp_path / "now/summary.txt").read_text()


def test_a_good_policy_gets_no_advice(tmp_path):
    assert follow(tmp_path, predictions(2400).drop(columns="receipt_id"), []) == []


@pytest.mark.workflow
def test_too_few_receipts_are_told_from_a_budget_out_of_reach(tmp_path):
    few, many = predictions(300), predictions(12_000)
    reachable = ("policy.reviews_per_100=40", "policy.max_risk=0.03")
    assert "cannot be shown with these" in audit(tmp_path, few, *reachable).out
    assert audit(tmp_path, many, *reachable).status == 0
    assert "cannot be reached" in audit(tmp_path, many, *BOTH.split()).out
    for share, words in ((0.08, "which need no labels|too close"), (0.3, "cannot be reached")):
        held = predictions(300, sources={"phone": (1 - share, 2), "kiosk": (share, 2)})
        assert re.search(words, audit(tmp_path, held, "policy.review_sources=[kiosk]").out)


@pytest.mark.simulation
@pytest.mark.parametrize("budget", ["", "policy.reviews_per_100=4 policy.max_risk=0.02"])
@pytest.mark.parametrize(
    "name",
    [
        "cifar10_resnet20.npz",
        "mnist_writers.npz",
        "news20.npz",
        "receipt_lines.csv",
        "sst2_gpt2_4shot.npz",
    ],
)
def test_real_sets(tmp_path, real, name, budget):
    floor = ["inputs.probability_floor=1e-6"] * (name == "news20.npz")
    assert follow(tmp_path, real / name, [*floor, *budget.split()]) or not budget


@pytest.mark.workflow
def test_the_coin_flip_is_not_to_be_used_and_its_best_remedy_is_the_calibrator(tmp_path, real):
    path = real / "sst2_gpt2_4shot.npz"
    said = audit(tmp_path, path)
    assert (said.status, said.out[:10]) == (1, "Do not use")
    assert "The test split ran at 112 a batch. On its 725 receipts chance explains" in said.out
    for budget in ([], ["policy.reviews_per_100=10"]):
        assert follow(tmp_path, path, ["policy.max_risk=0.13", *budget])[0] == "calibrator=auto"
