"""One confidence an answer, on real OCR output, beside scikit-learn and MAPIE.

DEMUR_REAL_DATA names the folder of receipt_fields.csv.
"""

import os
import warnings
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from mapie.risk_control import BinaryClassificationController
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.calibration import CalibratedClassifierCV
from sklearn.frozen import FrozenEstimator

import demur
from benchmarks.peers import mapie_for_a_tenth
from tests.samples import audit

SPLITS, MAX_RISK = 20, 0.15
STUDY = Path(os.environ["DEMUR_REAL_DATA"], "receipt_fields.csv")
OPTIONS = ("inputs.confidence_scale=100", "policy.unit=image", f"policy.max_risk={MAX_RISK}")


class AsGiven(ClassifierMixin, BaseEstimator):
    """The engine's confidence, as a classifier of whether its answer is right."""

    def fit(self, confidence, correct):
        self.classes_ = np.array([False, True])
        return self

    def predict_proba(self, confidence):
        return np.c_[1 - np.asarray(confidence), confidence]

    def predict(self, confidence):
        return np.asarray(confidence)[:, 0] > 0.5


def by_sklearn(rows, method):
    known = rows[rows.split == "calibration"]
    frozen = FrozenEstimator(AsGiven().fit(known[["raw"]], known.correct))
    fitted = CalibratedClassifierCV(frozen, method=method).fit(known[["raw"]], known.correct)
    return fitted.predict_proba(rows[["raw"]])[:, 1]


def by_demur(seen):
    budget = {"max_risk": MAX_RISK, "unit": "image", "receipts": seen.receipt_id}
    return demur.choose_threshold(seen.confidence, seen.correct, **budget).threshold


def by_mapie(seen):
    """With "correct" as the positive class, precision is one less the selective risk."""
    # A candidate that accepts nothing would make its default procedure pass none.
    candidates = np.arange(0, seen.confidence.max(), 0.01)
    control = BinaryClassificationController(
        lambda scores: np.c_[1 - scores, scores],
        "precision",
        1 - MAX_RISK,
        0.95,
        list_predict_params=candidates,
    )
    control.calibrate(seen.confidence.to_numpy(), seen.correct.to_numpy(int))
    return min(control.valid_predict_params, default=np.inf)


def on_test(rows, choose=None):
    """Without `choose`, the audit's own decisions count."""
    test = rows[rows.split == "test"]
    accepted = (
        test.confidence >= choose(rows[rows.split == "validation"]) if choose else test.accepted
    )
    risk = 1 - test.correct[accepted].mean()
    return demur.ece(test.confidence, test.correct), accepted.mean(), risk


def with_a_tenth_reviewed(rows):
    """Wrong accepts per 100 test fields, at demur's threshold and at MAPIE's."""
    seen, test = rows[rows.split == "validation"], rows[rows.split == "test"]
    budget = {"reviews_per_100": 10 * len(seen) / seen.receipt_id.nunique(), "unit": "image"}
    ours = demur.choose_threshold(seen.confidence, seen.correct, receipts=seen.receipt_id, **budget)
    thresholds = ours.threshold, mapie_for_a_tenth(seen.confidence, seen.correct)
    return [100 * ((test.confidence >= each) & ~test.correct).mean() for each in thresholds]


warnings.simplefilter("ignore")
raw, found, tenth = pd.read_csv(STUDY).confidence / 100, {}, []
for salt in range(SPLITS):
    with TemporaryDirectory() as scratch:
        audit(Path(scratch), STUDY, *OPTIONS, f"split.salt={salt}")
        rows = pd.read_parquet(Path(scratch, "predictions.parquet")).assign(raw=raw)
    figures = {
        "`demur audit`": on_test(rows),
        "no calibration": on_test(rows.assign(confidence=raw), by_demur),
        **{
            f"scikit-learn's {each}": on_test(
                rows.assign(confidence=by_sklearn(rows, each)), by_demur
            )
            for each in ("sigmoid", "isotonic")
        },
        "MAPIE's threshold": on_test(rows, by_mapie),
    }
    tenth.append(with_a_tenth_reviewed(rows))
    for name, each in figures.items():
        found.setdefault(name, []).append(each)
print(f"| | ECE | Coverage | Selective risk |\n{'| --- ' * 4}|")
for name, each in found.items():
    print("| {} | {:.3f} | {:.1%} | {:.1%} |".format(name, *np.nanmean(each, axis=0)))
print(
    "With a tenth reviewed, wrong accepts per 100: {:.2f}, MAPIE {:.2f}".format(*np.mean(tenth, 0))
)
