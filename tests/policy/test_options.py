"""Fusing, the guard, costs, class limits and holds, through the library's plain functions."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageFilter
from pytest import approx
from scipy import special, stats

import demur
from demur import DemurWarning, InputError, choose_threshold
from demur.inputs.quality import measure, small_grey
from demur.policy.class_limits import SafeThresholds
from demur.policy.costs import lowest_confidence, scores
from tests.simulation import DRAWS, at_most, world


def photos(random, receipts, correlation):
    """Calibrated logits of one to four photos a receipt, whose noise has this correlation."""
    receipt = np.repeat(np.arange(receipts), random.integers(1, 5, receipts))
    labels = random.integers(3, size=receipts)[receipt]
    noise = correlation**0.5 * random.standard_normal((receipts, 3))[receipt]
    noise += (1 - correlation) ** 0.5 * random.standard_normal(noise.shape)
    return 1.5 * (noise + 1.5 * np.eye(3)[labels]), labels, receipt


@pytest.mark.parametrize("correlation", [0.0, 0.5, 1.0])
def test_fusing_finds_the_correlation_and_is_calibrated_for_any_number_of_photos(correlation):
    random = np.random.default_rng(0)
    fusion = demur.fit_fusion(*photos(random, 20_000, correlation))
    assert (fusion.temperature, fusion.correlation) == approx((1, correlation), abs=0.06)
    logits, labels, receipt = photos(random, 40_000, correlation)
    fused, sizes = fusion.apply(logits, receipt), np.bincount(receipt)[receipt]
    for size in range(1, 5):
        own = sizes == size
        right = fused.predicted[own] == labels[own]
        assert fused.confidence[own].mean() == approx(right.mean(), abs=0.012)


def test_fusing_is_the_formula_in_any_order_and_any_batch():
    logits, _, receipt = photos(np.random.default_rng(0), 300, 0.5)
    fusion, order = demur.Fusion(1.2, 0.25, 3), np.random.default_rng(1).permutation(len(receipt))
    fused = fusion.apply(logits, receipt)
    assert np.array_equal(
        fusion.apply(logits[order], receipt[order]).confidence, fused.confidence[order]
    )
    for own in (receipt == number for number in range(20)):
        n = min(own.sum(), 3)
        expected = special.softmax(logits[own].mean(axis=0) * n / (1 + (n - 1) * 0.25) / 1.2)
        assert fused.confidence[own] == approx(expected.max())
        assert np.array_equal(
            fusion.apply(logits[own], receipt[own]).confidence, fused.confidence[own]
        )


def test_photos_disagree_only_when_both_are_sure_and_labels_must_not():
    logits = [[9, 0, 0], [0, 3, 0], [9, 0, 0], [0, 2, 0], [9, 0, 0], [8, 0, 0]]
    fused = demur.Fusion(1, 1, 2).apply(logits, list("aabbcc"))
    assert fused.disagree.tolist() == [True, True, False, False, False, False]
    with pytest.raises(InputError, match="row 2 is 0, but another row of its receipt is 1"):
        demur.fit_fusion(logits, [0, 0, 0, 1, 0, 0], list("aabbcc"))


@pytest.mark.simulation
def test_the_guard_holds_its_share_of_new_receipts_however_few_it_was_fitted_on():
    random, held = np.random.default_rng(0), []
    mixing, receipt = random.standard_normal((4, 4)), np.arange(183) // 3
    for _ in range(DRAWS):
        values = (random.standard_normal((61, 4))[receipt] + random.random((183, 4))) @ mixing
        old, new = (dict(zip("abcd", part.T, strict=True)) for part in (values[3:], values[:3]))
        held.append(demur.fit_guard(old, 0.05, receipts=receipt[3:]).holds(new).any())
    assert at_most(held, 0.05)
    assert np.mean(held) > 0.025


def test_the_guards_distance_is_mahalanobis_and_a_constant_may_not_move():
    random = np.random.default_rng(0)
    a = random.standard_normal(20_000)
    quality = {"a": a, "b": 100 + 5 * (0.6 * a + 0.8 * random.standard_normal(len(a)))}
    assert demur.fit_guard(quality, 0.01).limit == approx(stats.chi2.ppf(0.99, 2), rel=0.05)
    guard = demur.fit_guard(quality | {"c": np.ones(len(a))}, 0.01)
    new = {"a": [2, 2, 0, 1e300], "b": [110, 90, 100, -1e300], "c": [1, 1, 1.01, 1]}
    assert guard.holds(new).tolist() == [False, True, True, True]
    with pytest.raises(InputError, match="quality has no c"):
        guard.holds(quality)
    with pytest.raises(InputError, match="b: row 1 is nan"):
        guard.holds(new | {"b": [1, np.nan, 1, 1]})


def test_the_measures_of_known_pictures():
    stripes = np.tile(np.array([50, 150], np.uint8), (90, 40))
    found = demur.measure_quality(Image.fromarray(stripes).convert("RGB"))
    flat = math.log(0.1 / 51)
    expected = [100, math.log(51), math.log(200.1 / 51), flat, flat, flat]
    assert list(found.values()) == approx(expected, rel=0.02)
    assert demur.measure_quality(Image.fromarray(stripes.T))["quality_detail_y"] == approx(
        found["quality_detail_x"], rel=0.01
    )
    for size in ((1, 1), (2, 900), (3000, 2000)):
        assert demur.measure_quality(Image.new("L", size, 7))["quality_brightness"] == 7


def test_a_picture_measures_the_same_in_any_batch():
    random = np.random.default_rng(0)
    pictures = [
        Image.fromarray(random.integers(256, size=(9, 5 + n % 3), dtype="u1")) for n in range(70)
    ]
    alone = [[*demur.measure_quality(each).values()] for each in pictures]
    assert measure([*map(small_grey, pictures)]).tolist() == alone


def test_the_guard_names_what_is_off():
    def columns(pictures):
        return np.array([[*demur.measure_quality(each).values()] for each in pictures])

    random = np.random.default_rng(0)
    ordinary = [
        Image.fromarray(random.normal(level, level / 5, (40, 40)).clip(0, 255).astype(np.uint8))
        for level in random.uniform(120, 160, 300)
    ]
    names = demur.measure_quality(ordinary[0])
    guard = demur.fit_guard(dict(zip(names, columns(ordinary).T, strict=True)))
    worse = [ordinary[0].point(lambda v: v // 5), ordinary[0].filter(ImageFilter.GaussianBlur(2))]
    assert guard.unusual(columns(worse)).all()
    dark, blurred = map(guard.cause, columns(worse))
    assert dark.startswith("darker than usual")
    assert "blurrier than usual" in blurred
    assert "darker" not in blurred


@given(st.floats(0, 1), st.floats(1e-9, 1))
def test_a_class_threshold_agrees_with_its_score_to_the_last_bit(score, weight):
    weights = np.array([weight])
    threshold = lowest_confidence(np.array([score]), weights)
    assert scores(threshold, weights) >= score
    assert threshold == 0 or scores(np.nextafter(threshold, 0), weights) < score


@given(st.sets(st.integers(0, 9)), st.integers(0, 10))
def test_ranked_scores_reach_the_shared_threshold_as_they_reach_the_class_s_own(steps, shared):
    safe, values = SafeThresholds(np.array(sorted(steps)) / 10), np.arange(21) / 20
    assert np.array_equal(safe.ranked(values) >= shared / 10, values >= safe.at(shared / 10))


def test_costs_review_the_highest_expected_costs_at_the_same_capacity():
    random = np.random.default_rng(0)
    confidence, predicted = 1 - random.random(3000) ** 3 / 2, random.integers(3, size=3000)
    flat = choose_threshold(confidence, np.ones(3000))
    choice = choose_threshold(confidence, np.ones(3000), predicted=predicted, costs={1: 20, 2: 0.5})
    own = choice.class_thresholds
    reviewed = confidence < np.array([choice.threshold, own[1], own[2]])[predicted]
    assert reviewed.sum() == (confidence < flat.threshold).sum()
    doubt = np.array([1, 20, 0.5])[predicted] * (1 - confidence)
    assert doubt[reviewed].min() > doubt[~reviewed].max()
    assert choice.guarantee == "exact"


@pytest.mark.parametrize(
    ("given", "guarantee"),
    [
        ({"receipts": np.arange(500)}, "approximate"),
        ({"receipts": np.arange(500), "max_images": 1}, "exact"),
        ({}, "exact"),
    ],
)
def test_single_images_so_far_do_not_rule_out_a_large_receipt(given, guarantee):
    choice = choose_threshold(np.linspace(0.5, 1, 500), np.ones(500), unit="image", **given)
    assert choice.guarantee == guarantee


def test_holds_use_up_the_capacity():
    confidence, right = np.arange(1, 1001) / 1000, np.ones(1000)
    k = int(stats.binom.ppf(0.05, 1000, 0.1)) - 1
    choice = choose_threshold(confidence, right, held=confidence > 0.95)
    assert (choice.threshold, choice.budget_met) == (confidence[k - 50], True)
    for held, words in ((confidence > 0.85, "15.0 .* over"), (confidence > 0.905, "9.5 .* near")):
        with pytest.warns(DemurWarning, match=f"The holds alone send {words}"):
            assert choose_threshold(confidence, right, held=held).threshold == 0
    with pytest.warns(DemurWarning, match="everything is sent to review"):
        choose_threshold(confidence, right, held=right, max_risk=0.1)


def test_a_class_limit_alone_touches_no_other_class_and_capacity_outranks_it():
    sample = world(most_images=1).draw(np.random.default_rng(0), 9000)
    data, predicted = (sample.confidence, sample.correct), np.array(["a", "b", "c"] * 3000)
    choice = choose_threshold(*data, predicted=predicted, class_max_risk={"b": 0.02})
    own = predicted == "b"
    alone = choose_threshold(sample.confidence[own], sample.correct[own], max_risk=0.02)
    assert (choice.threshold, choice.class_thresholds) == (0, {"b": alone.threshold})
    assert (choice.budget_met, choice.guarantee) == (True, "approximate")
    with pytest.warns(DemurWarning, match="class 'b' .* 2% on 5 reviews per 100, so it is not"):
        tight = choose_threshold(
            *data, predicted=predicted, class_max_risk={"b": 0.02}, reviews_per_100=5
        )
    assert tight.threshold == choose_threshold(*data, reviews_per_100=5, assurance=0.975).threshold
    with pytest.warns(DemurWarning, match="class 'b' .* all its answers are sent to review"):
        strict = choose_threshold(*data, predicted=predicted, class_max_risk={"b": 1e-4})
    assert strict.class_thresholds == {"b": math.inf}


def test_ties_are_named_when_they_are_why_a_budget_is_missed():
    sample = world(most_images=1).draw(np.random.default_rng(0), 4000)
    assert choose_threshold(sample.confidence, sample.correct, max_risk=0.03).budget_met
    saturated = np.where(sample.confidence > 0.5, 1, sample.confidence)
    with pytest.warns(DemurWarning, match="Ties are the cause: 91% of the validation answers tie"):
        choose_threshold(saturated, sample.correct, max_risk=0.03)
    with pytest.warns(DemurWarning):
        assert (
            "Ties" not in choose_threshold(sample.confidence, sample.correct, max_risk=1e-4).reason
        )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"costs": {"a": 2}}, "need `predicted`"),
        ({"costs": {"z": 2}, "predicted": ["a", "b"]}, "names the class 'z'"),
        ({"costs": {"a": 0}, "predicted": ["a", "b"]}, "positive"),
        ({"costs": [2, 1], "predicted": ["a", "b"]}, "mapping"),
        ({"class_max_risk": {"a": 1}, "predicted": ["a", "b"]}, "such as 0.01"),
        ({"held": [0, 2]}, "held: row 1"),
        ({"max_images": 1, "receipts": [7, 7]}, "a receipt has 2 images"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(InputError, match=message):
        choose_threshold([0.5, 0.6], [1, 1], **options)
