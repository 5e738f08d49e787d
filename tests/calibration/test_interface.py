"""A new calibrator is a file, a line in the list and its config, and the stored ones stay."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import demur
from demur.calibration.calibrator import Calibrator
from demur.calibration.correction import Correction
from demur.calibration.structured import Bias
from demur.files import adapter
from demur.pipeline.template import template_root
from demur.statistics.scaled import Scaled
from tests.samples import predictions, read_json
from tests.simulation import distorted

NEW = """
from dataclasses import dataclass
import numpy as np
from demur.calibration.correction import Correction

@dataclass(frozen=True)
class Smoothing(Correction):
    description = "an even share"
    changes_answers = False

    share: float
    form: str = "smoothing"

    @classmethod
    def fit(cls, scaled, labels):
        return cls(float(np.mean(scaled.answers().predicted != labels)))

    def apply(self, x):
        return np.log((1 - self.share) * np.exp(x) + self.share / len(x))
"""
SERVE = """
import demur, numpy as np
bundle = demur.Bundle.load("out/bundle.json")
classes = len(bundle.contract.classes)
print(classes, bundle.decide_batch(900 * np.eye(1, classes), receipt_ids=["r"])[0].confidence)
"""


@pytest.mark.workflow
def test_a_new_calibrator_is_fitted_stored_reported_and_served(tmp_path):
    package = shutil.copytree(Path(demur.__file__).parent, tmp_path / "src/demur")
    for name in ("conf", "stages"):
        shutil.copytree(template_root() / name, tmp_path / name)
    (package / "calibration/smoothing.py").write_text(NEW)
    listed = package / "calibration/methods.py"
    text = listed.read_text().replace("import structured", "import smoothing, structured")
    listed.write_text(text.replace("structured.Matrix,", "structured.Matrix, smoothing.Smoothing,"))
    config = "defaults: [newton, _self_]\nmethod: smoothing\n"
    (tmp_path / "conf/calibrator/smoothing.yaml").write_text(config)
    predictions(2000).to_csv(tmp_path / "p.csv", index=False)

    def python(*words):
        environment = os.environ | {"PYTHONPATH": str(package.parent)}
        return subprocess.check_output([sys.executable, *words], cwd=tmp_path, env=environment)

    python("-m", "demur", "audit", "p.csv", "--out", "out", "calibrator=smoothing")
    assert "fitted an even share" in (tmp_path / "out/report.html").read_text()
    stored = read_json(tmp_path / "out/bundle.json")["calibrator"]["correction"]
    assert stored["form"] == "smoothing"
    classes, confidence = map(float, python("-c", SERVE).split())
    assert confidence == pytest.approx(1 - stored["share"] * (1 - 1 / classes))
    with pytest.raises(demur.InputError, match="from a newer demur"):
        demur.Bundle.load(tmp_path / "out/bundle.json")


@pytest.mark.parametrize("form", ["bias", "vector", "matrix"])
def test_structured_scaling_keeps_its_stored_form(form):
    fit = demur.calibrate(*distorted(np.random.default_rng(0), 400, 3), method=form)
    text = adapter(Calibrator).dump_json(calibrator := Calibrator(2.0, {}, fit.correction))
    assert [*json.loads(text)["correction"]] == ["scale", "bias", "slopes", "matrix"]
    read = adapter(Calibrator).validate_json(text)
    assert (read, read.correction.form) == (calibrator, form)


def test_the_plain_cross_validation_agrees_with_the_quick_one():
    logits, labels = distorted(np.random.default_rng(0), 3000, 4)
    given = Scaled(logits, 2.0), labels, [np.arange(start, 3000, 5) for start in range(5)]
    plain = Correction.held_out_losses.__func__(Bias, *given)
    assert np.array(plain) == pytest.approx(np.array(Bias.held_out_losses(*given)), abs=0.05)
