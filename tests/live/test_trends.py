"""Monitoring over time."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pytest import approx

from tests.live.loop import LOGITS, STUDY, collect, day_of, decided, filled, policy_in, project_on
from tests.samples import demur_says, read_json


@pytest.fixture
def days(policy, tmp_path, monkeypatch):
    STUDY.to_csv(tmp_path / "saved.csv", index=False)
    project_on(tmp_path / "saved.csv", monkeypatch)

    def make(count, change=lambda day, number: day):
        for number in range(count):
            day = change(day_of(f"day{number}-", seed=20 + number), number)
            decided(policy, day, out := tmp_path / f"day{number}")
            collect(out, filled(out, day))
        return [f"day{number}" for number in range(count)]

    return make


def monitored(policy, folders):
    said = demur_says("monitor", policy, *folders, "--json", "m.json")
    assert said.status in (0, 1), said.err
    found = read_json(Path("m.json"))
    assert said.status == bool(found["alarms"])
    return said.out, found


def scanner_goes_wrong(day, number):
    """From the fifth day on, with no change in its confidence or in its mix of answers."""
    bad = (day.source == "scanner") & (day.receipt_id.str[-1] < "5") & (number >= 4)
    day.loc[bad, LOGITS] = np.roll(day.loc[bad, LOGITS], 1, axis=1)
    return day


@pytest.mark.workflow
def test_one_bad_device_is_named_with_its_start_and_the_next_step(policy, days):
    folders = days(7, scanner_goes_wrong)
    assert monitored(policy, folders[:4])[0].startswith("No alarm in 4 batches.")
    out, found = monitored(policy, folders)
    first = found["alarms"][0]
    assert (first["kind"], first["source"], first["began"]) == ("risk", "scanner", "day4")
    assert "put `review_sources: [scanner]` under policy" in out
    assert {(each["kind"], each["source"]) for each in found["alarms"]} <= {
        ("risk", "scanner"),
        ("risk", None),
    }
    phone, scanner = sorted(found["by_source"], key=lambda each: each["source"])
    assert np.add(phone["wrong"], scanner["wrong"]).tolist() == found["overall"]["wrong"]
    share = sum(scanner["receipts"]) / sum(phone["receipts"] + scanner["receipts"])
    assert f"to cover its {share:.0%} of the receipts. Then run `dvc repro` and `demur pro" in out

    (incident,), (risk, *_) = found["incidents"], found["alarms"]
    assert incident["headline"].startswith("Too many accepted answers from the source 'scanner'")
    assert "around day4" in incident["headline"] and len(incident["signs"]) == len(found["alarms"])
    assert out.count("ALARM") == out.count("review_sources") == 1
    wrong, checked = sum(scanner["wrong"][4:]), sum(scanner["labelled"][4:])
    assert f"{checked} accepted receipts from the source 'scanner'" in risk["message"]
    assert f"Nobody has rechecked {wrong} of the wrong ones" in risk["message"]
    assert re.search(rf"scanner since day4 .* {wrong} / {checked} .*not rechecked", out)
    assert scanner["risk"][4]["value"] == scanner["wrong"][4] / scanner["labelled"][4]
    last = pd.read_parquet("day6/decisions.parquet").query("source == 'scanner'")
    mix = {name: shares[6] for name, shares in scanner["classes"].items()}
    assert mix == approx(last.predicted.value_counts(normalize=True).to_dict())


def test_what_nearly_every_receipt_shows_is_blamed_on_no_device(policy, days):
    def fade(day, number):
        return day.assign(**{name: 0.3 * day[name] for name in LOGITS})

    out, found = monitored(policy, days(1, fade))
    assert {"phone", "scanner"} < {each["source"] for each in found["alarms"]}
    (incident,) = found["incidents"]
    assert incident["headline"].startswith("Receipts cause too many") and "device" not in out


def test_days_without_a_usable_receipt_are_in_the_account(policy, days, tmp_path):
    decided(policy, day_of("none")[:0], tmp_path / "none")
    decided(policy, day_of("bad", 5).assign(logit_fuel=np.nan), tmp_path / "bad")
    for given, receipts in ((["none"], 0), (["bad"], 5), (["bad", *days(1), "none"], 305)):
        work = monitored(policy, given)[1]["account"]["total"]["work"]
        assert (work["receipts"], work["pending"]) == (receipts, min(receipts, 5))


def test_what_is_no_batch_is_passed_over(policy, days, tmp_path):
    (tmp_path / "batches").mkdir()
    assert "no batches yet" in monitored(policy, ["batches/*"])[0]
    for name in days(2):
        Path(name).rename(f"batches/{name}")
    Path("batches/an export.json").write_text("[]")
    Path("batches/exports").mkdir()
    for given in (sorted(Path("batches").iterdir()), ["batches"], ["batches/*"]):
        out, found = monitored(policy, given)
        assert [Path(each).name for each in found["batches"]] == ["day0", "day1"]
        assert re.search("Passed over.*an export.json.*exports", out)
    Path("batches/day1/batch.json").unlink()
    Path("batches/exports/monday.json").write_text("[]")
    for given in (["batches"], ["batches/exports"]):
        assert "not a whole decided batch" in demur_says("monitor", policy, *given).err


def test_signs_that_need_no_labels(policy, days):
    def change(day, number):
        day.loc[day.index % 10 == 0, "logit_fuel"] = np.nan
        day.loc[day.source == "phone", LOGITS] *= 0.3
        return day.replace("scanner", "fax")

    out, found = monitored(policy, days(2, change))
    assert {(each["kind"], each["source"]) for each in found["alarms"]} >= {
        *(("rejects", None), ("reviews", None), ("confidence", None)),
        *(("reviews", "phone"), ("new_source", "fax")),
    }
    assert "from the source 'fax', which the study has not seen" in out
    assert sorted(each["headline"].partition(" It started")[0] for each in found["incidents"]) == [
        "Receipts come from a new source: 'fax'.",
        "Receipts from the source 'phone' cause too many reviews.",
        "Too many records are rejected.",
    ]


@pytest.mark.workflow
def test_batches_of_another_bundle_or_given_twice_are_not_pooled(policy, days, tmp_path):
    folders, other = days(2), policy_in(tmp_path / "other", "policy.reviews_per_100=20")
    decided(other, day_of("late"), tmp_path / "late")
    out, found = monitored(policy, [*folders, "late"])
    assert (found["batches"], found["left_out"]) == (folders, ["late"])
    assert "another bundle decided them: 'late'" in out
    assert [each["batches"] for each in found["account"]["by_version"]] == [2, 1]
    out, found = monitored(other, folders)
    assert out.startswith("This policy has decided no batches yet")
    assert found["account"]["total"]["work"]["receipts"] == 600
    assert "the same batch" in demur_says("monitor", policy, *folders, "./day0").err


def test_a_receipt_in_two_batches_counts_once_but_an_id_may_be_used_again(policy, days, tmp_path):
    (first,), day = days(1), day_of("day0-", seed=20)
    once = monitored(policy, [first])[1]["overall"]
    decided(policy, day[day.receipt_id != day.receipt_id[0]], tmp_path / "again")
    for order in ([first, "again"], ["again", first]):
        out, found = monitored(policy, order)
        assert "299 receipts stood in an earlier batch too" in out
        assert sum(found["overall"]["receipts"]) == 300
        assert found["overall"]["overall_risk"] == approx(once["overall_risk"])
    decided(policy, day_of("day0-", seed=21), tmp_path / "renumbered")
    assert monitored(policy, [first, "renumbered"])[1]["overall"]["receipts"] == [300, 300]


def test_gaps_in_the_sample_are_named(policy, days, tmp_path):
    decided(policy, day := day_of("mon"), batch := tmp_path / "mon")
    queue = filled(batch, day)
    unsure = queue.receipt_id[queue.predicted == ""].drop_duplicates()[:7]
    collect(batch, queue.assign(label=queue.label.mask(queue.receipt_id.isin(unsure), "unsure")))
    assert "7 receipts of the fair sample got no answer" in monitored(policy, ["mon"])[0]
    assert "got no answer" not in monitored(policy, days(1))[0]
    assert "are decided already" in demur_says("monitor", policy, "mon", "inputs.labels=name").err


@pytest.mark.workflow
def test_the_page_is_self_contained_and_keeps_names_as_text(policy, days, tmp_path, page):
    monitored(policy, days(3, lambda day, _: day.replace("scanner", "<script>x</script>")))
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    page.set_viewport_size({"width": 390, "height": 800})
    page.goto((tmp_path / "monitoring.html").as_uri())
    assert len([url for url in requests if not url.startswith("data:")]) == 1
    assert "a new source: '<script>x</script>'" in page.inner_text("h1")
    assert (page.locator("script").count(), page.locator("svg").count()) == (0, 6)
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
