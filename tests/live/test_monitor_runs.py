"""What `monitor @champion` logs, in the store of a released project."""

import json
import re
import shutil
from pathlib import Path

import pandas as pd
import pytest
from mlflow import MlflowClient
from mlflow.entities import ViewType

from tests.samples import demur_says
from tests.stored.unpack import FORMAT_2, released_project

pytestmark = pytest.mark.workflow
DAYS = [f"day{number}" for number in range(1, 9)]


def answer(batch, truth):
    asked = pd.read_parquet(f"{batch}/decisions.parquet")["sample"].to_numpy()
    labels = dict(zip(truth.image[asked], truth.label[asked], strict=True))
    Path(batch, "answers.json").write_text(json.dumps({"labels": labels}))


def truth_of(batch):
    day = pd.read_csv("truth.csv")
    return day.assign(image=batch + day.image, receipt_id=batch + day.receipt_id)


class Logged:
    def __init__(self, root):
        self.client, self.said = MlflowClient(*2 * [f"sqlite:///{root}/mlflow.db"]), ""

    def monitor(self, *arguments, status):
        said = demur_says("monitor", "@champion", *arguments)
        assert said.status == status, said.err
        self.said = said.out
        return re.search(r"Logged to the MLflow run '.*' \((\w+)\)", said.out)[1]

    @property
    def link(self):
        version = self.client.get_model_version_by_alias("demur", "champion")
        return version.tags["demur.monitoring_run"]

    def holds(self, run_id):
        run, points = self.client.get_run(run_id), self.client.get_metric_history(run_id, "wrong")
        assert (run.info.lifecycle_stage, run.info.status) == ("active", "FINISHED")
        return sorted((p.step, p.value) for p in points), run.data.tags["mlflow.note.content"]

    @property
    def runs(self):
        place = self.client.get_experiment_by_name("demur monitoring").experiment_id
        return self.client.search_runs([place], run_view_type=ViewType.ALL)


def test_history_is_never_lost(tmp_path, monkeypatch):
    monkeypatch.chdir(released_project(tmp_path / "study", FORMAT_2))
    for number, batch in enumerate([*DAYS, "day9"], 1):
        (day := truth_of(batch)).to_csv("day.csv", index=False)
        assert (
            demur_says("decide", "batches/monday/bundle.json", "day.csv", "--out", batch).status
            == 0
        )
        answer(batch, day.assign(label="food") if number in (5, 6) else day)
    logged = Logged(Path.cwd())
    released, monday = logged.link, "batches/monday"
    # As under `mlflow run`.
    monkeypatch.setenv(
        "MLFLOW_RUN_ID",
        champion := logged.client.get_model_version_by_alias("demur", "champion").run_id,
    )
    name = logged.client.get_run(champion).info.run_name
    assert logged.monitor(monday, status=0) == released
    assert logged.monitor(monday, *DAYS, status=1) == released == logged.link
    points, alarms = whole = logged.holds(released)
    assert [step for step, _ in points] == [*range(1, 10)] and "are wrong" in alarms
    version = logged.client.get_model_version_by_alias("demur", "champion")
    assert "are wrong. It started around day5" in version.tags["demur.open_alarms"]
    shown, event, *_ = version.description.split("\n\n")
    assert "ALARM" in shown and f"/runs/{released})" in shown and "UTC: " in event

    shutil.copytree("day5", "theirs/day5", ignore=shutil.ignore_patterns("answers.json"))
    shutil.copytree("day6", "theirs/day6", ignore=shutil.ignore_patterns("answers.json"))
    looks = {
        "the first": ([monday, "day1"], 0),
        "the last": (DAYS[-2:], 0),
        "the bad ones": (DAYS[4:6], 1),
        "overlapping": (["day7", "day8", "day9"], 0),
        "reversed": ([*DAYS[::-1], monday], 1),
        "a teammate's": ([monday, *DAYS[:4], "theirs/day5", "theirs/day6", *DAYS[6:]], 0),
    }
    for batches, status in looks.values():
        assert logged.monitor(*batches, status=status) != released
        assert f"The version still links to the run {released}" in logged.said
        assert (logged.link, logged.holds(released)) == (released, whole)
    logged.monitor(*DAYS[-2:], status=0)
    assert logged.monitor(monday, *DAYS, "day9", status=1) == released
    assert len(logged.runs) == len(looks), "the overlapping look extends the last two days' run"

    whole = logged.holds(released)
    for batch in DAYS[4:6]:
        answer(batch, truth_of(batch))
    corrected = logged.monitor(monday, *DAYS, "day9", status=0)
    assert logged.link == corrected != released and logged.holds(released) == whole
    assert logged.holds(corrected)[1] == "No alarm."
    version = logged.client.get_model_version_by_alias("demur", "champion")
    assert version.tags["demur.open_alarms"] == "none" and "ALARM" not in version.description

    answer("day9", truth_of("day9").assign(label="food"))
    assert logged.monitor("day9", status=1) != logged.link == corrected
    (day := truth_of("day10")).to_csv("day.csv", index=False)
    demur_says("decide", "batches/monday/bundle.json", "day.csv", "--out", "day10")
    assert logged.monitor("day9", "day10", status=1) == logged.link
    assert logged.client.get_run(champion).info.run_name == name
