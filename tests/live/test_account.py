"""The account of batches from several versions, against the truth of their synthetic days."""

import pandas as pd

from tests.live.loop import STUDY, collect, day_of, decided, filled, project_on
from tests.live.test_trends import monitored
from tests.samples import audit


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
