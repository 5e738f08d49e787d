"""The formulas against their definitions, and the identities against scipy.stats."""

from itertools import permutations

import numpy as np
import pytest
from pytest import approx
from scipy import stats

from demur.statistics import betting, clumping
from demur.statistics.intervals import at_most, fisher_p, gamma_quantile
from demur.statistics.risk import fallback
from demur.statistics.staffing import beta_binomial_quantile


def test_the_sums_give_what_the_rows_do():
    random = np.random.default_rng(0)
    clusters = [random.random(size) + 2 * random.random() for size in random.integers(1, 6, 4000)]
    sizes, totals, squares = np.array([(len(x), x.sum(), x @ x) for x in clusters]).T
    sums, rows = clumping.cluster_sums(totals, sizes), np.concatenate(clusters)
    assert clumping.cluster_variance(sums) == approx(((totals - rows.mean() * sizes) ** 2).sum())
    assert clumping.independent_variance(sums, squares.sum()) == approx(len(rows) * rows.var())
    assert clumping.typical_size(sums) == approx(np.repeat(sizes, sizes.astype(int)).mean())
    pairs = np.array([pair for x in clusters for pair in permutations(x, 2)])
    within = clumping.correlation(sums, squares.sum(), squares @ sizes)
    assert within == approx(np.corrcoef(pairs.T)[0, 1], abs=0.01)
    assert within == approx(4 / 5, abs=0.02)  # the cluster's share of the variance


@pytest.mark.parametrize("within", [0.1, 0.6])
def test_the_design_effect_of_beta_binomial_clusters(within):
    random, weight = np.random.default_rng(0), 1 / within - 1
    hits = random.binomial(5, random.beta(0.3 * weight, 0.7 * weight, 20_000)).astype(float)
    for counted in (hits, 5 - hits):
        sums = clumping.cluster_sums(counted, np.full(len(hits), 5.0))
        assert clumping.design_effect(sums) == approx(1 + 4 * within, rel=0.03)


@pytest.mark.parametrize(
    "table",
    [(0, 0, 3, 4), (3, 37, 7, 293), (900, 9000, 8000, 90_000), (5000, 5000, 9000, 30_000),
     (100, 50_000, 9000, 30_000), (3000, 27_000, 29_000, 270_000)],
)  # fmt: skip
def test_fishers_test(table):
    expected = stats.fisher_exact(np.reshape(table, (2, 2)), "greater").pvalue
    assert fisher_p(*table) == approx(expected, rel=1e-7, abs=1e-300)


@pytest.mark.parametrize(("trials", "a", "b"), [(1, 1, 30), (1000, 190, 2200), (50, 40, 2)])
def test_quantiles_and_tails(trials, a, b):
    assert beta_binomial_quantile(trials, a, b, 0.95) == stats.betabinom.ppf(0.95, trials, a, b)
    assert gamma_quantile(a * b, a * b * b, 0.9) == approx(stats.gamma.ppf(0.9, a, scale=b))
    assert at_most(a, a + b, 0.1) == approx(stats.binom.cdf(a, a + b, 0.1))


def test_a_passed_level_is_handed_on_and_a_failed_one_is_lost():
    passed = fallback(np.array([0.01, 0.03, 0.5, 0.02, 0.001]), np.array([0.02, 0.02, 0, 0.01, 0]))
    assert passed.tolist() == [True, True, False, False, False]


@pytest.mark.parametrize("rate", [0.005, 0.3])
def test_betting_is_valid_on_the_worst_distribution(rate):
    # All or nothing has the largest variance that a bounded mean allows.
    hits = np.arange(401)
    wealth = [
        hits * betting.log_gain(1.0, stake)
        + (400 - hits) * betting.log_gain(-rate / (1 - rate), stake)
        for stake in betting.stakes(400, rate, 1)
    ]
    passes = betting.p_value(np.array(wealth)) <= 0.05
    assert stats.binom.pmf(hits, 400, rate)[passes].sum() <= 0.05
    assert passes.any() == (rate > 0.01)
