"""The account of batches from several versions, against the truth of their synthetic days."""

import pandas as pd
import pytest
import yaml

from tests.live.loop import STUDY, collect, day_of, decided, filled, project_on
from tests.live.month import Month
from tests.live.test_trends import monitored
from tests.samples import audit, demur_says, predictions


@pytest.mark.workflow
@pytest.mark.parametrize(("unit", "reviews"), [("receipt", 20), ("image", 40)])
def test_every_figure_of_a_short_month_is_the_truth(unit, reviews, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table = predictions(2600, ("food", "fuel", "travel", "office", "pharmacy"))
    month = Month(table, "pharmacy", 800, 6, unit, f"policy.reviews_per_100={reviews}")
    assert all(told == truth for _, told, truth in month.beside_the_truth() if type(told) is int)
    work = month.found["account"]["total"]["work"]
    assert all(work[key] for key in ("pending", "overflow", "rechecks_done", "rechecks_pending"))
    assert "not rechecked" in month.said and not month.found["lacking_classes"]
    month.catch_up()
    for figure, told, truth in month.beside_the_truth():
        if isinstance(told, dict):
            assert told["low"] <= truth <= told["high"] < 4 * truth + 30, figure
        else:
            assert told == truth, figure
    assert month.overturned.total() and "Second opinions" in month.said
    assert "not rechecked" not in month.said and "Still waiting" not in month.said
    said, found = month.last_of_v1
    assert "class that the model lacks: 'none of these'" in said
    assert found["lacking_classes"].keys() == {"none of these"}


def test_mapped_labels_count_and_spare_capacity_never_measures_risk(tmp_path, monkeypatch):
    STUDY.assign(label=STUDY.label.mask(STUDY.receipt_id < "00010", "pharmacy")).replace(
        {"label": {"fuel": "petrol"}}
    ).to_csv(saved := tmp_path / "saved.csv", index=False)
    project_on(saved, monkeypatch)
    params = yaml.safe_load((path := tmp_path / "params.yaml").read_text())
    params["inputs"] = params.get("inputs", {}) | {
        "label_map": {"petrol": "fuel", "pharmacy": None}
    }
    path.write_text(yaml.safe_dump(params))
    mapped = "inputs.label_map={petrol: fuel, pharmacy: null}"
    audit(policy := tmp_path / "policy", saved, mapped, "policy.spot_check_share=0.3")
    day = day_of("mon", 600)
    day.loc[day.receipt_id.str.endswith("0"), "label"] = "pharmacy"
    day.drop(columns="label").to_csv("day.csv", index=False)
    assert demur_says("decide", policy, "day.csv", "--out", "mon", "--capacity", 330).status == 0
    queue = filled(batch := tmp_path / "mon", day.replace({"label": {"fuel": "petrol"}}))
    spare = queue.reason == "spare_capacity"
    assert collect(batch, queue[~spare]).status == 0
    out, before = monitored(policy, ["mon"])
    rows = pd.read_parquet("mon/decisions.parquet").assign(label=day.label)
    sample = rows[rows["sample"]]
    wrong = sample.query("decision == 'accept' and predicted != label").receipt_id.nunique()
    assert before["overall"]["wrong"] == [wrong]
    assert before["lacking_classes"] == {"pharmacy": (sample.label == "pharmacy").sum()}
    assert f"({(sample.label == 'pharmacy').mean():.1%}) are of a class that the model lacks" in out

    assert collect(batch, queue[spare].assign(label="none of these"), "--insist").status == 0
    after = monitored(policy, ["mon"])[1]
    assert (after["overall"], after["alarms"]) == (before["overall"], before["alarms"])
    undone, done = (each["account"]["total"] for each in (before, after))
    assert undone["work"]["saved"] - done["work"]["saved"] == queue.receipt_id[spare].nunique() > 0
    through = rows[rows.let_through & ~rows["sample"]].receipt_id.nunique()
    like = sample[sample.let_through]
    rate = (like.predicted != like.label).groupby(like.receipt_id).any().mean()
    assert done["through"]["wrong"]["value"] == pytest.approx(through * rate)
    assert undone["through"]["wrong"]["value"] > done["through"]["wrong"]["value"]


def test_a_source_with_no_labels_in_the_study_is_held_to_the_whole(tmp_path, monkeypatch):
    STUDY.to_csv(tmp_path / "saved.csv", index=False)
    project_on(tmp_path / "saved.csv", monkeypatch)
    blank = day_of("blank", 600, seed=5).assign(label="", source="kiosk")
    options = ("inputs.unlabelled=true", "policy.spot_check_share=0.3")
    audit(policy := tmp_path / "policy", pd.concat([STUDY, blank]), *options)
    decided(policy, day := day_of("mon").assign(source="kiosk"), batch := tmp_path / "mon")
    collect(batch, filled(batch, day))
    day.to_csv("day.csv", index=False)
    assert not monitored(policy, ["mon"])[1]["alarms"] + monitored(policy, ["day.csv"])[1]["alarms"]
    assert "usual for all sources" in (tmp_path / "monitoring.html").read_text()
    day.assign(label=day.label.mask(day.receipt_id.str[-1] < "3", "x")).to_csv("day.csv")
    alarms = monitored(policy, ["day.csv"])[1]["alarms"]
    assert ("risk", "kiosk") in {(each["kind"], each["source"]) for each in alarms}
