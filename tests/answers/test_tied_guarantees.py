"""The promises on confidences that take few values, from the fit of the map on."""

import numpy as np
import pytest

from demur.calibration.beta import fit_map
from demur.evaluation.figures import audit_confidence, ece_estimates, policy_figures
from demur.policy.budget import Budget
from demur.policy.chooser import Chooser
from demur.statistics.outcomes import Outcomes
from demur.statistics.runs import WHOLE
from demur.statistics.scaled import Answers
from demur.statistics.stated import Confidences
from demur.statistics.units import Grouping, Units
from tests.simulation import DRAWS, at_most, falling, world

pytestmark = pytest.mark.simulation
LEVELS = np.array([0, 0.6, 0.9, 1])
# A world's confidences from each of these up get the next level.
EDGES = np.array([0.5, 0.65, 0.9])


def level_of(sample):
    return np.searchsorted(EDGES, sample.confidence, "right")


def studies(truth, receipts):
    """Each level's chance as fitted on one draw, and another draw."""
    random = np.random.default_rng(3)
    for _ in range(DRAWS):
        calibration = truth.draw(random, receipts // 2)
        fitted = fit_map(LEVELS[level_of(calibration)], calibration.correct, 1.0)
        yield fitted.map.chances(LEVELS), truth.draw(random, receipts)


@pytest.mark.parametrize(("unit", "images"), [("receipt", 1), ("image", 6)])
def test_a_budget_that_a_level_just_misses_is_kept(unit, images):
    truth = world(falling, most_images=images)
    reviews, risk, _ = truth.truth([0, *EDGES, 2], unit)
    # The worst case: reviewing two levels, or accepting three, is over the budget by a hair.
    budgets = Budget(0.999 * reviews[2], None, 0.95), Budget(None, 0.999 * risk[1], 0.95)
    reviewed = []
    for chances, sample in studies(truth, 1000):
        chooser = Chooser(
            Units.of(chances[level_of(sample)], ~sample.correct, sample.grouping, unit)
        )
        reviewed.append([(chances < chooser.choose(each).threshold).sum() for each in budgets])
    for_capacity, for_risk = np.array(reviewed).T
    assert at_most(reviews[for_capacity] > budgets[0].reviews_per_100, 0.05)
    assert at_most(risk[for_risk] > budgets[1].max_risk, 0.05)
    assert np.mean(for_capacity == 1) > 0.9
    assert np.mean(for_risk == 2) > 0.9


@pytest.mark.parametrize("receipts", [30, 200])
def test_the_ece_allows_for_a_rare_receipt_that_is_wrong_throughout(receipts):
    random, receipt, missed = np.random.default_rng(5), np.repeat(np.arange(receipts), 8), []
    for _ in range(DRAWS):
        wrong, every = (random.random(receipts) < 0.03)[receipt], np.ones(len(receipt))
        (ece,) = ece_estimates(
            every, Outcomes(wrong, every > 0, Grouping(receipt, receipt)), 15, WHOLE
        )
        missed.append(not ece.low <= 0.03 <= ece.high)
    assert at_most(missed, 0.05)


def test_intervals_cover_the_truth():
    def estimates(sample):
        level = level_of(sample)
        outcomes = Outcomes(~sample.correct, level > 0, sample.grouping)
        stated = Confidences(Answers(0 * level, LEVELS[level]))
        audit = audit_confidence(stated.row_scores(1 * ~sample.correct, 15), outcomes, "image", 15)
        found = vars(policy_figures(outcomes, "image")) | vars(audit.scores) | {"aurc": audit.aurc}
        return {name: each for name, each in found.items() if hasattr(each, "low")}

    truth, random = world(falling, most_images=6), np.random.default_rng(4)
    true, sampled = estimates(truth.all), [estimates(truth.draw(random, 400)) for _ in range(DRAWS)]
    for name, known in true.items():
        assert at_most([not s[name].low <= known.value <= s[name].high for s in sampled], 0.05), (
            name
        )
