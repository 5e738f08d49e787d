"""One day as a file and as a batch, and figures that are over a limit but raise no alarm."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from demur import Bundle
from demur.live.collect.answers import read_batch
from demur.live.monitor import history, over_time
from demur.live.monitor.over_time import History
from demur.statistics.sequential import Series
from tests.live.loop import LOGITS, STUDY, day_of, decided, policy_in
from tests.live.simulated import listed, with_levels
from tests.samples import audit, demur_says, predictions, read_json
from tests.simulation import DRAWS, at_most
from tests.workflow.projects import how_to


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def monitored(policy, *given):
    said = demur_says("monitor", policy, *given, "--json", "m.json")
    found = read_json(Path("m.json"))
    assert said.status == bool(found["alarms"]), said.err
    return said.out, {(a["kind"], a["source"]): a["message"] for a in found["alarms"]}, found


def answered_batch(policy, day, name):
    decided(policy, day, Path(name))
    asked = pd.read_parquet(f"{name}/decisions.parquet")["sample"].to_numpy()
    labels = dict(zip(day.image[asked], day.label[asked].tolist(), strict=True))
    Path(name, "answers.json").write_text(json.dumps({"labels": labels}))
    return name


def both_ways(policy, day):
    """The file has the labels of the fair sample, as the batch does."""
    batch = answered_batch(policy, day, "day")
    asked = pd.read_parquet("day/decisions.parquet")["sample"].to_numpy()
    day.assign(label=day.label.where(asked)).to_parquet("file.parquet")
    return monitored(policy, "file.parquet"), monitored(policy, batch)


def part(day, share):
    return pd.factorize(day.receipt_id)[0] % 100 < 100 * share


def new_source(day):
    return day.assign(source=day.source.mask(part(day, 0.04), "fax"))


def many_new_sources(day):
    return day.assign(source=day.source.mask(part(day, 0.04), "fax " + day.receipt_id.str[-3:]))


def rejects(day):
    return day.assign(logit_fuel=day.logit_fuel.mask(part(day, 0.04)))


def faded_scanner(day):
    return day.assign(**{n: day[n].mask(day.source == "scanner", 0.3 * day[n]) for n in LOGITS})


def scanner_without_fuel(day):
    return day[(day.source != "scanner") | (day.label != "fuel")]


def wrong_scanner(day):
    return day.assign(label=day.label.mask(day.source == "scanner", "food"))


CHANGES = {
    new_source: "new_source",
    many_new_sources: "new_source",
    rejects: "rejects",
    faded_scanner: "confidence",
    scanner_without_fuel: "classes",
    wrong_scanner: "risk",
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_large_day_raises_the_same_alarm_in_the_same_words(policy, change):
    (_, as_file, _), (_, as_batch, _) = both_ways(policy, change(day_of("mon", 2000)))
    kind = CHANGES[change]
    shared = [key for key in as_batch if key[0] == kind and key in as_file]
    assert [key for key in shared if key[1]] or kind == "rejects"
    assert shared
    if kind not in ("confidence", "classes"):  # each monitor picks the edge or class that it quotes
        words = [as_batch[key].partition(" Nobody has rechecked")[0] for key in shared]
        assert [as_file[key] for key in shared] == words


@pytest.mark.parametrize("change", [new_source, many_new_sources, rejects])
@pytest.mark.workflow
def test_what_only_the_file_finds_in_a_small_day_is_explained_and_then_settled(policy, change):
    (_, as_file, _), (out, as_batch, found) = both_ways(policy, change(day_of("mon")))
    assert {kind for kind, _ in as_file} == {CHANGES[change]} and not as_batch
    (note,) = [note for note in found["notes"] if "as a file would raise an alarm" in note]
    assert note in out and "Further batches will settle it" in note
    assert note.split(". ")[0] in next(iter(as_file.values()))
    more = [answered_batch(policy, change(day_of(f"d{n}", seed=n)), f"d{n}") for n in (2, 3, 4)]
    assert {kind for kind, _ in monitored(policy, "day", *more)[1]} == {CHANGES[change]}


@pytest.fixture(scope="module")
def budgeted(tmp_path_factory):
    folder = tmp_path_factory.mktemp("budgeted")
    limits = ("policy.max_risk=0.0366", "policy.class_max_risk={fuel: 0.08}")
    free = ("policy.reviews_per_100=null", "policy.spot_check_share=1")
    assert audit(folder, predictions(3000), *limits, *free).status == 0
    return folder


def with_risk(policy, receipts, risk, name="mon", of=None):
    """One image a receipt. Exactly this share of the accepts, or of one class's, is wrong."""
    day = day_of(name, receipts, seed=receipts).drop_duplicates("receipt_id", ignore_index=True)
    found = Bundle.load(policy / "bundle.json").decide_records(day.to_dict("records"))
    answers = np.array([each.predicted for each in found], object)
    accepts = np.flatnonzero(found.accepted & ((answers == of) | (of is None)))
    wrong = accepts[: round(risk * len(accepts))]
    answers[wrong] = np.where(answers[wrong] == "food", "fuel", "food")
    return day.assign(label=answers)


def about_risk(found):
    return [note for note in found["notes"] if note.startswith("Of the")]


@pytest.mark.workflow
def test_a_risk_whose_interval_is_over_the_budget_is_reconciled_with_no_alarm(budgeted):
    for out, alarms, found in both_ways(budgeted, with_risk(budgeted, 10_500, 0.041)):
        note = next(note for note in about_risk(found) if "from the source" not in note)
        assert not any(kind == "risk" for kind, _ in alarms)
        assert "(4.1%) are wrong, against a budget of 3.66%. That is over the budget" in note
        assert "and so is all of its 95% interval (3.7" in note and "raises no alarm so far" in note
        assert note in out and "The budget is at most 3.66% of the accepted answers wrong" in out
    with_risk(budgeted, 30_000, 0.041).to_parquet("more.parquet")
    assert ("risk", None) in monitored(budgeted, "more.parquet")[1]


def test_a_risk_that_chance_explains_is_told_from_one_within_the_budget(budgeted):
    with_risk(budgeted, 600, 0.1, of="fuel").to_parquet("fuel.parquet")
    (note,) = about_risk(monitored(budgeted, "fuel.parquet")[2])
    assert "answered 'fuel'" in note and "budget of 8%" in note and "chance can explain it" in note
    with_risk(budgeted, 600, 0.02).to_parquet("fine.parquet")
    assert not about_risk(monitored(budgeted, "fine.parquet")[2])


def test_a_class_over_its_limit_is_named_in_both(budgeted):
    for _, _, found in both_ways(budgeted, with_risk(budgeted, 1500, 0.2, of="fuel")):
        assert any("answered 'fuel' that were" in alarm["message"] for alarm in found["alarms"])


def test_a_budget_that_was_not_met_is_no_promise_but_the_capacity_stays_one():
    budget = ("policy.reviews_per_100=10", "policy.max_risk=0.001", "policy.spot_check_share=0.3")
    audit(policy := Path("missed"), STUDY, *budget)
    for out, alarms, _ in both_ways(policy, faded_scanner(day_of("mon", 1000))):
        assert "It was not met in validation. For risk, the limit is what validation showed" in out
        assert "against a budget of 10." in alarms["reviews", None]
        assert ("risk", None) not in alarms


@pytest.mark.workflow
def test_the_figures_do_not_depend_on_how_many_batches_are_read_at_once(monkeypatch):
    policy = policy_in(Path("policy"), "policy.unit=image", "policy.reviews_per_100=30")
    days = [day_of(f"d{n}", seed=n) for n in range(4)]
    days[2:] = [
        wrong_scanner(pd.concat([day, days[0][:99]], ignore_index=True)) for day in days[2:]
    ]
    batches = [answered_batch(policy, day, f"d{n}") for n, day in enumerate(days)]
    Path("d0/answers.json").unlink()
    out, alarms, at_once = monitored(policy, *batches)
    assert alarms and "stood in an earlier batch" in out and at_once["overall"]["labelled"][0]
    for images in (1, 1000):
        monkeypatch.setattr(history, "IMAGES_AT_ONCE", images)
        assert monitored(policy, *batches)[2] == at_once


def test_a_changed_mix_of_classes_is_blamed_on_no_device(policy):
    for out, alarms, _ in both_ways(policy, (day := day_of("mon", 1500))[day.label != "fuel"]):
        assert {("classes", None), ("classes", "phone"), ("classes", "scanner")} <= alarms.keys()
        assert "hold the source" not in out and "the source's alarm first" not in out


def test_a_source_too_small_to_watch_over_time_is_checked_in_the_latest_batch(policy, monkeypatch):
    for module in ("live.monitor.over_time", "reporting.trends"):
        monkeypatch.setattr(f"demur.{module}.MOST_SOURCES", 1)
    _, (out, alarms, found) = both_ways(policy, wrong_scanner(day_of("mon", 1000)))
    assert [each["source"] for each in found["by_source"]] == ["phone"]
    assert ("risk", "scanner") not in alarms and "Only the 1 largest sources" in out
    assert any("'scanner' that were" in note and "as a file" in note for note in found["notes"])


@pytest.mark.simulation
def test_real_lines_at_250_reviews_on_a_capacity_of_200_raise_an_alarm_in_three_batches(real):
    """Real receipts are drawn again, the more often the more reviews they cause."""
    settings = ("policy.unit=image", "policy.reviews_per_100=200")
    audit(policy := Path("policy"), real / "receipt_lines.csv", *settings)
    lines, bundle = pd.read_csv(real / "receipt_lines.csv"), Bundle.load("policy/bundle.json")
    reviewed = pd.Series(~bundle.decide_records(lines.to_dict("records")).accepted)
    caused, random = reviewed.groupby(lines.receipt_id).sum(), np.random.default_rng(0)
    tilts = np.exp(np.linspace(0, 1, 10_001)[:, None] * caused.to_numpy())
    tilts /= tilts.sum(axis=1, keepdims=True)
    at_capacity, over = tilts[np.searchsorted(100 * tilts @ caused.to_numpy(), [200, 250]) - 1]

    batches = [Path(f"{number:02}") for number in range(20)]
    for batch in batches:
        drawn = pd.DataFrame({"receipt_id": random.choice(caused.index, len(caused), p=over)})
        day = drawn.reset_index().merge(lines)
        day = day.assign(image=[f"{batch}-{row}" for row in day.index], receipt_id=day["index"])
        decided(policy, day.drop(columns="index"), batch)
    found = monitored(policy, *batches)[2]["alarms"]
    (alarm,) = (a for a in found if (a["kind"], a["source"]) == ("reviews", None))
    assert alarm["began"] == "00" and int(alarm["caught"]) < 3

    Path("scratch").mkdir()
    first = History(bundle, Path("scratch"))
    first.add(read_batch(batches[0]))
    (watch, levels), *_ = with_levels(over_time, listed(first.latest))

    def raises_alarm(chances, days, receipts):
        day, watcher = np.arange(days).repeat(receipts), over_time.Watcher(bundle, watch, *levels)
        reviews = random.choice(caused.to_numpy(), len(day), p=chances)
        watcher.detector.add(Series(reviews, np.ones_like(day), day, days))
        return watcher.alarm() is not None

    assert at_most([not raises_alarm(over, 3, 200) for _ in range(DRAWS)], 0.05)
    assert at_most([raises_alarm(at_capacity, 200, 30) for _ in range(DRAWS)], levels[0])


@pytest.mark.workflow
def test_a_class_that_vanishes_among_many_is_still_watched_over_time():
    classes = [f"class {number}" for number in range(25)]
    audit(policy := Path("many"), predictions(6000, classes))
    day = day_of("mon", 6000, classes=classes)
    gone = max(
        Bundle.load("many/bundle.json").baseline.overall.predicted.items(),
        key=lambda pair: pair[1].hits,
    )[0]
    day[f"logit_{classes[gone]}"] = -50.0
    alarms = monitored(policy, answered_batch(policy, day, "mon"))[1]
    assert f"The answer is '{classes[gone]}' for 0.0% of the images" in alarms["classes", None]


def test_the_manual_checks_one_file(policy):
    shutil.copytree(policy, "results")
    _, *arguments = how_to("monitoring.md", "Check one file").split()
    assert demur_says(*arguments).out.startswith("No alarm.")
    assert read_json(Path("monitor.json"))["overall"]["labelled"]
