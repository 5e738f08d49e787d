"""The power and the false alarms of every kind of watch, in both monitors."""

from dataclasses import replace

import numpy as np
import pytest
from pytest import approx

from demur.live.monitor import one_batch, over_time
from demur.live.monitor.watches import TOLERATED_SHARE, watches
from demur.policy.budget import Budget
from demur.statistics.sequential import MEAN_WEIGHTS, RISES, SHARE_WEIGHTS, Detector, Series
from tests.live.simulated import Rates, in_one_batch, listed, over_days, traffic, with_levels
from tests.simulation import DRAWS, at_most

# By image, a receipt causes two reviews on average.
BY_RECEIPT, BY_IMAGE = Rates(most_images=2), Rates("image", most_images=7, reviewed=0.5)
UNITS = pytest.mark.parametrize("usual", [BY_RECEIPT, BY_IMAGE], ids=["receipt", "image"])
CHANGES = {
    ("reviews", None, None): {"reviewed": 0.25},
    ("reviews", "scanner", None): {"reviewed": 0.4},
    ("confidence", None, None): {"surest": 0.7},
    ("confidence", "scanner", None): {"surest": 0.5},
    ("classes", None, None): {"answered_b": 0.55},
    ("classes", "scanner", None): {"answered_b": 0.0},
    ("risk", None, None): {"wrong": 0.08},
    ("risk", "scanner", None): {"wrong": 0.2},
    ("risk", None, "b"): {"wrong_b": 0.15},
    ("new_source", None, None): {"new": 0.08},
    ("rejects", None, None): {"rejected": 0.08},
}
# As a share of images, of which half are reviewed already.
REVIEWED_BY_IMAGE = {None: 0.625, "scanner": 0.9}


def subject(watch):
    return watch.kind, watch.source, watch.predicted


def payoffs(series, rate):
    (detector := Detector(rate)).add(series)
    return detector.log_payoffs


@UNITS
def test_every_watch_is_simulated_and_all_share_five_percent(usual):
    random = np.random.default_rng(0)
    every = listed(traffic(usual.bundle(random), replace(usual, new=0.1).draw(random, 1, 300)))
    assert {subject(w) for w in every if w.source in (None, "scanner")} == CHANGES.keys()
    assert sum(one_batch.levels(every)) == approx(0.05)
    assert np.sum(over_time.levels(every)) == approx(0.05)
    assert SHARE_WEIGHTS.sum() == approx(1) == MEAN_WEIGHTS.sum()


@pytest.mark.simulation
@UNITS
@pytest.mark.parametrize("about", CHANGES, ids=lambda about: "-".join(filter(None, about)))
def test_each_change_is_caught_in_a_file_of_600_receipts_and_in_three_batches_of_200(usual, about):
    kind, source, _ = about
    random, changed, missed = np.random.default_rng(0), replace(usual, **CHANGES[about]), []
    if (kind, usual.unit) == ("reviews", "image"):
        changed = replace(usual, reviewed=REVIEWED_BY_IMAGE[source])
    for _ in range(DRAWS // 100):
        bundle = usual.bundle(random)
        every = listed(traffic(bundle, changed.draw(random, 3, 200)))
        once, daily = (
            with_levels(monitor, every, lambda watch: subject(watch) == about)
            for monitor in (one_batch, over_time)
        )
        for _ in range(100):
            # A source's watches see nothing of the others, so all may change.
            seen = traffic(bundle, changed.draw(random, 3, 200))
            by_file = any(in_one_batch([pair], seen) for pair in once[::-1])
            missed.append((not by_file, not any(over_days([pair], seen) for pair in daily[::-1])))
    assert all(at_most(each, 0.1) for each in np.transpose(missed))


@pytest.mark.simulation
@pytest.mark.parametrize(
    ("usual", "budget"),
    [(Rates(), None), (BY_IMAGE, Budget(200, None, 0.95, {"b": 0.02}))],
    ids=["receipt", "image"],
)
def test_all_alarms_together_are_rarely_false_in_200_days(usual, budget):
    """The true rates stand exactly at their limits, and each run has its own validation split."""
    random, usual, false = np.random.default_rng(0), replace(usual, new=0.01, rejected=0.01), []
    for _ in range(DRAWS):
        seen = traffic(usual.bundle(random, budget), usual.draw(random, 200, 11))
        false.append(bool(over_days(with_levels(over_time, listed(seen)), seen)))
    assert at_most(false, 0.05)


TIED = Rates("image", most_images=3, reviewed=0.3, wrong=0.05, levels=(0.52, 0.55, 0.6, 1))


def test_fields_with_tied_confidences_have_each_watch_once_and_share_the_five_percent():
    random = np.random.default_rng(0)
    every = listed(traffic(TIED.bundle(random), TIED.draw(random, 1, 300)))
    assert len({(subject(w), w.event, w.falling) for w in every}) == len(every)
    assert {w.kind for w in every if w.predicted == "a"} == {"reviews", "confidence", "risk"}
    assert sum(one_batch.levels(every)) == approx(0.05)
    assert np.sum(over_time.levels(every)) == approx(0.05)


@pytest.mark.simulation
def test_quiet_days_of_fields_with_tied_confidences_rarely_raise_an_alarm():
    """The overall confidence and one field's risk keep to their own part of the 5%."""

    def wanted(watch):
        return subject(watch) in (("confidence", None, None), ("risk", None, "a"))

    random, false = np.random.default_rng(0), []
    for _ in range(DRAWS):
        seen = traffic(TIED.bundle(random, receipts=500), TIED.draw(random, 200, 3))
        every = watches(seen.bundle, seen.census(), (), TOLERATED_SHARE)
        once, daily = (with_levels(monitor, every, wanted) for monitor in (one_batch, over_time))
        false.append((bool(in_one_batch(once, seen)), bool(over_days(daily, seen))))
    for each, pairs in zip(np.transpose(false), (once, daily), strict=True):
        assert at_most(each, np.sum([level for _, level in pairs]))


def test_one_row_a_receipt_pays_the_likelihood_ratio():
    series = Series(np.array([1, 0, 0, 0]), np.ones(4, int), np.zeros(4, int), 1)
    risen = 0.02 * RISES[:, 0]
    expected = np.log(risen / 0.02) + 3 * np.log((1 - risen) / 0.98)
    assert payoffs(series, 0.02)[:, 0] == approx(expected)


def overall_risk(series):
    (detector := Detector(0.02)).add(series)
    return detector.first_rise(0.025)


@pytest.mark.simulation
@pytest.mark.parametrize("quiet", [0, 100])
def test_a_rise_from_two_to_six_percent_is_caught_within_twenty_days(quiet):
    random, day = np.random.default_rng(0), np.repeat(np.arange(quiet + 20), 20)
    risk, rows = np.where(day < quiet, 0.02, 0.06), np.ones(len(day), int)
    wrong = (1 * (random.random(len(day)) < risk) for _ in range(DRAWS))
    rises = [overall_risk(Series(each, rows, day, quiet + 20)) for each in wrong]
    assert np.mean([bool(rise) and rise.caught >= quiet for rise in rises]) > 0.5
    assert np.median([abs(rise.began - quiet) for rise in rises if rise]) <= 3


def test_the_overall_risk_is_watched_at_that_level_against_the_budget():
    random, usual = np.random.default_rng(0), Rates()
    risen = replace(usual, wrong=0.06).draw(random, 40, 22, first_day=100)
    seen = traffic(usual.bundle(random), usual.draw(random, 100, 22), risen)
    found = over_days(with_levels(over_time, listed(seen)), seen)
    (overall,) = [alarm.rise for alarm in found if alarm.subject == ("risk", None, None)]
    assert overall == overall_risk(seen.risk())


@pytest.mark.simulation
def test_rare_large_receipts_that_are_right_raise_no_false_alarm():
    """Days without one are over the rate, and only the large receipts bring it back down."""
    random, day, rises = np.random.default_rng(0), np.repeat(np.arange(200), 20), []
    for _ in range(DRAWS):
        large, detector = random.random(len(day)) < 0.02, Detector(0.098 / 1.98)
        wrong = ~large & (random.random(len(day)) < 0.1)
        detector.add(Series(1 * wrong, np.where(large, 50, 1), day, 200, most_rows=50))
        rises.append(detector.first_rise(0.025) is not None)
    assert at_most(rises, 0.025)


def test_a_bet_allows_for_the_largest_receipt_known_before_it():
    rows, day = np.array([1, 50, 1]), np.arange(3)
    unknown, known = (payoffs(Series(0 * rows, rows, day, 3, most), 0.5) for most in (1, 50))
    assert unknown[-1] == approx(np.log([0.1, 0.1, 1 - 0.9 / 50]))
    assert known[-1] == approx(np.log([1 - 0.9 / 50, 0.1, 1 - 0.9 / 50]))
    day_by_day = Detector(0.5)
    for size in rows:
        day_by_day.add(Series(np.array([0]), np.array([size]), np.array([0]), 1))
    assert day_by_day.log_payoffs == approx(unknown)
    random = np.random.default_rng(0)
    assert traffic(BY_IMAGE.bundle(random), Rates().draw(random, 1, 50)).risk().most_rows == 7


@pytest.mark.parametrize("usual", [BY_RECEIPT, BY_IMAGE, replace(BY_RECEIPT, reviewed=0.6)])
def test_large_batches_show_a_small_rise_in_reviews(usual):
    random = np.random.default_rng(0)
    risen = replace(usual, reviewed=1.1 * usual.reviewed).draw(random, 10, 5000)
    seen = traffic(usual.bundle(random), risen)
    pairs = with_levels(over_time, listed(seen), lambda w: subject(w) == ("reviews", None, None))
    assert over_days(pairs, seen)


def test_a_very_long_history_without_labels_raises_no_alarm_for_risk():
    nothing = np.zeros(0, int)
    assert overall_risk(Series(nothing, nothing, nothing, 10_000)) is None
