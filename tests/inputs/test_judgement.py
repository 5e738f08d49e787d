"""Scores that are not what their name says are caught alike on every way in."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, softmax

import demur
from demur import DemurWarning, InputError
from demur.statistics.agreement import association
from demur.statistics.misreading import misreading
from tests.inputs.habits import (
    P,
    Y,
    Z,
    assert_same,
    decided,
    frame,
    numbered_bundle,
    read,
    refused,
    saved,
    study,
)

Z2, Y2 = study(2)
LONE = Z2[:, 1:] - Z2[:, :1]
DISGUISES = {
    "softmax": (P, "look like probabilities"),
    "two decimals": (P.round(2), "look like probabilities"),
    "one decimal": (P.round(1), "look like probabilities"),
    "half precision": (P.astype("f2").astype("f4"), "look like probabilities"),
    "percentages": (100 * P, "look like percentages"),
    "a sigmoid a class": (expit(Z), "sigmoid on each class"),
    "a lone sigmoid": (expit(LONE), "before the sigmoid"),
    "one device's softmax": (np.where(np.arange(1500)[:, None] % 3, Z, P), "About 3.% of the rows"),
    "ranks": (-np.sort(-Z), "look like ranks"),
}


@pytest.mark.parametrize("name", DISGUISES)
def test_every_way_in_sees_through_a_disguise(tmp_path, name):
    scores, message = DISGUISES[name]
    lone = scores.shape[1] == 1
    table = frame(scores, Y2, names=["1"]) if lone else frame(scores)
    bundle = numbered_bundle(2, lone_score=True) if lone else numbered_bundle()
    refused(path := saved(tmp_path, table), message)
    said = decided(path, bundle)
    assert (said.status, said.out) == (2, "")
    with pytest.raises(InputError, match=message):
        bundle.decide_records(table.to_dict("records"))
    with pytest.raises(InputError, match=message):
        bundle.decide_records({"logits": row} for row in scores)
    for call in (bundle.decide_batch, lambda given: demur.confidences(given, 1)):
        with pytest.warns(DemurWarning, match=message):
            call(scores)


def test_the_library_warns_before_it_fits_probabilities():
    for scores, labels in ((P, Y), (expit(LONE[:, 0]), Y2)):
        with pytest.warns(DemurWarning, match="look like probabilities"):
            demur.calibrate(scores, labels)


def test_one_record_is_refused_only_on_strong_evidence():
    with pytest.raises(InputError, match="look like probabilities"):
        numbered_bundle().decide({"logits": softmax([0.3, 1.1, -0.2])})
    for logits in ([0.2, 0.3, 0.5], [0.2113, 0.3041, 0.4879], [0, 1, 0], [0.9, 0.8, 0.1]):
        assert numbered_bundle().decide({"logits": logits}).decision == "review"
    assert numbered_bundle(2, lone_score=True).decide({"logit": 0.97}).decision == "review"


def test_a_batch_of_one_class_is_no_ranking(tmp_path):
    said = decided(saved(tmp_path, frame(P[P.argmax(1) == 0], 0, "prob_")), numbered_bundle())
    assert {row["predicted"] for row in said.rows} == {"0"}
    assert not misreading(-np.sort(-Z), "logit", ["low", "middle", "high"])


def real_sets(real):
    for name in ("cifar10_resnet20", "sst2_gpt2_4shot", "mnist_writers", "news20"):
        yield read(real / f"{name}.npz", floor=1e-6)
    yield read(real / "receipt_lines.csv")


def test_real_logits_pass_whole_alone_and_in_small_batches(real):
    for data in real_sets(real):
        assert not data.warnings
        logits = data.scores[:500]
        for scores in (logits, logits[:, 1:2] - logits[:, :1], (logits[:, :2] / 4).round(3)):
            for size in (1, 3, 20):
                batches = (scores[at : at + size] for at in range(0, len(scores), size))
                assert not any(misreading(batch, "logit") for batch in batches)


def test_ranked_probabilities_are_refused(tmp_path):
    top_three = -np.sort(-softmax(study(10)[0], axis=1))[:, :3]
    for scores in (-np.sort(-P), np.sort(P), top_three):
        refused(path := saved(tmp_path, frame(scores, prefix="prob_")), "ranks")
        assert "ranks" in decided(path, numbered_bundle()).err


@pytest.mark.parametrize("column", ["prob", "prob_max"])
def test_the_predicted_classs_probability_is_refused(tmp_path, column):
    path = saved(tmp_path, pd.DataFrame({"label": Y2, column: expit(np.abs(LONE[:, 0]))}))
    refused(path, "predicted class's probability")
    said = decided(path, numbered_bundle(2, lone_score=True))
    assert said.status == 2 or {row["decision"] for row in said.rows} == {"reject"}


def test_rounded_probabilities_are_read_and_zeros_still_need_the_floor(tmp_path):
    for classes in (3, 10):
        logits, labels = study(classes)
        rounded = softmax(logits / 3, axis=1).round(2)
        rounded[0], labels[0] = np.eye(classes)[0], 1
        assert np.abs(rounded.sum(axis=1) - 1).max() > 0.009
        refused(path := saved(tmp_path, frame(rounded, labels, "prob_")), "probability_floor")
        assert_same(read(path, floor=0.001), np.log(rounded.clip(0.001)), labels)
        assert not decided(path, numbered_bundle(classes)).err
    refused(saved(tmp_path, frame((0.9 * P).round(2), prefix="prob_")), "sum to 0.9")


def test_percentages_are_named(tmp_path):
    refused(path := saved(tmp_path, frame(100 * P, prefix="prob_")), "look like percentages")
    assert "look like percentages" in decided(path, numbered_bundle()).err
    refused(saved(tmp_path, frame(100 * expit(LONE), Y2, "prob_", ["1"])), "percentages")


def test_labels_in_another_order_are_refused(tmp_path):
    shuffled = np.random.default_rng(1).permutation(Y)
    refused(saved(tmp_path, frame(labels=shuffled)), "no better than chance")
    with pytest.raises(InputError, match="no better than chance"):
        demur.calibrate(Z, shuffled)
    assert (
        "no better than chance" in read(saved(tmp_path, frame(Z[:30], shuffled[:30]))).warnings[0]
    )


def test_the_chance_test_holds_its_level_on_biased_clustered_data():
    random, receipt = np.random.default_rng(0), np.arange(600) // 6
    logits = Z[receipt] + random.standard_normal((600, 3)) + [6, 0, 0]
    draws = (random.choice(3, 100, p=[0.7, 0.2, 0.1])[receipt] for _ in range(400))
    z = np.array([association(logits, labels, receipt).z for labels in draws])
    assert abs(z.mean()) < 0.2
    assert 0.8 < z.std() < 1.15


def test_a_biased_but_informative_model_is_read(tmp_path):
    biased = Z2 + np.array([60, 0])
    assert not biased.argmax(axis=1).any()
    assert_same(read(saved(tmp_path, frame(biased, Y2))), biased, Y2)


@pytest.mark.parametrize("mask", [-1e4, -1e9, float(np.finfo("f4").min)])
def test_masks_are_refused_on_true_classes_alone(tmp_path, mask):
    masked, rows = Z.copy(), np.arange(0, 1500, 2)
    masked[rows, (Y[rows] + 1) % 3] = mask
    assert not read(saved(tmp_path, frame(masked, image=range(1500)))).warnings
    masked[range(5, 25, 2), Y[5:25:2]] = mask
    refused(saved(tmp_path, frame(masked)), "row 7: .* masked .* 10 rows in all: 7, 9, 11")
    with pytest.raises(InputError, match="row 5 is masked"):
        demur.calibrate(masked, Y)
    assert_same(read(saved(tmp_path, frame(Z * 1e4))), Z * 1e4)


def test_a_mild_mask_gets_a_warning(tmp_path):
    masked = Z.copy()
    masked[range(10), Y[:10]] = -100
    (warning,) = read(saved(tmp_path, frame(masked))).warnings
    assert "10 rows the true class has exactly the logit -100" in warning


def test_two_swapped_classes_get_a_warning_and_a_bias_does_not(tmp_path):
    logits, labels = study(6)
    (warning,) = read(saved(tmp_path, frame(logits[:, [0, 1, 2, 3, 5, 4]], labels))).warnings
    assert "'4' as '5', '5' as '4'" in warning
    assert not read(saved(tmp_path, frame(logits + 30 * np.eye(6)[0], labels))).warnings


def test_the_top_probability_of_a_lopsided_pair_of_classes(tmp_path):
    rows = (Y2 == 1) | (np.arange(1500) % 8 == 0)
    odds = LONE[rows, 0] / 2 + 2
    table = pd.DataFrame({"label": Y2[rows], "prob_1": expit(np.abs(odds))})
    assert "same class on every row" in read(saved(tmp_path, table)).warnings[0]
    refused(saved(tmp_path, table.assign(pred=odds > 0)), "predicted class's probability")
