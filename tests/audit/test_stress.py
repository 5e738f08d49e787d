"""The stress step on degraded logits and measures whose effect is known."""

import numpy as np
import pyarrow as pa
import pytest

from demur import Bundle, fit_guard
from demur.evaluation.outputs import Degraded, Stress
from demur.files import read_json, write_json
from demur.inputs.dataset import Dataset, Signature
from demur.inputs.quality import MEASURES
from demur.policy.budget import Budget
from demur.steps.stress import stress
from tests.samples import bundle_of

ROWS = 1000
INDEX, QUALITY = np.arange(ROWS), np.random.default_rng(0).random((ROWS, 6), np.float32)


def logits(wrong, doubtful):
    """Of rows whose label is 0: the first `wrong` name class 1, and the last are `doubtful`."""
    sizes = np.where(ROWS - doubtful > INDEX, 20.0, 0.1)
    return sizes[:, None] * np.eye(3)[1 * (wrong > INDEX)]


def stressed(folder, bundle, plan=None):
    conditions = {"same": (22, 60), "wrong": (70, 60), "doubtful": (20, 300), "dark": (900, 0)}
    for index, (name, counts) in enumerate(conditions.items()):
        np.save(folder / f"{index}.npy", logits(*counts))
        np.save(folder / f"{index}.quality.npy", QUALITY - 5 * (name == "dark"))
    write_json(folder / "conditions.json", Degraded([*conditions], INDEX.tolist(), ""))
    ids, measures = INDEX.astype(str), dict(zip(MEASURES, QUALITY.T, strict=True))
    rows = pa.table({"receipt_id": ids, "_cluster": ids, "_label": 0 * INDEX, **measures})
    signature = Signature(["a", "b", "c"], None, None, True, False)
    stress(bundle, Dataset(logits(20, 60), rows, signature), folder, folder / "stress.json", plan)
    return {each.name: each for each in read_json(folder / "stress.json", Stress).conditions}


@pytest.mark.parametrize(("max_risk", "flagged"), [(None, ["wrong", "dark"]), (0.1, ["dark"])])
def test_what_is_confidently_wrong_and_what_is_over_capacity(tmp_path, max_risk, flagged):
    found = stressed(tmp_path, bundle_of(budget=Budget(10.0, max_risk, 0.95)))
    assert [name for name in found if found[name].confidently_wrong] == flagged
    assert [name for name in found if found[name].over_capacity] == ["doubtful"]
    assert (found["wrong"].policy.wrongly_accepted, found["wrong"].policy.accepted) == (70, 940)


def test_the_guard_sees_the_degraded_pictures_measures(tmp_path):
    guard = fit_guard(dict(zip(MEASURES, QUALITY.T, strict=True)), 0.02)
    fields = {"required_fields": ["logits", *MEASURES], "policy.screening.guard": guard}
    bundle_of(**fields).save(tmp_path / "bundle.json")
    found = stressed(tmp_path, Bundle.load(tmp_path / "bundle.json"))
    assert (found["dark"].guarded, found["dark"].policy.accepted) == (1, 0)
    assert (found["dark"].confidently_wrong, found["dark"].over_capacity) == (False, True)
    assert found["clean"].guarded == pytest.approx(0.02, abs=0.01)
