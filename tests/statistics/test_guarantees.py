"""Every promise, by seeded simulation against a known truth."""

import numpy as np
import pytest

from demur.evaluation.figures import audit_confidence, policy_figures
from demur.evaluation.slices import audit_slices
from demur.policy.budget import Budget
from demur.policy.chooser import Chooser
from demur.statistics.categories import Categories
from demur.statistics.outcomes import Outcomes
from demur.statistics.paired import difference, linearise
from demur.statistics.softmax import RowScores
from demur.statistics.units import Grouping, Units
from tests.simulation import DRAWS, Sample, at_most, bumpy, falling, world

pytestmark = pytest.mark.simulation
UNITS = ["receipt", "image"]


def draws(truth, receipts):
    random = np.random.default_rng(1)
    return (truth.draw(random, receipts) for _ in range(DRAWS))


def outcomes_of(sample, threshold, unit):
    grouping, confidence = sample.grouping, sample.confidence
    deciding = grouping.lowest(confidence)[sample.receipt] if unit == "receipt" else confidence
    return Outcomes(~sample.correct, deciding >= threshold, grouping)


def scores_of(sample):
    """As if there were two classes."""
    true = np.where(sample.correct, sample.confidence, 1 - sample.confidence).clip(1e-12)
    return RowScores(sample.confidence, -np.log(true), 2 * (1 - true) ** 2, 0.0)


@pytest.mark.parametrize(
    ("unit", "budget", "receipts", "correlation", "least_use"),
    [
        ("receipt", 10, 2000, 0.7, 0.85),
        ("image", 40, 2000, 0.7, 0.75),
        ("image", 10, 300, 0.999, 0.1),
    ],
)
def test_capacity_holds_and_is_used(unit, budget, receipts, correlation, least_use):
    truth, asked = world(correlation=correlation), Budget(budget, None, 0.95)
    chosen = [Chooser(s.units(unit)).choose(asked).threshold for s in draws(truth, receipts)]
    reviews, _, _ = truth.truth(chosen, unit)
    assert at_most(reviews > budget, 0.05)
    assert reviews.mean() >= least_use * budget


@pytest.mark.parametrize("unit", UNITS)
@pytest.mark.parametrize(("errors", "correlation"), [(bumpy, 0.7), (falling, 0.999)])
def test_risk_holds_alone_and_with_capacity(unit, errors, correlation):
    truth = world(errors, correlation=correlation)
    # The true figures of two thresholds, so that some meet each budget and others do not.
    (capacity, _), (_, limit), _ = truth.truth(
        np.quantile(truth.all.units(unit).confidence, [0.35, 0.1]), unit
    )
    budgets = Budget(None, limit, 0.95), Budget(capacity, limit, 0.95)
    choosers = (Chooser(sample.units(unit)) for sample in draws(truth, 1000))
    alone, both = zip(*([c.choose(budget) for budget in budgets] for c in choosers), strict=True)
    _, risk, coverage = truth.truth([choice.threshold for choice in alone], unit)
    assert at_most(risk > limit, 0.05)
    assert coverage.mean() > 0.5 * truth.best_coverage(limit, unit)
    reviews, risk, _ = truth.truth([choice.threshold for choice in both], unit)
    met = np.array([choice.budget_met for choice in both])
    assert at_most((reviews > capacity) | (met & (risk > limit)), 0.05)
    assert met.mean() > 0.3


def test_capacity_holds_when_receipts_cluster_by_merchant():
    # Each of the world's receipts plays a merchant, and its images that merchant's receipts.
    truth, chosen = world(most_images=12), []
    for sample in draws(truth, 100):
        grouping = Grouping(np.arange(len(sample.receipt)), sample.receipt)
        units = Units.of(sample.confidence, ~sample.correct, grouping, "receipt")
        chosen.append(Chooser(units).choose(Budget(15, None, 0.95)))
    _, _, coverage = truth.truth([choice.threshold for choice in chosen], "image")
    assert at_most(coverage < 0.85, 0.05)
    assert coverage.mean() < 0.95
    assert {choice.guarantee for choice in chosen} == {"approximate"}


@pytest.mark.parametrize("unit", UNITS)
def test_the_number_to_staff_for_is_enough_and_not_much_more(unit):
    truth, random, over = world(), np.random.default_rng(2), []
    for sample in draws(truth, 600):
        chooser = Chooser(sample.units(unit))
        threshold = chooser.choose(Budget(30, None, 0.95)).threshold
        reviews = (truth.draw(random, 500).units(unit).confidence < threshold).sum()
        over.append(reviews > chooser.load.staff_for(threshold, 500))
    assert at_most(over, 0.05)
    assert np.mean(over) > 0.01


@pytest.mark.parametrize(("unit", "receipts"), [("receipt", 400), ("image", 400), ("image", 25)])
def test_intervals_cover_the_truth(unit, receipts):
    def estimates(sample):
        outcomes = outcomes_of(sample, 0.62, unit)
        audit = audit_confidence(scores_of(sample), outcomes, unit, 15)
        found = vars(policy_figures(outcomes, unit)) | vars(audit.scores) | {"aurc": audit.aurc}
        return {name: each for name, each in found.items() if hasattr(each, "low")}

    truth = world(bumpy)
    true, sampled = estimates(truth.all), [estimates(s) for s in draws(truth, receipts)]
    assert len(true) == 8
    for name, known in true.items():
        missed = [not each[name].low <= known.value <= each[name].high for each in sampled]
        assert at_most(missed, 0.05), (name, np.mean(missed))


def test_paired_intervals_cover_the_true_difference():
    def changes(sample):
        other = np.where(sample.confidence > 0.9, 1.9 - sample.confidence, sample.confidence)
        a, b = (
            linearise(
                outcomes_of(sample, threshold, "image"),
                confidence,
                nll,
                unit="image",
                counting="image",
            )
            for threshold, confidence, nll in (
                (0.6, sample.confidence, scores_of(sample).nll),
                (0.65, other, scores_of(sample).nll * sample.confidence),
            )
        )
        return {name: difference(a[name], b[name]) for name in a}

    truth = world(bumpy)
    true, sampled = changes(truth.all), [changes(sample) for sample in draws(truth, 500)]
    for name, known in true.items():
        missed = [not each[name].low <= known.change <= each[name].high for each in sampled]
        assert at_most(missed, 0.05), (name, np.mean(missed))


def flags(sample, part, max_risk, unit="image"):
    scores, columns = scores_of(sample), {"part": Categories(part, list("abcd"))}
    outcomes = outcomes_of(sample, 0.5, "image")
    found = audit_slices(columns, outcomes, scores, scores, unit=unit, max_risk=max_risk, bins=5)
    return [each.value for each in found if each.flagged]


def test_equal_slices_are_rarely_flagged_and_a_bad_one_is():
    truth = world()
    risk = float(truth.truth([0.5], "image")[1][0])
    assert at_most([bool(flags(s, s.receipt % 4, risk)) for s in draws(truth, 300)], 0.05)
    sample = truth.draw(np.random.default_rng(0), 2000)
    sample.correct[sample.receipt % 20 == 2] = False
    assert flags(sample, sample.receipt % 4, risk) == ["c"]


def test_a_few_large_receipts_do_not_break_the_promises():
    truth = world(most_images=20, correlation=0.999, large=0.02)
    # Every threshold that accepts nearly everything is just over this risk.
    limit = 0.95 * float(truth.truth([0.0], "image")[1][0])
    budgets = Budget(10, None, 0.95), Budget(None, limit, 0.95)
    choosers = (Chooser(sample.units("image")) for sample in draws(truth, 500))
    chosen = np.array([[c.choose(budget).threshold for budget in budgets] for c in choosers])
    reviews, risk, _ = truth.truth(chosen, "image")
    assert at_most(reviews[:, 0] > 10, 0.05)
    assert at_most(risk[:, 1] > limit, 0.05)


def test_a_source_with_more_images_a_receipt_is_not_flagged_for_that():
    random, sizes = np.random.default_rng(0), np.repeat([1, 8], [1000, 60])
    receipt = np.repeat(np.arange(len(sizes)), sizes)
    samples = (
        Sample(np.full(len(receipt), 0.9), (random.random(len(sizes)) > 0.05)[receipt], receipt)
        for _ in range(DRAWS)
    )
    assert at_most([bool(flags(s, 1 * (receipt >= 1000), None)) for s in samples], 0.05)


def test_a_slice_is_held_to_the_budget_in_the_budgets_unit():
    # One wrong image in every tenth receipt of six: 10% of receipts, but under 2% of images.
    receipt = np.arange(6000) // 6
    sample = Sample(np.full(6000, 0.9), np.arange(6000) % 60 > 0, receipt)
    assert flags(sample, 0 * receipt, 0.04, "receipt") == ["a"]
    assert flags(sample, 0 * receipt, 0.04, "image") == []
