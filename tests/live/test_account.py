"""The account of batches from several versions, against the truth of their synthetic days."""

import pandas as pd
import pytest
import yaml

from tests.live.loop import STUDY, as_text, collect, day_of, decided, filled, policy_in, project_on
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


@pytest.fixture(scope="module")
def policy(tmp_path_factory):
    return policy_in(tmp_path_factory.mktemp("policy"), "policy.reviews_per_100=15")


@pytest.fixture
def project(tmp_path, monkeypatch):
    STUDY.to_csv(tmp_path / "saved.csv", index=False)
    project_on(tmp_path / "saved.csv", monkeypatch)
    return tmp_path


def beside_the_truth(policy, days):
    wrong = 0
    for name, day in days.items():
        final = as_text(f"{name}/labels.csv")
        through = final.by.isin(["model", "overflow"]) & (final.label != day.label)
        wrong += final.receipt_id[through].nunique()
    return monitored(policy, days)[1]["account"]["total"]["through"], wrong


@pytest.mark.workflow
def test_an_unanswered_busy_day_borrows_from_the_equally_doubtful(policy, project):
    days = {"quiet": day_of("quiet", 2000), "busy": day_of("busy", 2000, seed=2)}
    for (name, day), capacity in zip(days.items(), (1400, 400), strict=True):
        decided(policy, day, project / name, "--capacity", capacity, "--overflow", "accept")
    queue = filled(project / "quiet", days["quiet"])
    rows = pd.read_parquet("quiet/decisions.parquet")
    sure = rows.groupby("receipt_id").confidence.min()[queue.receipt_id].to_numpy() > 0.99
    collect(project / "quiet", queue[sure])
    assert beside_the_truth(policy, days)[0]["unknown"] > 300
    collect(project / "quiet", queue)
    through, truth = beside_the_truth(policy, days)
    assert through["assumed"] > 1000 and not through["unknown"]
    assert truth / 2 < through["wrong"]["low"] <= truth <= through["wrong"]["high"] < 2 * truth


@pytest.mark.parametrize("done", [slice(None, 450), slice(450, None)], ids=["top", "bottom"])
@pytest.mark.workflow
def test_half_done_spare_capacity_is_judged_by_what_is_left(done, policy, project):
    decided(policy, day := day_of("mon", 2000), project / "mon", "--capacity", 1700)
    queue = filled(project / "mon", day)
    spare = queue.receipt_id[queue.reason == "spare_capacity"].unique()
    collect(project / "mon", queue[~queue.receipt_id.isin({*spare} - {*spare[done]})])
    through, truth = beside_the_truth(policy, {"mon": day})
    assert through["wrong"]["low"] <= truth <= through["wrong"]["high"] < 2 * truth + 20


def test_a_reviewer_has_one_row_however_the_name_is_typed(policy, project):
    for name, typed in {"mon": "Ben", "tue": "ben"}.items():
        decided(policy, day := day_of(name, 40), project / name)
        collect(project / name, filled(project / name, day), "--reviewer", typed)
    everybody, *people = monitored(policy, ["mon", "tue"])[1]["account"]["reviewers"]
    assert people == [everybody | {"name": "Ben"}]


def test_no_batches_yet_is_no_failure_but_a_mistyped_path_is(policy, project):
    (project / "empty").mkdir()
    (project / "kept").mkdir()
    (project / "kept/.gitignore").touch()
    for given in ("b/*", "b/2026-03-*", "empty", "empty/*", "empty/day?", "kept", "batches"):
        assert "no batches yet" in monitored(policy, [given])[0], given
    for name in ("empty/day1", "empty/other"):
        decided(policy, day_of(name[-3:], 5), project / name)
    assert len(monitored(policy, ["empty/day?", "b/*"])[1]["batches"]) == 1
    assert "the folder emtpy does not exist" in monitored(policy, ["emtpy/*"])[0]
    for given in (["emtpy"], ["empty/day2"], ["empty/day1", "day2"], ["x", "y"], ["day.csv"]):
        said = demur_says("monitor", policy, *given)
        assert said.status == 2 and "does not exist" in said.err, given
