"""Four levels with known shares and error rates, so that each cost has a closed form."""

import numpy as np
import pytest
from scipy import stats

from demur.policy.budget import Budget
from demur.policy.chooser import Chooser
from demur.policy.ties import cost_of_ties
from demur.statistics.units import Grouping, Units

RECEIPTS = 100_000
# Each level with its share and its error rate.
LEVELS = {0.5: (0.04, 0.5), 0.8: (0.16, 0.25), 0.9: (0.3, 0.1), 0.99: (0.5, 0.02)}


def tied(levels=LEVELS, per_receipt=1):
    confidence, wrong = [], []
    for level, (share, rate) in levels.items():
        count = round(share * RECEIPTS)
        confidence.append(np.broadcast_to(level, count) if level else np.linspace(0.6, 1, count))
        wrong.append(np.arange(count) < round(rate * count))
    order, receipt = np.random.default_rng(0).permutation(RECEIPTS), np.arange(RECEIPTS)
    receipt //= per_receipt
    columns = (np.concatenate(each)[order] for each in (confidence, wrong))
    return Chooser(Units.of(*columns, Grouping(receipt, receipt), "image"))


@pytest.mark.parametrize("assurance", [None, 0.95])
def test_a_capacity_that_ends_inside_a_level(assurance):
    ties = cost_of_ties(tied(), Budget(10, None, assurance))
    used = 100 * (stats.binom.ppf(0.05, RECEIPTS, 0.1) - 1) / RECEIPTS if assurance else 10
    assert (ties.levels, ties.score, ties.share) == (4, 0.8, 0.16)
    assert (ties.tied.reviews, ties.tied.wrong_accepts) == pytest.approx((4, 4 + 3 + 1))
    assert ties.untied.reviews == pytest.approx(used, abs=0.002)
    assert ties.untied.wrong_accepts == pytest.approx(8 - 0.25 * (used - 4), abs=0.001)
    assert ties.are_costly
    enough, short = (
        tied().choose(Budget(capacity, None, assurance)).threshold
        for capacity in (ties.capacity, ties.capacity - 0.1)
    )
    assert (enough, short) == (0.9, 0.8)


def test_an_error_budget_that_ends_inside_a_level():
    ties = cost_of_ties(tied(), Budget(None, 0.04, None))
    more = (0.04 * 50 - 1) / (0.1 - 0.04)  # so that (1 + 0.1 more) / (50 + more) is 0.04
    assert (ties.score, ties.share, ties.tied.reviews) == (0.9, 0.3, 50)
    assert ties.untied.reviews == pytest.approx(50 - more, abs=1)
    assert ties.untied.wrong_accepts == pytest.approx(1 + 0.1 * more, abs=0.05)
    assert ties.tied.met and ties.untied.met and ties.capacity is None


def test_two_budgets_that_only_a_split_level_meets_together():
    ties = cost_of_ties(tied(), Budget(40, 0.04, None))
    assert ties.miss_the_budget and (ties.score, ties.tied.reviews) == (0.9, 20)
    assert ties.untied.reviews == pytest.approx(50 - 1 / 0.06, abs=1)
    assert not cost_of_ties(tied(), Budget(30, 0.04, None)).miss_the_budget


@pytest.mark.parametrize("capacity", [None, 10])
def test_an_error_budget_below_the_surest_level(capacity):
    ties = cost_of_ties(tied(), Budget(capacity, 0.01, 0.95))
    assert (ties.score, ties.share, ties.surest_wrong) == (0.99, 0.5, 0.02)
    assert not (ties.tied.met or ties.untied.met)


def test_a_handful_of_surer_answers_does_not_hide_the_level_in_the_way():
    levels = LEVELS | {0.99: (0.49995, 0.02), 1.0: (0.00005, 0)}
    assert cost_of_ties(tied(levels), Budget(None, 0.01, 0.95)).score == 0.99


def test_a_surest_level_within_the_budget_is_in_the_way_if_it_is_too_near():
    ties = cost_of_ties(tied(), Budget(None, 0.0201, 0.95))
    assert not ties.tied.met and ties.surest_wrong == 0.02


def test_a_level_that_is_small_among_the_fields_but_large_for_the_capacity():
    levels = {0.1: (0.004, 0.5), 0.2: (0.009, 0.5), None: (0.987, 0.05)}
    ties = cost_of_ties(tied(levels, per_receipt=10), Budget(10, None, None))
    assert (ties.score, ties.tied.reviews, ties.untied.reviews) == (0.2, 4, 10)


@pytest.mark.parametrize("budget", [Budget(100, None, None), Budget(None, 0.2, 0.95)])
def test_no_level_is_in_the_way_of_all_or_nothing(budget):
    assert cost_of_ties(tied(), budget) is None
