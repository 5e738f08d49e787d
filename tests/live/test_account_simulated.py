"""The account's intervals, and the alarm for risk where reviewers err, against known truths."""

from itertools import product

import numpy as np
import pytest
from pytest import approx

from demur.live.collect.answers import Answer, Standing
from demur.live.monitor.over_time import LEVELS
from demur.statistics.extrapolation import total_of, unseen_events
from demur.statistics.sequential import Detector, Series
from tests.simulation import DRAWS, at_most

pytestmark = pytest.mark.simulation
DAYS = 20
STEADY, BAD_WEEK = np.full(DAYS, 0.03), np.where(np.arange(DAYS) < 15, 0.02, 0.3)
# Each day's risk, the share that is sampled and answered, and the most images of a receipt.
MONTHS = {
    "steady": (STEADY, 0.2, 1),
    "hardly an error": (STEADY / 15, 0.1, 1),
    "a bad week, answered late": (BAD_WEEK, np.where(np.arange(DAYS) < 15, 0.2, 0.04), 1),
    "days that were never collected": (STEADY, 0.2 * (np.arange(DAYS) % 3 > 0), 1),
    "most is sampled": (BAD_WEEK, 0.8, 1),
    "images that err together": (STEADY, 0.1, 12),
}


def month(random, risk, sampled, most_images):
    """The estimate of the unseen errors, their true number, and the unseen images."""
    day = np.repeat(np.arange(DAYS), random.integers(20, 200, DAYS))
    rows = random.integers(1, most_images + 1, len(day))
    wrong = random.binomial(rows, 0.5 * (random.random(len(day)) < 2 * risk[day]))
    seen = random.random(len(day)) < np.broadcast_to(sampled, DAYS)[day]
    unseen = np.bincount(day[~seen], rows[~seen], DAYS)
    sums = Series(wrong[seen], rows[seen], day[seen], DAYS).daily_sums()
    return unseen_events(unseen, sums), wrong[~seen].sum(), unseen.sum()


@pytest.mark.parametrize("names", [*zip(MONTHS), ("steady", "images that err together")], ids=str)
def test_the_interval_holds_the_wrong_answers_that_got_through(names):
    random, found = np.random.default_rng(0), []
    for _ in range(DRAWS):
        parts, truths, unseen = zip(*(month(random, *MONTHS[name]) for name in names), strict=True)
        estimate = total_of(parts, sum(unseen))
        found.append((estimate.low, estimate.value, estimate.high, sum(truths)))
    low, value, high, truth = np.transpose(found)
    assert at_most((truth < low) | (truth > high), 0.05)
    assert value.mean() == approx(truth.mean(), abs=4 * np.std(value - truth) / DRAWS**0.5)
    assert np.mean(high - low) < 2 * np.ptp(np.quantile(value - truth, [0.025, 0.975]))


def test_reviewers_errors_raise_false_alarms_only_until_the_recheck():
    """Five classes, of which the model answers 0. Its true risk is exactly the budget of 5%."""
    stands = np.zeros((5, 5), int)
    for first, second in product(range(5), repeat=2):
        answers = [Answer(str(first)), *[Answer(str(second), "second")] * (first != 0)]
        stands[first, second] = int(Standing.of(answers, "0").present.label)
    random, day, alarms = np.random.default_rng(0), np.repeat(np.arange(200), 20), []

    def misread(labels, chance):
        return (labels + (random.random(len(day)) < chance) * random.integers(1, 5, len(day))) % 5

    def raises(labels):
        (detector := Detector(0.05)).add(Series(1 * (labels > 0), np.ones_like(day), day, 200))
        return detector.first_rise(LEVELS["risk"][0]) is not None

    for _ in range(DRAWS):
        truth = misread(0, 0.05)
        first, second = misread(truth, 0.04), misread(truth, 0.04)
        alarms.append((raises(first), raises(stands[first, second])))
    before, after = np.transpose(alarms)
    assert before.mean() > 0.9 and at_most(after, LEVELS["risk"][0])
