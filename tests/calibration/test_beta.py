"""The map from one confidence to the chance of being right."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

import demur
from demur.calibration.beta import fit_map
from demur.statistics.stated import rise_with_confidence
from tests.simulation import DRAWS, at_most


def drawn(rows, a=0.7, b=0.4, c=-0.5, seed=0):
    random = np.random.default_rng(seed)
    confidence = random.beta(2, 0.7, rows)
    chance = expit(a * np.log(confidence) - b * np.log1p(-confidence) + c)
    return confidence, random.random(rows) < chance


def test_it_finds_the_true_map():
    fitted = demur.calibrate_confidence(*drawn(200_000))
    assert (fitted.a, fitted.b, fitted.c) == approx((0.7, 0.4, -0.5), abs=0.04)


def test_it_is_the_papers_logistic_regression():
    confidence, right = drawn(5000)
    fitted = demur.calibrate_confidence(confidence, right)
    terms = np.c_[np.log(confidence + fitted.low), -np.log(1 - confidence + fitted.high)]
    peer = LogisticRegression(C=np.inf, tol=1e-10).fit(terms, right)
    assert fitted.apply(confidence) == approx(peer.predict_proba(terms)[:, 1], abs=1e-3)


def test_a_slope_that_would_fall_is_left_out_as_in_the_paper():
    confidence, right = drawn(20_000, a=-0.6, b=1.0, c=-1)
    fitted = demur.calibrate_confidence(confidence, right)
    term = -np.log(1 - confidence + fitted.high)[:, None]
    peer = LogisticRegression(C=np.inf, tol=1e-10).fit(term, right)
    assert (fitted.a, fitted.b, fitted.c) == approx(
        (0, *peer.coef_[0], *peer.intercept_), abs=0.005
    )


@pytest.mark.parametrize(
    ("levels", "rates", "expected"),
    [
        ([0, 1], [0.7, 0.96], None),
        ([0, 0.5, 1], [0.2, 0.7, 0.96], None),
        ([0.25, 0.9, 1], [0.2, 0.7, 0.96], None),
        ([0.25, 0.5, 0.75, 1], [0.5, 0.55, 0.95, 0.97], None),
        ([0.25, 0.5, 0.75, 1], [0.3, 0.9, 0.8, 0.99], [0.3, 0.85, 0.85, 0.99]),
    ],
)
def test_few_levels_get_their_own_rates_at_exact_0_and_1_too(levels, rates, expected):
    level = np.repeat(np.arange(len(levels)), 1000)
    right = np.tile(np.arange(1000) / 1000, len(levels)) < np.array(rates)[level]
    fitted = demur.calibrate_confidence(np.array(levels)[level], right)
    assert fitted.apply(levels) == approx(expected or rates, abs=0.002)
    assert (np.diff(fitted.apply(np.linspace(0, 1, 101))) > 0).all()


def test_a_tail_of_rare_levels_does_not_hide_the_common_ones():
    random, rates = np.random.default_rng(0), np.array([0.5, 0.55, 0.95, 0.97])
    level = random.integers(4, size=8000)
    confidence = np.r_[(level + 1) / 4, random.random(200)]
    fitted = demur.calibrate_confidence(
        confidence, random.random(8200) < np.r_[rates[level], [0.7] * 200]
    )
    assert fitted.apply([0.25, 0.5, 0.75, 1]) == approx(rates, abs=0.03)


def test_a_confidence_that_parts_right_from_wrong_makes_no_ties():
    confidence = np.linspace(0, 1, 2001)
    chances = demur.calibrate_confidence(confidence, confidence > 0.4).apply(confidence)
    assert (np.diff(chances) > 0).all()


def test_levels_that_lie_on_a_curve_are_left_on_it():
    random = np.random.default_rng(0)
    confidence = random.choice(np.arange(10, 20) / 20, 600)
    assert not demur.calibrate_confidence(confidence, random.random(600) < confidence**2).knots


@given(st.lists(st.tuples(st.floats(0, 1), st.booleans()), min_size=1, max_size=30))
def test_any_data_give_a_rising_map_of_chances(rows):
    confidence, right = map(np.array, zip(*rows, strict=True))
    chances = fit_map(confidence, right, 1.0).map.apply(np.linspace(0, 1, 41))
    assert (np.diff(chances) >= 0).all()
    assert 0 <= chances[0] <= chances[-1] <= 1


def test_the_order_of_the_answers_is_kept():
    confidence, right = drawn(3000)
    chances = demur.calibrate_confidence(confidence, right).apply(confidence)
    assert demur.aurc(chances, right) == approx(demur.aurc(confidence, right), abs=1e-12)


def test_a_level_has_one_chance_on_any_scale_in_any_precision_and_batch():
    confidence, right = drawn(3000)
    percent = (100 * confidence).round(2)
    fitted = demur.calibrate_confidence(percent, right, scale=100)
    chances = fitted.apply(percent)
    assert fitted.apply(percent.astype(np.float32)).tolist() == chances.tolist()
    assert [fitted.apply(each)[0] for each in percent[:200]] == chances[:200].tolist()
    assert demur.calibrate_confidence(percent / 100, right).apply(percent / 100) == approx(chances)


def test_a_threshold_reads_back_as_the_model_writes_it():
    confidence, right = drawn(3000)
    fitted = demur.calibrate_confidence((100 * confidence).round(2), right, scale=100)
    for written in (0.5, 37.21, 90, 99.99, 100):
        assert fitted.lowest_reaching(fitted.apply(written)[0]) == written
    assert (fitted.lowest_reaching(0), fitted.lowest_reaching(math.inf)) == (0, math.inf)


def test_without_errors_the_confidence_stays():
    with pytest.warns(demur.DemurWarning, match="left as it is"):
        fitted = demur.calibrate_confidence([0.3, 0.9, 1], [True] * 3)
    assert fitted.apply([0, 0.3, 1]) == approx([0, 0.3, 1], abs=1e-9)


@pytest.mark.parametrize(
    ("confidence", "options", "cause"),
    [
        ([90, 20], {}, "row 0 is 90.*0 to 1, or another `scale`"),
        ([0.9, np.nan], {}, "row 1 is nan"),
        (["high", "low"], {}, "expected numbers"),
        ([0.9, 0.2, 0.1], {}, "3 rows"),
        ([[0.9, 0.1], [0.2, 0.8]], {}, "one value a row"),
        ([], {}, "no rows"),
        ([0.9, 0.2], {"scale": 0}, "scale is 0"),
    ],
)
def test_bad_arguments_are_named(confidence, options, cause):
    with pytest.raises(demur.InputError, match=cause):
        demur.calibrate_confidence(confidence, [True, False], **options)


def test_a_doubt_is_refused_until_it_is_turned_round():
    confidence, right = drawn(500)
    with pytest.raises(demur.InputError, match="turn it round"):
        demur.calibrate_confidence(1 - confidence, right)
    assert demur.calibrate_confidence(confidence, right).a > 0.2


@pytest.mark.simulation
@pytest.mark.parametrize(("size", "errors"), [(1, 0.02), (1, 0.3), (8, 0.3)])
def test_a_confidence_that_says_nothing_is_seldom_taken_to_fall(size, errors):
    random, receipt = np.random.default_rng(0), np.repeat(np.arange(150), size)
    levels = np.array([0.5, 0.9, 0.9, 1, 1, 1])
    rises = [
        rise_with_confidence(
            random.choice(levels, 150)[receipt], (random.random(150) > errors)[receipt], receipt
        )
        for _ in range(DRAWS)
    ]
    assert at_most(np.array(rises) < -3.09, 0.001)
    assert np.std(rises) > 0.7
