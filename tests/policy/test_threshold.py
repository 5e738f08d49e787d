import math
from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from demur import DemurWarning, InputError, choose_threshold
from demur.policy.budget import Budget
from demur.policy.chooser import Chooser
from demur.policy.planning import ways_out
from tests.simulation import world


@pytest.mark.parametrize(("rows", "budget"), [(29, 10), (500, 10), (2000, 1), (100, 99)])
def test_capacity_is_the_order_statistic(rows, budget):
    confidence = np.random.default_rng(0).random(rows)
    k = np.flatnonzero(stats.binom.cdf(np.arange(rows), rows, budget / 100) <= 0.05).max()
    choice = choose_threshold(confidence, np.ones(rows), reviews_per_100=budget)
    assert (choice.threshold, choice.budget_met) == (np.sort(confidence)[k], True)
    assert choice.guarantee == "exact"


def test_the_default_budget_is_ten():
    confidence = np.arange(1, 101) / 100
    assert choose_threshold(confidence, np.ones(100), assurance=None).threshold == 0.11


def test_a_receipt_has_its_lowest_confidence_and_any_error():
    data = [0.9, 0.2, 0.8, 0.7, 0.95], [0, 1, 1, 1, 1]
    options = {"receipts": ["7", "7", "007", "007", "8"], "assurance": None}
    assert choose_threshold(*data, reviews_per_100=34, **options).threshold == 0.7
    assert choose_threshold(*data, max_risk=0.1, **options).threshold == 0.7
    assert choose_threshold(*data, max_risk=0.1, unit="image", **options).threshold == 0.95
    assert choose_threshold(*data, reviews_per_100=100, unit="image", **options).threshold == 0.9


def test_too_few_receipts_promise_nothing():
    with pytest.warns(DemurWarning, match="28 validation receipts are too few"):
        choice = choose_threshold(np.linspace(0.5, 1, 28), np.ones(28), reviews_per_100=10)
    assert (choice.threshold, choice.budget_met) == (0, False)


@pytest.mark.parametrize(("budget", "threshold"), [(0, 0), (100, math.inf), (250, math.inf)])
def test_no_capacity_and_all_of_it(budget, threshold):
    choice = choose_threshold([0.6, 0.9], [1, 1], reviews_per_100=budget)
    assert (choice.threshold, choice.budget_met) == (threshold, True)


def test_empirical_risk_takes_the_lowest_threshold():
    confidence, correct = np.repeat([0.95, 0.7, 0.4], 100), np.repeat([1, 1, 0], 100)
    choice = choose_threshold(confidence, correct, max_risk=0.02, assurance=None)
    assert ((confidence >= choice.threshold).sum(), choice.guarantee) == (200, "none")


@pytest.mark.parametrize("assurance", [None, 0.95])
def test_no_threshold_separates_equal_confidences(assurance):
    with pytest.warns(DemurWarning, match="everything is sent to review"):
        choice = choose_threshold([0.9] * 10, [0, 0] + [1] * 8, max_risk=0.02, assurance=assurance)
    assert (choice.threshold, choice.budget_met) == (math.inf, False)


def test_flawless_receipts_pass_at_the_binomial_sample_size():
    # 0.95 ** 59 is the first power below 0.05.
    assert choose_threshold(np.linspace(0.5, 1, 59), np.ones(59), max_risk=0.05).threshold == 0
    with pytest.warns(DemurWarning):
        assert not choose_threshold(np.linspace(0.5, 1, 58), np.ones(58), max_risk=0.05).budget_met


@pytest.mark.parametrize("unit", ["receipt", "image"])
def test_row_order_does_not_matter(unit):
    random = np.random.default_rng(0)
    sample = world().draw(random, 1500)
    chosen = {
        choose_threshold(
            sample.confidence.round(2)[rows],
            sample.correct[rows],
            receipts=sample.receipt[rows],
            unit=unit,
            **budget,
        )
        for rows in (random.permutation(len(sample.receipt)) for _ in range(4))
        for budget in ({"reviews_per_100": 30}, {"max_risk": 0.05})
    }
    assert len(chosen) == 2


@pytest.mark.parametrize("unit", ["receipt", "image"])
def test_when_both_cannot_hold_capacity_does_and_the_ways_out_work(unit):
    chooser = Chooser(world().draw(np.random.default_rng(0), 2000).units(unit))
    budget = Budget(10, 0.04, 0.95)
    choice, ways = chooser.choose(budget), ways_out(chooser, budget)
    assert not choice.budget_met
    assert choice.threshold == chooser.choose(Budget(10, None, 0.975)).threshold
    needed, within_reach = ways.reviews_per_100_needed, ways.risk_within_reach
    assert chooser.choose(replace(budget, reviews_per_100=needed)).budget_met
    assert not chooser.choose(replace(budget, reviews_per_100=needed - 0.2)).budget_met
    assert chooser.choose(replace(budget, max_risk=within_reach)).budget_met
    assert not chooser.choose(replace(budget, max_risk=within_reach * 0.95)).budget_met
    assert ways.more_validation_receipts is None


def test_more_labels_settle_a_budget_that_is_merely_unproven():
    random, budget = np.random.default_rng(0), Budget(None, 0.03, 0.95)
    flawless = world().draw(random, 40)
    flawless.correct[:] = True
    more = ways_out(Chooser(flawless.units("receipt")), budget).more_validation_receipts
    assert 99 <= 40 + more <= 110  # 0.97 ** 99 is the first power below 0.05


@pytest.mark.parametrize(
    "options",
    [
        {"reviews_per_100": -1},
        {"reviews_per_100": np.nan},
        {"max_risk": 2},
        {"assurance": 95},
        {"unit": "page"},
        {"receipts": ["a"]},
        {"receipts": ["a", None]},
    ],
)
def test_bad_options_are_named(options):
    with pytest.raises(InputError, match=next(iter(options))):
        choose_threshold([0.5, 0.6], [1, 1], **options)
