from math import log

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx
from scipy.special import softmax

import demur
from demur import DemurWarning, InputError
from tests.simulation import best_temperature, overconfident

A, A_LABELS = np.tile([6.0, 0, 0], (10, 1)), [0] * 8 + [1, 2]
EIGHT, EIGHT_LABELS = [[4, 0]] * 4 + [[0, 4]] * 4, [0, 0, 0, 1, 1, 1, 1, 0]
SIX = [
    (2.7, 0.4, -0.8),
    (0.3, 2.2, -0.2),
    (1.8, 1.2, -0.5),
    (-0.2, 0.6, 1.9),
    (1.4, 0.7, -0.3),
    (0.5, 1.3, 0.2),
]
SIX_LABELS = [0, 1, 1, 2, 0, 1]
SOLVERS = ["newton", "golden", "adam"]


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.workflow
def test_worked_examples(solver):
    fit = demur.calibrate(EIGHT, EIGHT_LABELS, solver=solver)
    assert fit.status == "converged"
    assert fit.temperature == approx(4 / log(3), rel=1e-6)
    assert (fit.nll_before, fit.nll_after) == approx((1.01815, 0.56234), abs=1e-5)
    assert demur.calibrate(SIX, SIX_LABELS, solver=solver).temperature == approx(0.446123, abs=1e-6)


def test_nll_and_confidence_of_the_eight_rows():
    losses = [demur.nll(EIGHT, EIGHT_LABELS, t) for t in (1, 2, 5)]
    assert losses == approx([1.01815, 0.62693, 0.57110], abs=1e-5)
    assert demur.confidences(EIGHT, 4 / log(3)) == approx(0.75)


def test_adam_stopped_early_says_so():
    with pytest.warns(DemurWarning, match="stopped short"):
        fit = demur.calibrate(SIX, SIX_LABELS, solver="adam", learning_rate=0.047, steps=83)
    assert (fit.temperature, fit.status) == (approx(0.44303, abs=1e-5), "not_converged")


def test_golden_section_returns_the_last_midpoint():
    shrink = (5**0.5 - 1) / 2
    with pytest.warns(DemurWarning):
        assert demur.fit_temperature(EIGHT, EIGHT_LABELS, 1, 9, iters=0) == 5
        assert demur.fit_temperature(EIGHT, EIGHT_LABELS, 1, 9, iters=1) == approx(1 + 4 * shrink)


@pytest.mark.parametrize(("scale", "bound"), [(100, 10), (0.001, 0.05)])
def test_golden_section_warns_at_a_bound(scale, bound):
    with pytest.warns(DemurWarning, match="bound"):
        assert demur.fit_temperature(A * scale, A_LABELS) == approx(bound)


@pytest.mark.parametrize(
    ("logits", "labels", "expected"),
    [
        *((A.astype(dtype), A_LABELS, 6 / log(8)) for dtype in ("f8", "f4", "f2", "i8")),
        (
            torch.tensor(A, dtype=torch.bfloat16, requires_grad=True),
            torch.tensor(A_LABELS),
            6 / log(8),
        ),
        *((A * scale, A_LABELS, scale * 6 / log(8)) for scale in (1e4, 1e-3, 1e30)),
        (A + 10_000, A_LABELS, 6 / log(8)),
        (np.c_[A, np.full(10, np.finfo("f4").min)], A_LABELS, 6 / log(8)),
        ([[log(4), 0]] * 5, [0, 0, 0, 0, 1], 1),
        ([20] * 4, [1, 1, 1, 0], 20 / log(3)),
        (np.r_[A, A[:, ::-1]], [0] * 8 + [2] * 10 + [0] * 2, 6 / log(8)),
    ],
)
def test_closed_forms(logits, labels, expected):
    fit = demur.calibrate(logits, labels)
    assert fit.temperature == approx(expected, rel=1e-9)
    assert fit.nll_after <= fit.nll_before


@pytest.mark.parametrize("solver", SOLVERS)
def test_separable_data_keeps_one(solver):
    with pytest.warns(DemurWarning, match="Every answer"):
        fit = demur.calibrate([[3, 0], [0, 3]], [0, 1], solver=solver)
    assert (fit.status, fit.temperature) == ("separable", 1)


@pytest.mark.parametrize(
    ("logits", "labels", "message"),
    [
        ([[3, 0], [0, 3]], [1, 0], "label map"),
        ([[2, 2], [2, 2]], [1, 0], "label map"),
        ([[3, 0], [np.nan, 3]], [0, 1], "row 1, column 0 is nan"),
        ([[3, 0], [0, -np.inf]], [0, 1], "row 1, column 1 is -inf"),
        ([[3, np.inf], [0, 3]], [0, 1], "row 0, column 1 is inf"),
        ([[3, 0], [0, 3]], [0, 2], "row 1 is 2"),
        ([[3, 0], [0, 3]], [0, -1], "row 1 is -1"),
        ([[3, 0], [0, 3]], [0.5, 1], "row 0 is 0.5"),
        ([[3, 0], [0, 3]], ["a", "b"], "expected numbers"),
        ([], [], "no rows"),
        ([[3, 0], [0, 3]], [0], "2 rows"),
        ([[3, 0], [0]], [0, 1], "differ in length"),
    ],
)
def test_bad_input(logits, labels, message):
    with pytest.raises(InputError, match=message):
        demur.calibrate(logits, labels)


@pytest.mark.parametrize("temperature", [0, -1, np.nan, np.inf, "2"])
def test_bad_temperature(temperature):
    with pytest.raises(InputError, match="T"):
        demur.confidences(A, temperature)


@pytest.mark.parametrize(
    ("rows", "classes", "spread"), [(70_000, 10, 3), (3000, 200, 5), (300_000, 2, 40)]
)
def test_float32_blocks_reach_the_float64_root(rows, classes, spread):
    logits, labels = overconfident(np.random.default_rng(0), rows, classes, spread=spread)
    fit = demur.calibrate(logits, labels)
    assert fit.temperature == approx(best_temperature(logits, labels), rel=1e-6)
    assert fit.temperature == approx(2, rel=0.05)
    assert fit.nll_after == approx(demur.nll(logits, labels, fit.temperature), rel=1e-5)


@given(st.integers(0, 10**6), st.integers(2, 120), st.floats(0.2, 5))
@pytest.mark.workflow
def test_scaling_minimises_the_nll_and_keeps_the_top_class(seed, classes, temperature):
    logits, labels = overconfident(np.random.default_rng(seed), 300, classes, temperature, spread=2)
    fitted = demur.calibrate(logits, labels).temperature
    assert fitted == approx(best_temperature(logits, labels), rel=1e-8)
    of_top_class = softmax(logits.astype(float) / fitted, axis=1)[np.arange(300), logits.argmax(1)]
    assert demur.confidences(logits, fitted) == approx(of_top_class, rel=1e-12)


@given(st.integers(0, 10**6), st.integers(2, 150))
def test_confidence_has_the_same_bits_in_any_batch_and_class_order(seed, classes):
    random = np.random.default_rng(seed)
    logits = np.r_[np.eye(classes)[:1], 4 * random.standard_normal((40, classes))]
    together = demur.confidences(logits, 1.7).tolist()
    assert [demur.confidences([row], 1.7)[0] for row in logits] == together
    assert demur.confidences(logits[:, random.permutation(classes)], 1.7).tolist() == together


def test_huge_logits_are_stable():
    assert demur.nll([[1e4, -1e4]], [1], 1) == 2e4
    assert demur.confidences([[1e308, -1e308]], 0.5) == 1


def test_a_start_far_from_the_optimum_in_float32():
    logits, labels = np.zeros((1000, 1000), "f4"), 1 * (np.arange(1000) == 1)
    logits[:, 0] = 6
    assert demur.calibrate(logits, labels).temperature == approx(6 / log(999**2), rel=1e-6)
