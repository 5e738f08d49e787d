from dataclasses import replace

import numpy as np
import pytest

from demur import Bundle
from demur.live.monitor.one_batch import LiveBatch, monitor
from demur.policy.budget import Budget
from demur.policy.chooser import Chooser
from demur.statistics.categories import Categories
from demur.statistics.outcomes import Outcomes
from demur.statistics.profile import reference
from tests.samples import audit, bundle_of, demur_says, predictions, read_json
from tests.simulation import DRAWS, at_most, world


def live(bundle, sample):
    """Three-class logits with the sample's confidences, from two sources of unequal quality."""
    top, rows = sample.receipt % 3, np.arange(len(sample.receipt))
    logits = np.zeros((len(rows), 3))
    logits[rows, top] = 2 * np.log(2 * sample.confidence / (1 - sample.confidence + 1e-15))
    poor = (sample.confidence[np.searchsorted(sample.receipt, sample.receipt)] < 0.7).astype(int)
    decisions = bundle.decide_batch(logits, receipt_ids=sample.receipt)
    label = np.where(sample.correct, top, (top + 1) % 3)
    return LiveBatch(decisions, sample.receipt, Categories(poor, ["good", "poor"]), label, {}, [])


def calibrated(sample, unit):
    """Its limits on risk, overall and for one class, are the true risk exactly."""
    budget = Budget(10, None, 0.95)
    fields = {"threshold": Chooser(sample.units(unit)).choose(budget).threshold, "unit": unit}
    batch = live(bundle_of(**fields), sample)
    decisions = batch.decisions
    outcomes = Outcomes(~sample.correct, decisions.accepted, sample.grouping)
    figures = reference(
        outcomes, decisions.confidence, decisions.predicted_index, batch.sources, unit
    )
    (risk,) = world().truth([fields["threshold"]], unit)[1]
    return bundle_of(validation=figures, budget=Budget(10, risk, 0.95, {"a": risk}), **fields)


@pytest.mark.simulation
@pytest.mark.parametrize("unit", ["receipt", "image"])
def test_unshifted_batches_rarely_alarm_and_doubled_reviews_do(unit):
    truth, random = world(), np.random.default_rng(0)
    grid = np.linspace(0.4, 0.7, 3001)
    doubled = grid[np.searchsorted(truth.truth(grid, unit)[0], 20)]
    false, missed = [], []
    for _ in range(DRAWS // 10):
        bundle = calibrated(truth.draw(random, 1000), unit)
        for _ in range(10):
            sample = truth.draw(random, 500)
            false.append(bool(monitor(bundle, live(bundle, sample), 0.01).verdict.alarms))
            # Exactly those below `doubled` now fall below the threshold: 20 reviews per 100.
            sample.confidence[sample.confidence < doubled] = bundle.threshold - 1e-3
            found = monitor(bundle, replace(live(bundle, sample), sources=None), 0.01)
            missed.append("reviews" not in {alarm.watch.kind for alarm in found.verdict.alarms})
    assert at_most(false, 0.05)
    assert at_most(missed, 0.05)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("monitored")
    assert audit(folder, predictions(3000), "policy.spot_check_share=0.3").status == 0
    return folder


def check(folder, table):
    table.to_parquet(folder / "live.parquet")
    said = demur_says(
        "monitor", folder / "bundle.json", folder / "live.parquet", "--json", folder / "m.json"
    )
    found = read_json(folder / "m.json")
    assert said.status == bool(found["alarms"])
    return said.out, found, {(alarm["kind"], alarm["source"]) for alarm in found["alarms"]}


def test_a_quiet_batch_says_what_it_cannot_see(folder):
    out, found, alarms = check(folder, predictions(800, seed=1).drop(columns="label"))
    assert not alarms
    assert "cannot reveal" in out
    assert found["overall"]["selective_risk"] is None
    assert [each["source"] for each in found["by_source"]] == ["phone", "scanner"]


def test_each_kind_of_shift(folder):
    table = predictions(800, seed=1).drop(columns="label")
    faded = table.copy()
    faded.loc[table.source == "scanner", table.filter(like="logit_").columns] *= 0.3
    alarms = check(folder, faded)[2]
    assert {("reviews", None), ("reviews", "scanner"), ("confidence", "scanner")} <= alarms
    assert not any(source == "phone" for _, source in alarms)
    assert ("classes", None) in check(folder, table[table.logit_fuel < 8])[2]
    out, _, alarms = check(folder, table.replace({"scanner": "fax"}))
    assert alarms == {("new_source", "fax")}
    assert "calibration study" in out
    _, found, alarms = check(
        folder, table.assign(logit_fuel=table.logit_fuel.where(table.index % 20 > 0))
    )
    assert ("rejects", None) in alarms
    assert found["overall"]["reject_rate"] == pytest.approx(0.05, abs=0.002)


def test_only_spot_check_labels_measure_risk(folder):
    table = predictions(1500, seed=1)
    decisions = Bundle.load(folder / "bundle.json").decide_records(table.to_dict("records"))
    wrong = table.label != [each.predicted for each in decisions]
    # Complaints bring labels for the wrong answers alone, which must not count.
    complained = wrong.groupby(table.receipt_id).transform("any")
    out, found, alarms = check(
        folder, table.assign(label=table.label.where(decisions.spot_check | complained))
    )
    expected = wrong[decisions.spot_check].groupby(table.receipt_id).any()
    assert found["overall"]["labelled"] == len(expected)
    assert found["overall"]["selective_risk"]["value"] == pytest.approx(expected.mean())
    assert not alarms
    assert "may be biased" in out
    assert ("risk", None) in check(folder, table.replace({"label": {"fuel": "food"}}))[2]


def test_a_class_that_the_model_lacks_is_wrong_and_named(folder):
    table = predictions(1500, seed=1)
    before = check(folder, table)[1]["overall"]["selective_risk"]["value"]
    for end, name in (("0", "pharmacy"), ("01", "None of these")):
        table.loc[table.receipt_id.str.endswith(end), "label"] = name
    out, found, alarms = check(folder, table)
    counts = table.label.value_counts()
    lacking = {"pharmacy": counts["pharmacy"], "none of these": counts["None of these"]}
    assert found["lacking_classes"] == lacking and ("risk", None) in alarms
    assert f"({sum(lacking.values()) / len(table):.1%}) are of a class that the model lacks" in out
    assert found["overall"]["selective_risk"]["value"] == pytest.approx(before + 0.11, abs=0.01)


def test_an_id_counts_once_however_its_accents_are_stored(folder):
    table = predictions(200, seed=1)
    prefix = np.where(table.index % 2, "caf\xe9", "cafe\u0301")
    spelt = check(folder, table.assign(receipt_id=prefix + table.receipt_id))[1]
    assert spelt == check(folder, table.assign(receipt_id="caf\xe9" + table.receipt_id))[1]
    assert spelt["overall"]["receipts"] == 200
