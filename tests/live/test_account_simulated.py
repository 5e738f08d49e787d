"""The account's intervals, and the alarm for risk where reviewers err, against known truths."""

from dataclasses import dataclass, replace
from itertools import product

import numpy as np
import pytest
from pytest import approx

from demur.live.collect.answers import Answer, Standing
from demur.live.monitor.over_time import LEVELS
from demur.statistics.extrapolation import Extrapolation, Rows, total_of
from demur.statistics.sequential import Detector, Series
from tests.simulation import DRAWS, at_most

pytestmark = pytest.mark.simulation
DAYS = 20
STEADY, BAD_WEEK = np.full(DAYS, 0.03), np.where(np.arange(DAYS) < 15, 0.02, 0.3)
LATE, EVERY_THIRD = np.arange(DAYS) >= 15, np.arange(DAYS) % 3 == 0


@dataclass(frozen=True)
class Month:
    """For each day: the risk, the share that is sampled and answered, and the doubt above which
    people get to the share `done` of the rows. The risk rises with doubt to the power `steep`."""

    risk: object
    sampled: object
    most_images: int = 1
    cut_off: object = 1.0
    done: float = 1.0
    steep: int = 0

    def rows(self, random):
        day = np.repeat(np.arange(DAYS), random.integers(20, 200, DAYS))
        risk, sampled, cut_off = (
            np.broadcast_to(each, DAYS)[day] for each in (self.risk, self.sampled, self.cut_off)
        )
        receipt = np.repeat(np.arange(len(day)), random.integers(1, self.most_images + 1, len(day)))
        drawn = (random.random(len(day)) < sampled)[receipt]
        rank, luck, work = random.random((3, len(receipt)))
        doubt, chance = 0.6 * rank**4, (1 + 4 * self.steep) * rank ** (4 * self.steep)
        hard = random.random(len(day))[receipt] < 2 * risk[receipt] * chance
        wrong, day = hard & (luck < 0.5), day[receipt]
        unseen = ~drawn & ((doubt < cut_off[receipt]) | (work > self.done))
        return Rows(day, receipt, 0 * day, doubt, unseen, drawn, drawn, wrong, 0 * wrong)


MONTHS = {
    "steady": Month(STEADY, 0.2),
    "hardly an error": Month(STEADY / 15, 0.1),
    "a bad week, answered late": Month(BAD_WEEK, np.where(LATE, 0.04, 0.2)),
    "days that were never collected": Month(STEADY, 0.2 * ~EVERY_THIRD),
    "most is sampled": Month(BAD_WEEK, 0.8),
    "images that err together": Month(STEADY, 0.1, 12),
    "busy days unanswered": Month(0.1, 0.3 * ~LATE, 3, np.where(LATE, 0.45, 0.02), steep=1),
    "the top of spare capacity done": Month(0.1, 0.3, 1, np.linspace(0.01, 0.2, DAYS), steep=1),
    "any half of spare capacity done": Month(0.1, 0.2 * ~EVERY_THIRD, 1, 0.01, 0.5, steep=1),
}


def extrapolated(*parts):
    found = Extrapolation()
    for rows in parts:
        found.add(rows)
    return found.result()


@pytest.mark.parametrize("names", [*zip(MONTHS), ("steady", "images that err together")], ids=str)
def test_the_interval_holds_the_wrong_answers_that_got_through(names):
    random, found = np.random.default_rng(0), []
    for _ in range(DRAWS):
        versions = [MONTHS[name].rows(random) for name in names]
        parts = [*map(extrapolated, versions)]
        estimate = total_of([each.events for each in parts], sum(each.covered for each in parts))
        truth = sum((rows.event & rows.unseen).sum() for rows in versions)
        found.append((estimate.low, estimate.value, estimate.high, truth))
    low, value, high, truth = np.transpose(found)
    assert at_most((truth < low) | (truth > high), 0.05)
    assert value.mean() == approx(truth.mean(), abs=4 * np.std(value - truth) / DRAWS**0.5)
    assert np.mean(high - low) < 2 * np.ptp(np.quantile(value - truth, [0.025, 0.975]))


def test_days_given_one_by_one_come_to_the_same():
    rows = MONTHS["busy days unanswered"].rows(np.random.default_rng(0))
    days = (Rows(*(each[rows.day == day] for each in vars(rows).values())) for day in range(DAYS))
    apart, whole = extrapolated(*(replace(d, day=0 * d.day) for d in days)), extrapolated(rows)
    assert vars(apart.events) == approx(vars(whole.events))
    assert replace(apart, events=None) == replace(whole, events=None)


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
