"""Saved predictions that lack the scores of some classes."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.special import log_softmax, softmax

from demur import InputError
from demur.inputs.predictions import read_predictions
from demur.inputs.records import decide_file
from demur.serving.reading import Columns
from tests.models.folders import config_of
from tests.samples import bundle_of

CLASSES = [*"abcdef"]
LABELS = np.arange(120) % 6
LOGS = log_softmax(np.random.default_rng(0).normal(size=(120, 6)) + 2 * np.eye(6)[LABELS], axis=1)
TOP = [{CLASSES[at]: row[at] for at in np.argsort(-row)[:3]} for row in LOGS]
NAMED = pd.DataFrame({"label": np.array(CLASSES)[LABELS]})
INPUTS = config_of().inputs
FLOORED = INPUTS.model_copy(update={"probability_floor": 1e-4})
LAYOUTS = {
    "mappings.jsonl": NAMED.assign(logits=TOP),
    "mappings.csv": NAMED.assign(logits=[*map(json.dumps, TOP)]),
    "structs.parquet": NAMED.assign(logits=TOP),
    "columns.csv": NAMED.join(pd.DataFrame(TOP).add_prefix("logit_")),
    "probabilities.jsonl": NAMED.assign(
        probabilities=[np.exp(pd.Series(t)).to_dict() for t in TOP]
    ),
}


def saved(table, path):
    if path.suffix == ".jsonl":
        table.to_json(path, orient="records", lines=True)
    else:
        getattr(table, f"to_{path.suffix[1:]}")(path, index=False)
    return path


@pytest.mark.parametrize("name", LAYOUTS)
def test_the_rest_share_what_is_left_in_the_study_and_when_serving(tmp_path, name):
    path = saved(LAYOUTS[name], tmp_path / name)
    with pytest.raises(InputError, match=r"inputs\.probability_floor=1e-4"):
        read_predictions(path, INPUTS)
    data = read_predictions(path, FLOORED)
    rest = [np.log((1 - np.exp([*t.values()]).sum()) / 3) for t in TOP]
    logs = [[t.get(c, r) for c in data.signature.classes] for t, r in zip(TOP, rest, strict=True)]
    shares = np.exp(logs)
    shares /= shares.sum(axis=1, keepdims=True)
    np.testing.assert_allclose(softmax(data.scores, axis=1), shares, rtol=1e-3)
    bundle = replace(bundle_of(classes=CLASSES), contract=data.signature.contract([]))
    expected = bundle.decide_batch(np.log(shares)).confidence
    np.testing.assert_allclose(decide_file(bundle, path, Columns())[1].confidence, expected, 1e-3)
    records = [{"logits": each} for each in (TOP[0], {"a": 3.0, "b": 1.0}, {"a": -0.1, "z": -3})]
    decisions = bundle.decide_records(records)
    assert decisions.rejected.tolist() == [False, True, True]
    assert decisions.confidence[0] == pytest.approx(expected[0])


def test_a_row_that_lists_little_is_not_confident(tmp_path):
    data = read_predictions(saved(LAYOUTS["mappings.jsonl"], tmp_path / "top.jsonl"), FLOORED)
    contract = data.signature.contract([])
    bundle = replace(bundle_of(classes=CLASSES, temperature=1.0), contract=contract)
    rows = [{"f": -3, "b": -7, "c": -8}, {"f": -0.9}, {"f": np.log(0.8), "b": np.log(0.2)}]
    decisions = bundle.decide_records([{"logits": row} for row in [*rows, {"f": -20}]])
    expected = [1 / 4, np.exp(-0.9), 0.8 / 1.0004, 1 / 6]
    np.testing.assert_allclose(decisions.confidence, expected, rtol=0.01)
    assert decisions.confidence[2] == pytest.approx(expected[2])
    assert decisions.predicted_index.tolist() == [5] * 4


def test_the_largest_raw_logits_are_refused_even_with_a_floor(tmp_path):
    raw = NAMED.assign(logits=[{name: log + 5 for name, log in top.items()} for top in TOP])
    with pytest.raises(InputError, match="only as probabilities or log-probabilities"):
        read_predictions(saved(raw, tmp_path / "raw.jsonl"), FLOORED)


FIVE = softmax(LOGS[:, :5], axis=1)
COLUMNS = pd.DataFrame(FIVE, columns=CLASSES[:5]).add_prefix("prob_")
LACKING = {
    "columns": (NAMED.join(COLUMNS), "f"),
    "mappings": (
        NAMED.assign(probabilities=COLUMNS.set_axis(CLASSES[:5], axis=1).to_dict("records")),
        "f",
    ),
    "lists": (pd.DataFrame({"label": LABELS, "probabilities": FIVE.tolist()}), "5"),
    "no first class": (
        pd.DataFrame({"label": LABELS, "logits": LOGS[:, :5].tolist()})[LABELS > 0],
        "5",
    ),
    "one score": (NAMED.assign(prob_b=softmax(LOGS[:, :2], axis=1)[:, 1])[LABELS < 3], "c"),
    "one-hot lists": (COLUMNS.assign(label=np.eye(6)[LABELS].tolist()), None),
    "one-hot columns": (pd.get_dummies(NAMED).join(COLUMNS), None),
}


@pytest.mark.parametrize("name", LACKING)
def test_a_true_class_without_a_score_names_the_label_map(tmp_path, name):
    table, lacking = LACKING[name]
    path = saved(table, tmp_path / "scores.jsonl")
    with pytest.raises(InputError, match=r"inputs\.label_map"):
        read_predictions(path, INPUTS)
    if lacking:
        data = read_predictions(path, INPUTS.model_copy(update={"label_map": {lacking: None}}))
        assert data.signature.lacking == (lacking,)
