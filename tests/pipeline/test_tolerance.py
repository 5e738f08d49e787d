import numpy as np
import pytest

from demur.pipeline.tolerance import first_difference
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
