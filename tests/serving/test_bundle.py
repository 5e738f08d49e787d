import json
import math
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import pytest

from demur import Bundle, InputError
from demur.serving.bundle import FLAT_FIELDS, read_content, write_content
from tests.samples import audit, bundle_of, demur_says, predictions, read_json

STORED = Path(__file__).parents[1] / "stored" / "format-1"


@pytest.fixture
def path(tmp_path):
    bundle_of(classes=["café", "50%", "<b>"], preprocessing={"size": [3, 4]}).save(
        tmp_path / "b.json"
    )
    return tmp_path / "b.json"


def test_saving_is_lossless_and_leaves_one_file(path):
    saved = path.read_bytes()
    Bundle.load(path).save(path)
    assert path.read_bytes() == saved
    assert list(path.parent.iterdir()) == [path]


def test_review_everything_is_null(path):
    bundle_of(threshold=math.inf).save(path)
    assert read_json(path)["policy"]["threshold"] is None
    assert Bundle.load(path).decide({"receipt_id": "r", "logits": [900, 0, 0]}).decision == "review"


def test_reformatting_is_no_edit(path):
    original = Bundle.load(path)
    text = json.dumps(read_json(path), indent=8, sort_keys=True).replace("2.0", "2")
    path.write_text(text, encoding="utf-8-sig", newline="\r\n")
    assert Bundle.load(path) == original


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda text: text.replace('"threshold": 0.8', '"threshold": 0.7'), "edited"),
        (lambda text: text.replace('"checksum"', '"sum"'), "edited"),
        (lambda text: text.replace('"format_version": 3', '"format_version": 4'), "newer"),
        (lambda text: text[:200], "not valid JSON"),
        (lambda text: "[]", "not a bundle"),
    ],
)
def test_refusals(path, change, message):
    path.write_text(change(path.read_text("utf-8")), "utf-8")
    with pytest.raises(InputError, match=message):
        Bundle.load(path)


@pytest.mark.parametrize(
    "place", ["", "contract", "calibrator", "policy", "policy.budget", "policy.screening.sources"]
)
def test_an_unknown_field_is_refused_wherever_it_stands(path, place):
    content = holder = read_content(path)
    for name in filter(None, place.split(".")):
        holder = holder[name]
    holder["novelty"] = 1
    write_content(path, content)
    with pytest.raises(InputError, match=f"{place}.?novelty is not a known key"):
        Bundle.load(path)


def test_deciding_imports_nothing_heavy(path):
    code = (
        "import sys, demur; demur.Bundle.load(sys.argv[1]).decide({'logits': [1, 2, 3]}); "
        "print([m for m in ('torch', 'dvc', 'hydra', 'mlflow', 'matplotlib') if m in sys.modules])"
    )
    assert subprocess.check_output([sys.executable, "-c", code, path], text=True) == "[]\n"


@pytest.mark.parametrize("package", ["demur", "demur.models"])
def test_every_public_name_can_be_listed_and_imported(package):
    module = import_module(package)
    assert set(module.__all__) <= set(dir(module))
    assert all(callable(getattr(module, name)) for name in module.__all__ if name[0] != "_")
    assert not hasattr(module, "absent")


def test_results_stored_in_format_1_still_open():
    import pandas as pd

    stored = pd.read_parquet(STORED / "predictions.parquet").query("split == 'test'")
    decided = demur_says("decide", STORED / "bundle.json", STORED / "records.parquet").rows
    assert [row["decision"] == "accept" for row in decided] == stored.accepted.tolist()
    assert demur_says("monitor", STORED / "bundle.json", STORED / "records.parquet").status == 0
    assert demur_says("compare", STORED, STORED).out.endswith("cannot tell\n")


def test_the_commands_need_none_of_the_flat_names(tmp_path, monkeypatch):
    for name in FLAT_FIELDS:
        monkeypatch.delattr(Bundle, name)
    options = ("policy.fuse=true", "policy.costs={fuel: 3}", "policy.spot_check_share=0.2")
    assert audit(tmp_path, predictions(), *options).status == 0
    day, batch = tmp_path / "input.csv", tmp_path / "batch"
    for command in (
        ("compare", tmp_path, tmp_path),
        ("rank", tmp_path),
        ("decide", tmp_path / "bundle.json", day, "--out", batch),
        ("monitor", tmp_path / "bundle.json", day),
        ("monitor", tmp_path / "bundle.json", batch),
    ):
        assert demur_says(*command).status == 0
