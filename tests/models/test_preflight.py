"""Options are held to the manifest and model.yaml, without the model's weights."""

import pandas as pd
import pytest

from demur import InputError
from demur.demo.paper import CLASSES
from demur.steps.preflight import check_options
from tests.models.folders import config_of


def check(model, receipts, *overrides):
    config = config_of(*overrides)
    inputs = config.inputs.model_copy(update={"model": str(model), "receipts": str(receipts)})
    check_options(config.model_copy(update={"inputs": inputs}))


def test_bad_options_are_refused_before_the_model_is_loaded(model, loose):
    (model / "weights.pt").unlink()
    fine = (
        f"policy.costs={{{CLASSES[0]}: 2}}",
        "policy.review_sources=[phone]",
        "policy.fuse=true",
    )
    check(model, loose, *fine, "policy.guard=0.015")
    for override, message in {
        "policy.class_max_risk={amout: 0.1}": "names the class 'amout'",
        "policy.review_sources=[phone, fax]": "names the source 'fax'",
        "policy.max_images=1": "Give a number that no receipt will ever pass",
    }.items():
        with pytest.raises(InputError, match=message):
            check(model, loose, override)
    manifest = pd.read_csv(loose / "manifest.csv")
    second = manifest.receipt_id.duplicated().idxmax()
    manifest.loc[second, "label"] = next(name for name in CLASSES if name != manifest.label[second])
    manifest.to_csv(loose / "manifest.csv", index=False)
    with pytest.raises(InputError, match=f"receipt '{manifest.receipt_id[second]}' has the labels"):
        check(model, loose, *fine)
    (loose / "manifest.csv").unlink()
    check(model, loose)
