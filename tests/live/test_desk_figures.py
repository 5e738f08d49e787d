"""What the desk's rules give over many days, with no files."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy import stats

from demur.live.collect.answers import Answer, Standing
from demur.live.collect.chance import only_by_chance
from demur.live.decide.queue import Capacity, plan_day
from demur.statistics.sequential import Detector, Series
from tests.live.loop import as_text, decided
from tests.samples import audit, read_study
from tests.simulation import DRAWS, at_most

CLASSES = 5


def erring(random, truth, rate):
    slip = random.integers(1, CLASSES, truth.shape) * (random.random(truth.shape) < rate)
    return (truth + slip) % CLASSES


def as_rechecked(random, shape, risk):
    """Whether each first answer and each rechecked one contradicts the model, which says 0."""
    truth = erring(random, np.zeros(shape, int), risk)
    first, second = (erring(random, truth, 0.04) for _ in range(2))
    outcome = np.zeros((CLASSES, CLASSES), bool)
    for one, two in np.ndindex(outcome.shape):
        answers = [Answer(str(one))]
        if Standing.of(answers, "0").awaits:
            answers.append(Answer(str(two), "second"))
        outcome[one, two] = Standing.of(answers, "0").present.label != "0"
    return first != 0, outcome[first, second]


@pytest.mark.simulation
def test_a_recheck_brings_the_risk_back_within_a_tenth_of_the_truth():
    first, rechecked = as_rechecked(np.random.default_rng(0), 1_000_000, 0.05)
    assert first.mean() == approx(0.0875, abs=0.001)
    assert rechecked.mean() == approx(0.05, rel=0.1)


@pytest.mark.simulation
def test_rechecked_answers_keep_false_alarms_within_their_bound():
    """The true risk stands exactly at its limit, for 200 days of 20 checks."""
    random, day = np.random.default_rng(0), np.repeat(np.arange(200), 20)

    def alarms(wrong):
        (detector := Detector(0.05)).add(Series(1 * wrong, np.ones_like(day), day, 200))
        return detector.first_rise(0.025) is not None

    first, rechecked = as_rechecked(random, (DRAWS, len(day)), 0.05)
    assert at_most([*map(alarms, rechecked)], 0.025)
    assert np.mean([*map(alarms, first[:100])]) > 0.9


@pytest.mark.simulation
def test_the_sample_that_the_cut_off_lets_through_estimates_the_errors_without_bias():
    """Doubts have few values, so that many units tie at the cut-off."""
    random, gaps = np.random.default_rng(0), []
    for draw in range(DRAWS):
        doubt, sample = random.integers(1, 6, 60) / 8, random.random(60) < 0.25
        capacity = Capacity(int(random.integers(10, 50)), "accept" if draw % 2 else "wait")
        held, tie_break = random.random(60) < 0.05, random.random(60)
        plan = plan_day(capacity, np.arange(60), doubt, doubt < 0.4, held, sample, tie_break)
        assert (plan.let_through & ~sample).tolist() == np.isin(
            plan.place, ["", "overflow"]
        ).tolist()
        through = doubt * plan.let_through
        gaps.append(3 * through[sample].sum() - through[~sample].sum())
    assert stats.ttest_1samp(gaps, 0).pvalue > 0.001


@pytest.mark.simulation
def test_a_sorted_column_is_stopped_and_sound_answers_are_not():
    random, stopped = np.random.default_rng(0), []
    for _ in range(DRAWS):
        predicted, confidence = random.integers(CLASSES, size=78), random.uniform(0.3, 1, 78)
        labels = erring(random, erring(random, predicted, 1 - confidence), 0.04)
        stopped.append(
            [only_by_chance(n, predicted, confidence) for n in (labels, np.sort(labels))]
        )
    sound, apart = np.transpose(stopped)
    assert at_most(sound, 0.001) and at_most(~apart, 0.01)


@pytest.mark.parametrize(
    ("name", "unit"),
    [
        ("cifar10_resnet20.npz", "image"),
        ("receipt_lines.csv", "image"),
        ("receipt_lines.csv", "receipt"),
    ],
)
@pytest.mark.workflow
def test_on_real_sets_the_wrong_final_labels_are_those_of_the_best_order(
    real, tmp_path, name, unit
):
    assert audit(tmp_path, real / name, f"policy.unit={unit}").status == 0
    data = read_study(real / name)
    classes = data.signature.classes
    day = pd.DataFrame(np.asarray(data.scores), columns=[f"logit_{each}" for each in classes])
    day = day.assign(receipt_id=data.rows["receipt_id"], label=np.take(classes, data.labels))
    units = day.receipt_id if unit == "receipt" else day.index.to_series()
    for share in (0.03, 0.4):
        out, capacity = tmp_path / f"day{share * 100:.0f}", int(share * units.nunique())
        decided(tmp_path, day, out, "--capacity", capacity, "--overflow", "accept")
        rows = pd.read_parquet(out / "decisions.parquet")
        wrong, seen = rows.predicted != day.label, rows.image.isin(as_text(out / "queue.csv").image)
        best = units.isin(rows.confidence.groupby(units).min().nsmallest(capacity).index)
        assert (wrong & ~seen).sum() == (wrong & ~best).sum() < wrong.sum()
