"""All the budgets hold jointly under each option, by simulation against a known truth.

The options are fitted once, on a calibration draw, since the guarantee is about the draw of
validation. The truth is the population's own rates under each chosen policy.
"""

from functools import cache

import numpy as np
import pytest

import demur
from demur.evaluation.figures import cost_per_100
from demur.policy.budget import Budget
from demur.policy.selection import Selector
from demur.statistics.outcomes import Outcomes
from demur.statistics.scaled import Answers
from demur.statistics.units import Grouping
from tests.simulation import DRAWS, at_most, world

pytestmark = pytest.mark.simulation
RECEIPTS, CLASSES = 20_000, ["a", "b", "c"]


@cache
def population():
    """One to three correlated photos a receipt, from a biased model, with a poor rare source."""
    random = np.random.default_rng(0)
    sizes = random.integers(1, 4, RECEIPTS)
    receipt = np.repeat(np.arange(RECEIPTS), sizes)
    labels, kiosk = (
        random.integers(3, size=RECEIPTS)[receipt],
        (random.random(RECEIPTS) < 0.03)[receipt],
    )
    shared, own = (
        random.standard_normal((RECEIPTS, 4))[receipt],
        random.standard_normal((len(receipt), 4)),
    )
    noise = 0.8 * shared + 0.6 * own
    evidence = noise[:, :3] + np.where(kiosk, 1, 2.4)[:, None] * np.eye(3)[labels]
    return 4 * evidence + [2, 0, 0], labels, receipt, kiosk, {"quality_x": noise[:, 3]}, sizes


def screened(options):
    logits, labels, receipt, kiosk, quality, _ = population()
    part, held = receipt < 500, []
    method = "vector" if "calibrator" in options else "temperature"
    logits = demur.calibrate(logits[part], labels[part], method=method).apply(logits)
    answers = Answers(logits.argmax(axis=1), demur.confidences(logits, 1))
    if "fuse" in options:
        fused = demur.fit_fusion(logits[part], labels[part], receipt[part]).apply(logits, receipt)
        answers, held = Answers(fused.predicted, fused.confidence), [fused.disagree]
    if "guard" in options:
        fitted = {name: values[part] for name, values in quality.items()}
        held.append(demur.fit_guard(fitted, 0.015, receipts=receipt[part]).holds(quality))
    held += [kiosk] * ("sources" in options)
    return answers, answers.predicted != labels, np.any(held, axis=0) if held else None


def drawn(random, receipts):
    sizes = population()[-1]
    chosen = random.integers(RECEIPTS, size=receipts)
    receipt = np.repeat(np.arange(receipts), sizes[chosen])
    offsets = (np.cumsum(sizes) - sizes)[chosen] - (np.cumsum(sizes[chosen]) - sizes[chosen])
    return offsets[receipt] + np.arange(len(receipt)), Grouping(receipt, receipt)


def true_rates(choice, answers, wrong, held, unit):
    """Reviews per 100, risk, and the risk of the class a, without demur's own counting."""
    receipt = population()[2]
    own = [(choice.class_thresholds or {}).get(name, choice.threshold) for name in CLASSES]
    low = answers.confidence < np.array(own)[answers.predicted]
    low, of_a = low if held is None else low | held, answers.predicted == 0
    flags = [low, wrong, of_a, of_a & wrong]
    if unit == "receipt":
        flags = [np.bincount(receipt[each], minlength=RECEIPTS) > 0 for each in flags]
    kept = ~flags[0]
    errors, answered, errors_of_a = (np.count_nonzero(kept & each) for each in flags[1:])
    total = np.count_nonzero(kept)
    return (
        100 * (len(kept) - total) / RECEIPTS,
        errors / max(total, 1),
        errors_of_a / max(answered, 1),
    )


EVERY = ("calibrator", "guard", "costs", "limit", "sources")


@pytest.mark.parametrize(
    ("options", "unit", "capacity", "risk"),
    [
        (("calibrator",), "receipt", 30, 0.06),
        (("fuse",), "receipt", 20, 0.05),
        (("guard",), "receipt", 35, 0.06),
        (("costs",), "receipt", 45, 0.07),
        (("sources",), "receipt", 30, 0.06),
        (("limit",), "receipt", 35, None),
        ((*EVERY, "fuse"), "receipt", 40, 0.05),
        (EVERY, "image", 90, 0.05),
    ],
    ids=lambda value: "+".join(value) if isinstance(value, tuple) else None,
)
def test_all_budgets_hold_jointly(options, unit, capacity, risk):
    answers, wrong, held = screened(options)
    limit = 0.05 if "limit" in options else None
    budget = Budget(capacity, risk, 0.95, limit and {"a": limit})
    costs = {"b": 5} if "costs" in options else None
    random, broken, met = np.random.default_rng(1), [], []
    for _ in range(DRAWS):
        rows, grouping = drawn(random, 700)
        seen = Answers(answers.predicted[rows], answers.confidence[rows]), wrong[rows]
        holds = None if held is None else held[rows]
        choice = Selector(*seen, holds, grouping, unit, CLASSES, costs).select(budget).choice
        reviews, overall, of_a = true_rates(choice, answers, wrong, held, unit)
        too_risky = overall > (risk or 1) or of_a > (limit or 1)
        broken.append(reviews > capacity or (choice.budget_met and too_risky))
        met.append(choice.budget_met)
    assert at_most(broken, 0.05)
    assert np.mean(met) > 0.3


@pytest.mark.parametrize(
    ("options", "unit", "max_images"),
    [
        ((), "receipt", None),
        ((*EVERY, "fuse"), "receipt", None),
        ((), "image", None),
        (EVERY, "image", 3),
    ],
    ids=lambda value: "+".join(value) if isinstance(value, tuple) else None,
)
def test_unlabelled_receipts_spend_the_capacity_and_keep_the_guarantee(options, unit, max_images):
    """A study of 300 labelled receipts has 120 in validation, and here 6,000 unlabelled ones."""
    answers, wrong, held = screened(options)
    capacity = 20 if max_images else 10  # by image, the holds alone take 8 per 100
    budget = Budget(capacity, None, 0.95, {"a": 0.25} if "limit" in options else None)
    terms = (unit, CLASSES, {"b": 5} if "costs" in options else None, max_images)
    random, reviews = np.random.default_rng(1), []
    for _ in range(DRAWS):
        rows, grouping = drawn(random, 6120)
        seen = Answers(answers.predicted[rows], answers.confidence[rows])
        labelled, holds = rows[grouping.receipt < 120], None if held is None else held[rows]
        choice = Selector(seen, wrong[labelled], holds, grouping, *terms).select(budget).choice
        reviews.append(true_rates(choice, answers, wrong, held, unit)[0])
    assert at_most(np.array(reviews) > capacity, 0.05)
    assert np.mean(reviews) >= 0.9 * capacity


def test_the_cost_interval_covers_the_truth():
    (answers, wrong, _), receipt = screened(()), population()[2]
    costs, random = np.array([1.0, 20, 1]), np.random.default_rng(1)
    accepted = answers.confidence > 0.9
    paid = costs[answers.predicted] * (wrong & accepted)
    truth, missed = 100 * paid.sum() / (receipt.max() + 1), []
    for _ in range(DRAWS):
        rows, grouping = drawn(random, 400)
        outcomes = Outcomes(wrong[rows], accepted[rows], grouping)
        found = cost_per_100(outcomes, costs, answers.predicted[rows], "image")
        missed.append(not found.low <= truth <= found.high)
    assert at_most(missed, 0.05)


def test_a_stated_maximum_closes_the_hole_that_rare_large_receipts_open():
    # Validation often holds none of the large receipts, all of whose images are doubtful.
    random, over = np.random.default_rng(0), {None: [], 20: []}
    for _ in range(DRAWS):
        sizes = np.where(random.random(600) < 0.003, 20, 1)
        receipt = np.repeat(np.arange(600), sizes)
        confidence = random.random(len(receipt)) * np.where(sizes > 1, 1e-3, 1)[receipt]
        for most in over:
            choice = demur.choose_threshold(
                confidence,
                np.ones(len(receipt)),
                receipts=receipt,
                reviews_per_100=40,
                unit="image",
                max_images=most,
            )
            true = 0.997 * choice.threshold + 0.06 * min(choice.threshold / 1e-3, 1)
            over[most].append(100 * true)
    assert choice.guarantee == "exact"
    assert not at_most(np.array(over[None]) > 40, 0.05)
    assert at_most(np.array(over[20]) > 40, 0.05)
    assert np.mean(over[20]) > 20


def test_a_stated_maximum_keeps_the_risk_too():
    truth, random, chosen = world(correlation=0.999), np.random.default_rng(0), []
    for _ in range(DRAWS):
        sample = truth.draw(random, 800)
        answers = Answers(0 * sample.receipt, sample.confidence)
        selector = Selector(
            answers, ~sample.correct, None, sample.grouping, "image", ["a"], None, 6
        )
        chosen.append(selector.select(Budget(None, 0.05, 0.95)).choice.threshold)
    _, risk, coverage = truth.truth(chosen, "image")
    assert at_most(risk > 0.05, 0.05)
    assert coverage.mean() > 0.5 * truth.best_coverage(0.05, "image")


@pytest.mark.parametrize("unit", ["receipt", "image"])
def test_the_number_to_staff_for_covers_holds_and_spot_checks(unit):
    (answers, wrong, held), random, over = screened(("sources",)), np.random.default_rng(0), []
    for _ in range(DRAWS):
        old, new = (
            Selector(
                Answers(answers.predicted[rows], answers.confidence[rows]),
                *(wrong[rows], held[rows], grouping, unit, CLASSES),
            )
            for rows, grouping in (drawn(random, 300), drawn(random, 300))
        )
        selection = old.select(Budget(25, None, 0.95))
        tally = new.outcomes(selection.choice).tally(unit)
        work = tally.reviewed.sum() + tally.accepted[random.random(300) < 0.2].sum()
        over.append(work > selection.chooser.load.staff_for(selection.score, 300, 0.2))
    assert at_most(over, 0.05)
    assert np.mean(over) > 0.01


@pytest.mark.parametrize(("limit", "least_met"), [(0.02, 0), (0.06, 0.5)])
def test_a_class_limit_is_about_the_receipts_that_other_classes_leave_accepted(limit, least_met):
    """The class is right where a doubtful second crop sends its receipt to review anyway.

    Alone it is 4% wrong. Counting the reviewed receipts too would make that 1.6% or less.
    """
    random, broken, met = np.random.default_rng(0), [], []
    budget, count = Budget(65, None, 0.95, {"a": limit}), 3000
    for _ in range(DRAWS):
        paired = np.flatnonzero(random.random(count) < 0.6)
        receipt, wrong = np.r_[np.arange(count), paired], random.random(count + len(paired)) < 0.04
        wrong[paired] = False
        predicted = (np.arange(len(receipt)) >= count).astype(int)
        answers = Answers(predicted, random.uniform(0.9, 1, len(receipt)) - 0.4 * predicted)
        selector = Selector(answers, wrong, None, Grouping(receipt, receipt), "receipt", CLASSES)
        choice = selector.select(budget).choice
        second_passes = np.clip((0.6 - choice.threshold) / 0.1, 0, 1)
        risk = 0.4 * 0.04 / (0.4 + 0.6 * second_passes)
        broken.append(choice.budget_met and risk > limit)
        met.append(choice.budget_met)
    assert at_most(broken, 0.05)
    assert np.mean(met) >= least_met
