import numpy as np
import pyarrow as pa
import pytest

from demur.inputs.dataset import Signature, write_dataset
from demur.pipeline.tolerance import first_difference
from demur.serving.stated import Stated
from tests.samples import audit, predictions


@pytest.mark.parametrize(("nudge", "alike"), [(1e-6, True), (1e-2, False)])
@pytest.mark.workflow
def test_last_bits_are_tolerated_and_more_is_not(tmp_path, nudge, alike):
    table = predictions()
    noise = nudge * np.random.default_rng(0).standard_normal(len(table))
    for name, each in (("a", table), ("b", table.assign(logit_food=table.logit_food + noise))):
        audit(tmp_path / name, each)
        np.save(tmp_path / name / "logits.npy", each.filter(like="logit_"))
    for name in (
        "logits.npy",
        "metrics.json",
        "bundle.json",
        "audit.json",
        "predictions.parquet",
        "tables",
    ):
        old, new = tmp_path / "a" / name, tmp_path / "b" / name
        assert (first_difference(old, new) is None) == alike, name


def test_a_stated_class_and_a_fields_value_must_be_equal(tmp_path):
    signature = Signature([], None, None, True, False, stated=Stated())
    pairs = {"old": [9999, 0.9], "bits": [9999, 0.900001], "next": [10000, 0.9], "far": [9999, 0.8]}
    for name, pair in pairs.items():
        write_dataset(tmp_path / name, [np.array([pair])], float, pa.table({"a": [0]}), signature)
    found = [first_difference(tmp_path / "old", tmp_path / name) for name in pairs]
    assert found == [
        *(None, None, "logits.npy: a row has another class or field"),
        "logits.npy: confidences moved by 0.1 or more",
    ]
    for name, value in (("a.csv", "14.20"), ("b.csv", "14.2")):
        (tmp_path / name).write_text(f"predicted,confidence\n{value},0.9\n")
    assert "'14.20' and is now '14.2'" in first_difference(tmp_path / "a.csv", tmp_path / "b.csv")
