import tracemalloc

import numpy as np
import pytest
from pytest import approx
from scipy import optimize, special

import demur
from demur.calibration import structured
from demur.calibration.choice import cross_validate
from demur.calibration.lbfgs import minimise
from demur.statistics.scaled import Scaled
from tests.simulation import distorted, overconfident

FORMS = ["bias", "vector", "matrix"]


def held_out(logits, labels, rows, method):
    fit = demur.calibrate(logits[:rows], labels[:rows], method=method)
    return fit, demur.nll(fit.apply(logits[rows:]), labels[rows:], 1)


@pytest.mark.parametrize("form", FORMS)
def test_each_form_undoes_its_distortion_and_auto_finds_it(form):
    random = np.random.default_rng(0)
    logits, rank = 2 * random.standard_normal((30_000, 5)), FORMS.index(form)
    weights = np.diag(1 + 0.4 * (rank > 0) * np.linspace(-1, 1, 5))
    # Centred, the mix ignores each row's normaliser, which the fitted temperature would change.
    mixing = 0.25 * (rank > 1) * random.standard_normal((5, 5))
    weights += mixing - mixing.mean(axis=0)
    true = special.log_softmax(logits, axis=1) @ weights + [1, 0, -1, 0, 0.5]
    labels = (true + random.gumbel(size=true.shape)).argmax(axis=1)
    best = demur.nll(true[10_000:], labels[10_000:], 1)
    simpler = ["temperature", *FORMS][rank]
    assert held_out(logits, labels, 10_000, simpler)[1] > 1.01 * best
    assert held_out(logits, labels, 10_000, form)[1] < 1.005 * best
    assert held_out(logits, labels, 10_000, "auto")[0].method == form


def test_auto_adds_nothing_to_a_model_that_a_temperature_mends():
    logits, labels = overconfident(np.random.default_rng(0), 3000, 8)
    assert demur.calibrate(logits, labels, method="auto") == demur.calibrate(logits, labels)


def test_auto_is_not_fooled_by_copies_of_a_receipt():
    logits, labels = overconfident(np.random.default_rng(0), 150, 6)
    copies, receipts = (np.repeat(logits, 30, 0), np.repeat(labels, 30)), np.arange(4500) // 30
    assert demur.calibrate(*copies, method="auto").method == "matrix"
    assert demur.calibrate(*copies, method="auto", receipts=receipts).method == "temperature"


@pytest.mark.parametrize("form", FORMS)
def test_the_gradient_and_the_optimum_are_scipys(form):
    logits, labels = distorted(np.random.default_rng(0), 400, 3)
    logits[:20, 0] = -200
    problem = structured._Problem(
        [*structured.Blocks(Scaled(logits, 4.0), labels, np.float64)], 3, FORMS.index(form) + 1
    )
    start = np.zeros({"bias": 4, "vector": 7, "matrix": 16}[form])
    numeric = optimize.approx_fprime(start + 0.01, lambda point: problem.objective(point)[0])
    assert problem.objective(start + 0.01)[1] == approx(numeric, rel=1e-3, abs=1e-2)
    ours = minimise(problem.objective, start, problem.guess, 1e-10)
    assert ours == approx(optimize.minimize(problem.objective, start, jac=True).x, abs=1e-4)


@pytest.mark.parametrize("classes", [2, 7, 120])
@pytest.mark.parametrize("form", FORMS)
@pytest.mark.workflow
def test_what_is_served_is_the_formula_and_the_same_in_any_batch(form, classes):
    logits, labels = distorted(np.random.default_rng(0), 700, classes)
    fit = demur.calibrate(logits, labels, method=form)
    logits[:9, 1] = -1e9
    own, x = fit.correction, special.log_softmax(logits.astype(float) / fit.temperature, axis=1)
    weights = np.diag(own.slopes or [0] * classes) + np.array(own.matrix or 0)
    expected = special.softmax(own.scale * x + own.bias + x.clip(-30) @ weights.T, axis=1)
    served = fit.apply(logits)
    assert np.exp(served) == approx(expected, abs=1e-5)
    for size in (1, 13):
        parts = [fit.apply(logits[at : at + size]) for at in range(0, 130, size)]
        assert np.array_equal(np.concatenate(parts), served[:130])


@pytest.mark.parametrize("form", FORMS)
def test_a_class_without_labels_can_still_be_predicted(form):
    logits, labels = overconfident(np.random.default_rng(0), 2000, 6)
    logits[:, 5] -= 12
    kept = labels < 5
    fit = demur.calibrate(logits[kept], labels[kept], method=form)
    assert fit.nll_after <= demur.calibrate(logits[kept], labels[kept]).nll_after
    assert fit.apply([[0, 0, 0, 0, 0, 20.0]]).argmax() == 5


def test_a_bias_towards_a_rare_class_that_defeats_a_temperature():
    random = np.random.default_rng(0)
    labels = (random.random(4000) < 0.1).astype(int)
    logits = 3 * labels + random.standard_normal(4000) + 4
    with pytest.raises(demur.InputError):
        demur.calibrate(logits, labels)
    fit = demur.calibrate(logits, labels, method="bias")
    assert np.mean(fit.apply(logits).argmax(axis=1) == labels) > 0.95


def test_a_thousand_classes_leave_out_the_matrix_and_keep_memory_flat(monkeypatch):
    logits, labels = distorted(np.random.default_rng(0), 1200, 1000, slopes=0, mixing=0)
    tried = cross_validate(Scaled(logits[:300], 2.0), labels[:300], np.linspace(0, 1, 300))
    assert [each.method for each in tried] == ["temperature", "bias", "vector"]
    kept = structured.Bias.fit(Scaled(logits, 2.0), labels)
    monkeypatch.setattr(structured, "KEPT", 0)
    tracemalloc.start()
    streamed = structured.Bias.fit(Scaled(logits, 2.0), labels)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert streamed == kept
    assert peak < logits.size * 8 / 2


def test_bad_methods_and_shapes_are_named():
    logits, labels = overconfident(np.random.default_rng(0), 300, 3)
    with pytest.raises(demur.InputError, match="method is 'platt'"):
        demur.calibrate(logits, labels, method="platt")
    with pytest.raises(demur.InputError, match="2 classes, but the fit had 3"):
        demur.calibrate(logits, labels, method="bias").apply(logits[:, :2])
    with pytest.raises(demur.InputError, match="at most 1,000 classes"):
        demur.calibrate(*overconfident(np.random.default_rng(0), 50, 1001), method="matrix")
