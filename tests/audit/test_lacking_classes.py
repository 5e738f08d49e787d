"""Labels that are not the model's classes: renamed by a map, or of a class that it lacks."""

import json
import re

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy import special

import demur
from demur.evaluation.compare import compare
from demur.evaluation.findings import Findings
from demur.evaluation.gate import Terms
from tests.samples import audit, demur_says, predictions, read_json

pytestmark = pytest.mark.xdist_group("lacking")

CLASSES = ["food", "fuel", "travel"]
LOGITS = [f"logit_{name}" for name in CLASSES]
PLAIN = predictions(3000)
NUMBER = PLAIN.receipt_id.astype(int)
NEW = NUMBER % 10 == 0
DATED = (PLAIN.label == "travel") & (NUMBER % 3 == 0)
STUDY = PLAIN.assign(label=PLAIN.label.mask(DATED, "date").mask(NEW, "pharmacy"))
MAP = "inputs.label_map={date: travel, pharmacy: null}"


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    audit(folder := tmp_path_factory.mktemp("run"), STUDY, MAP, "policy.costs={fuel: 3}")
    return folder


def test_a_lacking_class_is_wrong_in_every_figure_and_absent_from_the_likelihood(run):
    rows, metrics = pd.read_parquet(run / "predictions.parquet"), read_json(run / "metrics.json")
    truth = PLAIN.label.map(CLASSES.index).to_numpy()
    fitted, test = ((rows.split == name).to_numpy() for name in ("calibration", "test"))
    logits, new = PLAIN[LOGITS].to_numpy(), NEW.to_numpy()
    temperature = demur.calibrate(logits[fitted & ~new], truth[fitted & ~new]).temperature
    assert metrics["temperature"] == approx(temperature)
    found, wrong = metrics["test"], (logits.argmax(axis=1) != truth) | new
    assert found["nll"] == approx(demur.nll(logits[test & ~new], truth[test & ~new], temperature))
    assert found["ece"] == approx(demur.ece(rows.confidence[test], ~wrong[test]))
    hot = np.eye(4)[np.where(new, 3, truth)]
    given = np.c_[special.softmax(logits / temperature, axis=1), np.zeros(len(logits))]
    assert found["brier"] == approx(np.square(given - hot).sum(axis=1)[test].mean())
    accepted = rows.assign(wrong=wrong)[test & rows.accepted]
    assert found["selective_risk"] == approx(accepted.groupby("receipt_id").wrong.any().mean())
    cost = accepted.wrong * np.where(accepted.predicted == "fuel", 3, 1)
    paid = read_json(run / "audit.json")["splits"]["test"]["cost_per_100"]["value"]
    assert paid == approx(100 * cost.groupby(accepted.receipt_id).max().sum() / found["receipts"])
    note = f"{new[test].mean():.1%} of the test images are of a class that the model lacks"
    assert f"{note}: 'pharmacy'" in (run / "summary.txt").read_text()
    assert pd.read_csv(run / "tables/slices.csv").set_index("value").nll.isna().sum() == 1


@pytest.mark.parametrize("options", [(), ("calibrator=auto", "policy.fuse=true")])
@pytest.mark.workflow
def test_none_of_these_needs_no_map_and_counts_alike(tmp_path, options):
    audit(tmp_path / "mapped", STUDY, MAP, *options)
    nameless = PLAIN.assign(label=PLAIN.label.mask(NEW, "None of these"))
    audit(tmp_path / "nameless", nameless, *options)
    mapped, found = (read_json(tmp_path / n / "metrics.json") for n in ("mapped", "nameless"))
    assert found == mapped


def test_an_unknown_label_is_refused_with_a_map_that_works(tmp_path):
    table = PLAIN.assign(label=PLAIN.label.mask(NEW, "no: café"))
    said = audit(tmp_path, table)
    assert (said.status, "inputs.label_map" in said.err) == (2, True)
    offered = re.search(r"{.*}", said.err)[0]
    assert "model lacks: 'no: café'" in audit(tmp_path, table, f"inputs.label_map={offered}").out


@pytest.mark.parametrize(
    ("label_map", "message"),
    [
        ("{date: travel, pharmacy: null, Chemist: null}", "names 'Chemist', but the labels"),
        ("{date: trip, pharmacy: null}", "maps 'date' to 'trip', but the model's classes"),
        ("date", "Give a class or null for each label"),
    ],
)
def test_a_wrong_map_is_refused(tmp_path, label_map, message):
    said = audit(tmp_path, STUDY, f"inputs.label_map={label_map}")
    assert (said.status, message in said.err) == (2, True)


def test_a_map_may_swap_classes_and_the_records_still_read_back(tmp_path):
    swapped = PLAIN.assign(label=PLAIN.label.replace({"food": "fuel", "fuel": "food"}))
    audit(tmp_path / "plain", PLAIN)
    audit(tmp_path, swapped, "inputs.label_map.food=fuel", "inputs.label_map.fuel=food")
    metrics = read_json(tmp_path / "metrics.json")
    assert metrics == read_json(tmp_path / "plain/metrics.json")
    demur_says("monitor", tmp_path, tmp_path / "records.parquet", "--json", tmp_path / "m.json")
    risk = read_json(tmp_path / "m.json")["overall"]["selective_risk"]["value"]
    assert risk == approx(metrics["test"]["selective_risk"])


@pytest.mark.parametrize("spelling", ["{:.18e}", "+{}", "{}.0", "np.int64({})", "{}E0"])
@pytest.mark.workflow
def test_a_number_is_read_in_any_spelling(tmp_path, spelling):
    table = PLAIN[:900].assign(label=PLAIN.label.map(CLASSES.index).map(spelling.format))
    audit(tmp_path, table)
    assert pd.read_parquet(tmp_path / "predictions.parquet").label.equals(PLAIN.label[:900])


def test_a_version_that_gains_the_class_is_compared_once_both_are_on_common_classes(run, tmp_path):
    gained = STUDY.assign(logit_pharmacy=np.where(NEW, 60, -60))
    audit(tmp_path, gained, "inputs.label_map={date: travel}", "policy.costs={fuel: 3}")
    assert "has 'pharmacy'" in demur_says("compare", run, tmp_path).out
    said = demur_says("compare", run, tmp_path, "--label-map", "pharmacy=null")
    assert said.out.endswith("Verdict: better\n")


@pytest.mark.workflow
def test_none_of_these_is_about_the_classes_that_were_offered(tmp_path):
    offered = np.where(NEW, json.dumps(CLASSES), "")
    study = PLAIN.assign(label=PLAIN.label.mask(NEW, "none of these"), offered_classes=offered)
    assert "relabel" not in audit(tmp_path / "v1", study).out
    gained = study.assign(logit_pharmacy=np.where(NEW, 60, -60))
    assert "until you relabel them" in audit(tmp_path / "v2", gained).out
    listed = pd.read_csv(tmp_path / "v2/tables/to_relabel.csv").image
    assert sorted(listed) == PLAIN.image[NEW].tolist()
    compared = ("compare", tmp_path / "v1", tmp_path / "v2", "--label-map", "pharmacy=null")
    assert "No verdict: some images labelled" in demur_says(*compared).out
    audit(
        tmp_path / "v2",
        gained.assign(label=gained.label.mask(gained.image.isin(listed), "pharmacy")),
    )
    assert demur_says(*compared).out.endswith("Verdict: better\n")


def test_two_gained_classes_that_are_confused_stay_two(tmp_path):
    hotel = NUMBER % 10 == 1
    study = PLAIN.assign(label=PLAIN.label.mask(NEW, "pharmacy").mask(hotel, "hotel"))
    audit(tmp_path / "v1", study, "inputs.label_map={pharmacy: null, hotel: null}")
    swapped = {"logit_pharmacy": np.where(hotel, 60, -60), "logit_hotel": np.where(NEW, 60, -60)}
    audit(tmp_path / "v2", study.assign(**swapped))
    runs = [Findings(tmp_path / name) for name in ("v1", "v2")]
    gained = dict.fromkeys(("pharmacy", "hotel"), "none of these")
    risks = compare(*runs, Terms(label_map=gained)).alone["selective_risk"]
    assert risks == approx([run.scored.policy.selective_risk.value for run in runs])


def test_a_lacking_class_with_the_name_of_one_of_the_models_is_wrong_in_a_comparison_too(tmp_path):
    audit(tmp_path, PLAIN, "inputs.label_map={fuel: null}")
    run = Findings(tmp_path)
    own, _ = compare(run, run, Terms()).alone["selective_risk"]
    assert own == approx(run.scored.policy.selective_risk.value) and own > 0.3
