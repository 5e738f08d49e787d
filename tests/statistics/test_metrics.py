from itertools import permutations

import numpy as np
import pandas as pd
import pytest
import torch
from mapie.metrics.uncertainty import auarc
from pytest import approx
from scipy import stats
from scipy.special import softmax
from sklearn import metrics
from sklearn.calibration import calibration_curve

import demur
from demur.statistics.intervals import Share, holm
from demur.statistics.reliability import reliability
from demur.statistics.risk_coverage import risk_coverage
from demur.statistics.softmax import score_rows
from tests.simulation import overconfident

# Accuracy, T, NLL before and after, ECE before and after.
REFERENCE = {
    "cifar10_resnet20.npz": (0.9260, 1.67013, 0.28152, 0.23243, 0.03896, 0.00842),
    "sst2_gpt2_4shot.npz": (0.5030, 2.65306, 0.74395, 0.64559, 0.34403, 0.31511),
    "mnist_writers.npz": (0.9913, 1.16756, 0.03028, 0.02965, 0.00298, 0.00271),
    "receipt_lines.csv": (0.9346, 1.76440, 0.25074, 0.20390, 0.03190, 0.00881),
}


def load(path):
    from tests.samples import read_study

    data = read_study(path)
    return data.scores, data.labels


def test_one_belongs_to_the_last_bin():
    assert demur.ece([1, 1, 0.94, 0.94], [0, 1, 1, 1]) == approx(0.22)


@pytest.mark.parametrize("adaptive", [False, True])
def test_a_million_equal_float32_confidences(adaptive):
    correct = np.arange(1_000_000) >= 100_000
    assert demur.ece(np.full(len(correct), 0.9, "f4"), correct, adaptive=adaptive) < 1e-6


def test_aurc_does_not_split_ties():
    assert {demur.aurc([0.9] * 4, order) for order in permutations([0, 0, 1, 1])} == {0.5}
    # Thresholds stand at 1, 3 and 4 accepted, with risks 0, 1/3 and 1/2.
    assert demur.aurc([0.9, 0.8, 0.8, 0], [1, 0, 1, 0]) == approx((2 / 3 + 1 / 2) / 4)


@pytest.mark.parametrize(
    ("confidence", "correct", "message"),
    [
        ([0.5, 1.2], [1, 1], "row 1 is 1.2"),
        ([np.nan], [1], "row 0"),
        ([0.5], [2], "row 0 is 2"),
        ([], [], "no rows"),
        ([0.5], [1, 1], "1 rows"),
    ],
)
@pytest.mark.parametrize("function", [demur.ece, demur.aurc, demur.choose_threshold])
def test_bad_outcomes(function, confidence, correct, message):
    with pytest.raises(demur.InputError, match=message):
        function(confidence, correct)


@pytest.mark.parametrize("name", REFERENCE)
def test_reference_values(real, name):
    logits, labels = load(real / name)
    fit, correct = demur.calibrate(logits, labels), logits.argmax(axis=1) == labels
    errors = [demur.ece(demur.confidences(logits, t), correct) for t in (1, fit.temperature)]
    assert correct.mean() == approx(REFERENCE[name][0], abs=5e-5)
    found = (fit.temperature, fit.nll_before, fit.nll_after, *errors)
    assert found == approx(REFERENCE[name][1:], abs=1e-5)
    assert demur.fit_temperature(logits, labels) == approx(fit.temperature, rel=1e-6)


@pytest.mark.parametrize("name", REFERENCE)
@pytest.mark.workflow
def test_metrics_agree_with_peers_on_real_data(real, name):
    agree_with_peers(*load(real / name))


@pytest.mark.parametrize("classes", [2, 7, 100])
def test_metrics_agree_with_peers_on_synthetic_data(classes):
    agree_with_peers(*overconfident(np.random.default_rng(0), 6000, classes, temperature=3))


def agree_with_peers(logits, labels):
    # It takes two seconds to import, which only the process that runs this should pay.
    from torchmetrics.functional.classification import multiclass_calibration_error

    scores = score_rows(logits, labels, 2.0, 15)
    p, correct = softmax(logits.astype(float) / 2, axis=1), logits.argmax(axis=1) == labels
    assert scores.nll.mean() == approx(metrics.log_loss(labels, p))
    assert scores.brier.mean() == approx(metrics.brier_score_loss(labels, p, scale_by_half=False))
    theirs = multiclass_calibration_error(torch.tensor(p), torch.tensor(labels), p.shape[1], 15)
    assert demur.ece(scores.confidence, correct) == approx(theirs.item(), abs=1e-5)
    accuracy, _ = calibration_curve(correct, scores.confidence, n_bins=15)
    assert [b.accuracy for b in reliability(scores.confidence, correct, 15, False)] == approx(
        accuracy
    )

    def binned(values, hits, bins):
        return pd.Series(hits - values).groupby(bins).sum().abs().sum() / len(values)

    each_class = [binned(p[:, k], labels == k, np.ceil(p[:, k] * 15)) for k in range(p.shape[1])]
    assert scores.classwise_ece == approx(np.mean(each_class))
    equal_counts = binned(p.max(1), correct, pd.qcut(p.max(1), 15, labels=False))
    assert demur.ece(scores.confidence, correct, adaptive=True) == approx(equal_counts, abs=3e-4)
    assert demur.aurc(scores.confidence, correct) == approx(1 - auarc(correct, p.max(1)), abs=2e-4)
    right, auroc = correct.mean(), metrics.roc_auc_score(correct, scores.confidence)
    closed_form = (1 - auroc) * right * (1 - right) + (1 - right) ** 2 / 2
    assert risk_coverage(scores.confidence, ~correct).augrc == approx(closed_form)


@pytest.mark.parametrize(("hits", "total"), [(0, 20), (3, 40), (40, 40)])
def test_independent_rows_get_the_textbook_answers(hits, total):
    share = Share.of(1.0 * (np.arange(total) < hits), np.ones(total))
    exact = stats.binomtest(hits, total).proportion_ci()
    assert (share.estimate().low, share.estimate().high) == approx((exact.low, exact.high))
    assert share.p_above(0.05) == approx(stats.binomtest(hits, total, 0.05, "greater").pvalue)
    fisher = stats.fisher_exact([[hits, total - hits], [7, 293]], "greater").pvalue
    assert share.p_above_share(Share(7, 300, 1.0)) == approx(fisher)


def test_copies_of_an_image_add_no_certainty_at_zero_errors():
    copied = Share.of(np.zeros(50), np.full(50, 10.0)).estimate()
    assert copied.high >= stats.binomtest(0, 50).proportion_ci().high


def test_holm():
    assert holm([0.01, 0.04, 0.03, 0.005]) == approx([0.03, 0.06, 0.06, 0.02])
