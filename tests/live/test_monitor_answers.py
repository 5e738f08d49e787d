"""Monitoring a model that gives an answer and one confidence: a class, or fields of text."""

import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from pytest import approx

from demur import Bundle
from demur.cli.run_arguments import logged_run
from demur.live.decide.batch_folder import DecidedBatch
from demur.live.monitor.overview import overview
from demur.tracking.monitoring import log_trends
from tests.live.loop import decided
from tests.samples import answers, audit, demur_says, fields, read_json
from tests.stored.unpack import FORMAT_2, released_project

LEVELS = (0, 0.8, 0.95, 1)
FIELDS = ["date", "shop", "till", "total"]
OF_SCORES = re.compile(r"\b(images?|class|classes|lacks|logits?|temperature)\b", re.IGNORECASE)


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def audited(factory, study, *settings):
    folder, scale = factory.mktemp("policy"), "inputs.confidence_scale=100"
    assert audit(folder, study, scale, "policy.spot_check_share=0.5", *settings).status == 0
    return folder


@pytest.fixture(scope="module")
def by_field(tmp_path_factory):
    settings = "policy.unit=image", "policy.reviews_per_100=80", "policy.class_max_risk={till: 0.1}"
    return audited(tmp_path_factory, fields(2000, scale=100), *settings)


@pytest.fixture(scope="module")
def by_receipt(tmp_path_factory):
    return audited(tmp_path_factory, fields(2000, scale=100), "policy.reviews_per_100=40")


@pytest.fixture(scope="module")
def vendor(tmp_path_factory):
    study = answers(4000, levels=LEVELS, scale=100)
    return audited(tmp_path_factory, study, "policy.reviews_per_100=15")


def named(table, name):
    return table.assign(image=f"{name}/" + table.image, receipt_id=name + table.receipt_id)


def day_of(name="mon", receipts=400, seed=1):
    return named(fields(receipts, scale=100, seed=seed), name)


def vendor_day(receipts=1000, seed=1):
    return answers(receipts, levels=LEVELS, scale=100, seed=seed)


def written(day):
    return day.assign(label=day.label.replace("", "(empty)"))


def monitored(policy, *given):
    """What was printed, and the JSON."""
    if isinstance(given[0], pd.DataFrame):
        given[0].to_csv("file.csv", index=False)
        given = "file.csv", *given[1:]
    said = demur_says("monitor", policy, *given, "--json", "m.json")
    assert said.status < 2, said.err
    found = read_json(Path("m.json"))
    assert said.status == bool(found["alarms"])
    return said.out, found


def answered(policy, day, name, *flags):
    """The fair sample is answered."""
    decided(policy, day, Path(name), *flags)
    batch = DecidedBatch.load(Path(name))
    asked = zip(batch.keys, day.label, batch.column("sample"), strict=True)
    labels = {key: label for key, label, drawn in asked if drawn}
    Path(name, "answers.json").write_text(json.dumps({"labels": labels}))
    return name


def accepted(policy, day):
    return Bundle.load(policy / "bundle.json").decide_records(day.to_dict("records")).accepted


def spoilt(day, rows):
    """Every second one of these rows is wrong, and as confident as ever."""
    return day.assign(predicted=day.predicted.mask(rows & (day.index // 4 % 2 == 0), "?"))


def subjects(found):
    return {(alarm["kind"], alarm["source"], alarm.get("field")) for alarm in found["alarms"]}


def test_a_file_of_fields_has_each_ones_figures_under_the_match_rule(by_field):
    day = day_of()
    wrong, kept = day.predicted != day.label, accepted(by_field, day)
    out, found = monitored(by_field, day.assign(label=day.label.str.upper()))
    assert not found["alarms"] and not found["lacking_classes"] and not OF_SCORES.search(out)
    assert [each["field"] for each in found["by_field"]] == FIELDS
    for each in found["by_field"]:
        own = day.field == each["field"]
        assert (each["labelled"], each["receipts"]) == ((own & kept).sum(), 400)
        assert each["selective_risk"]["value"] == approx(wrong[own & kept].mean())
        assert each["reviews_per_100"]["value"] == approx(100 * (~kept[own]).mean())
        assert re.search(rf"^{each['field']} +400 .* of {each['labelled']} labelled$", out, re.M)
    usual = sum(each["validation_reviews_per_100"] for each in found["by_field"])
    assert usual == approx(found["overall"]["validation_reviews_per_100"])


@pytest.mark.parametrize(
    ("predicted", "cells", "risk"),
    [
        ("", {"label": ""}, None),
        ("7", {"label": "Unsure"}, None),
        ("", {"label": "(empty)"}, 0),
        ("7", {"label": "(empty)"}, 1),
        ("-1", {"label": "-1"}, 0),
        ("7", {"label": "n/a"}, 1),
        ("7", {"label": "none of these"}, 1),
        ("14,20", {"label": "14.20", "correct": "yes"}, 0),
        ("7", {"label": "", "correct": "false"}, 1),
        ("7", {"correct": "1"}, 0),
        ("7", {"correct": ""}, None),
    ],
)
def test_what_a_fields_cells_mean(by_field, predicted, cells, risk):
    row = {"field": "total", "predicted": predicted, "confidence": 100, **cells}
    out, found = monitored(by_field, pd.DataFrame([row]))
    assert (found["overall"]["selective_risk"] or {}).get("value") == risk
    assert found["unknown_labels"] == ({"unsure": 1} if cells.get("label") == "Unsure" else {})
    assert not found["lacking_classes"] and not OF_SCORES.search(out)


def test_a_blank_beside_labels_is_pointed_out_and_counts_once_it_is_written_as_empty(by_receipt):
    day = day_of(receipts=40).assign(confidence=100)
    day.loc[0, ["predicted", "label"]] = ""
    out, _ = monitored(by_receipt, day)
    assert "write (empty)" in out and "3 labels were not used: other fields of their" in out
    out, found = monitored(by_receipt, written(day))
    assert "(empty)" not in out and found["overall"]["labelled"] == 40


def test_labels_that_a_spreadsheet_rewrote_are_pointed_out_until_they_are_judged(by_field):
    day = day_of(receipts=3).assign(confidence=100).query("field != 'shop'")
    day["predicted"] = ["14.20", "03/04/2026", "007", "14,20", "03/04/2026", "008", "1", "2", "3"]
    day["label"] = ["14.2", "2026-04-03", "7", "14.20", "05/04/2026", "9", "1", "2", "3"]
    assert "rewritten 3 of the labels, such as '14.2' for '14.20'" in monitored(by_field, day)[0]
    out, found = monitored(by_field, day.assign(correct=["yes"] * 3 + [""] * 6))
    assert "spreadsheet" not in out and found["overall"]["selective_risk"]["value"] == approx(1 / 3)


def test_without_ids_a_pictures_fields_are_one_receipt(tmp_path_factory):
    study = fields(400, scale=100).drop(columns="receipt_id")
    policy, day = audited(tmp_path_factory, study), day_of()
    for bare in (day.drop(columns="receipt_id"), day.assign(receipt_id="")):
        assert monitored(policy, bare)[1] == monitored(policy, day)[1]
    assert read_json(Path("m.json"))["overall"]["receipts"] == 400


def test_a_stated_class_is_compared_under_the_match_rule_and_a_new_one_is_named(vendor):
    day = vendor_day()
    _, plain = monitored(vendor, day)
    wrong = (day.predicted != day.label)[accepted(vendor, day)]
    assert plain["overall"]["selective_risk"]["value"] == approx(wrong.mean())
    assert monitored(vendor, day.assign(label=day.label.str.upper()))[1] == plain
    assert "by_field" not in plain and not plain["alarms"]
    _, found = monitored(vendor, day.assign(label=day.label.mask(day.index < 100, "pharmacy")))
    assert found["lacking_classes"] == {"pharmacy": 100}


def test_a_day_on_another_scale_is_refused_until_its_scale_is_given(by_field):
    usual, day = monitored(by_field, day_of())[1], day_of()
    day.assign(confidence=day.confidence / 100).to_csv("day.csv", index=False)
    said = demur_says("monitor", by_field, "day.csv")
    assert said.status == 2 and "inputs.confidence_scale=1." in said.err
    found = monitored(by_field, "day.csv", "inputs.confidence_scale=1")[1]
    assert found["overall"]["selective_risk"] == usual["overall"]["selective_risk"]


@pytest.mark.parametrize("unit", ["by_field", "by_receipt"])
def test_a_field_that_goes_bad_is_named_and_no_device_is_blamed(unit, request):
    policy, day = request.getfixturevalue(unit), day_of("wed", seed=3)
    day = spoilt(day, day.field == "date")
    day["source"] = np.where(day.index < 1300, "phone", "scanner")  # so that one alone alarms
    days = [answered(policy, each, f"d{n}") for n, each in enumerate([day_of(), day])]
    for given in ([written(day)], days):
        out, found = monitored(policy, *given)
        assert {field for *_, field in subjects(found)} == {None, "date"}
        assert ("risk", "phone", None) in subjects(found)
        assert "device" not in out and "that field in a new way" in out
        assert not OF_SCORES.search(out)
    assert out.startswith("ALARM: Too many accepted answers for the field 'date' are wrong. It st")
    assert len(found["incidents"]) == 1 and "\ndate since d1 " in out
    date = next(each for each in found["by_field"] if each["field"] == "date")
    checked = DecidedBatch.load(Path("d1")).column("sample") & accepted(policy, day)
    assert (
        date["wrong"][1] == (checked & (day.field == "date") & (day.predicted != day.label)).sum()
    )
    page = re.sub(r"<style.*?</style>|<.*?>", " ", Path("monitoring.html").read_text(), flags=re.S)
    assert "The field date" in page and not OF_SCORES.search(page)


@pytest.mark.parametrize("unit", ["by_field", "by_receipt"])
def test_a_device_that_spoils_every_field_is_blamed_and_no_field(unit, request):
    policy, day = request.getfixturevalue(unit), day_of(receipts=800)
    day = spoilt(day, day.source == "scanner")
    for given in (written(day), answered(policy, day, "mon")):
        out, found = monitored(policy, given)
        assert ("risk", None, "date") in subjects(found)
        assert "hold the source" in out and "that field" not in out
    assert out.startswith("ALARM: Too many accepted answers from the source 'scanner' are wrong.")


def test_a_bad_date_is_caught_in_a_small_batch_though_receipts_have_many_lines(tmp_path_factory):
    def with_lines(table):
        lines = [table[table.field == "shop"].assign(image=table.image + str(n)) for n in range(30)]
        return pd.concat([table, *lines], ignore_index=True)

    settings = "policy.unit=image", "policy.reviews_per_100=500"
    policy = audited(tmp_path_factory, with_lines(fields(800, scale=100)), *settings)
    day = with_lines(day_of(receipts=80))
    day.loc[day.field == "date", "predicted"] = "?"
    assert ("risk", None, "date") in subjects(monitored(policy, answered(policy, day, "mon"))[1])


def test_a_fields_limit_its_confidence_and_the_mix_name_it(by_field):
    day = day_of()
    till = day.field == "till"
    changes = {
        r"values of the field 'till' that were .* against a budget of 10%\.": spoilt(day, till),
        r"confidence is below [\d.]+ for 100.0% of the values of the field 'till'": day.assign(
            confidence=day.confidence.mask(till, 60)
        ),
        r"The field 'till' makes up 0.0% of the fields, against 25.0%": day[~till],
    }
    for number, (words, changed) in enumerate(changes.items()):
        for given in (written(changed), answered(by_field, changed, f"d{number}")):
            assert re.search(words, monitored(by_field, given)[0])


@pytest.mark.parametrize("shares", [(0, 0.8, 0.1, 0.1), (0.02, 0.08, 0.7, 0.2), (0, 0, 0, 1)])
def test_a_drop_from_full_confidence_is_seen_however_the_levels_are_used(shares):
    random, day = np.random.default_rng(0), answers(3000)
    day["confidence"] = random.choice(LEVELS, len(day), p=shares)
    day["label"] = day.predicted.where(random.random(len(day)) < 0.5 + day.confidence / 2.1, "fuel")
    audit(policy := Path("policy"), day)
    edges = Bundle.load(policy / "bundle.json").baseline.edges
    assert len({*edges}) == len(edges) == np.count_nonzero(shares)
    out, _ = monitored(policy, day.assign(confidence=day.confidence.clip(0, 0.95)))
    assert "The model's confidence is below 1 for 100.0% of the images, against" in out


def test_where_sources_have_their_own_maps_an_alarm_quotes_the_chance_of_being_right(
    tmp_path_factory,
):
    study = vendor_day(6000, 0)
    study["confidence"] *= np.where(study.source == "phone", 0.7, 1)
    policy = audited(tmp_path_factory, study, "calibrator.by_source=true")
    out, _ = monitored(policy, vendor_day().assign(confidence=50))
    assert re.search(r"The chance of being right is below 0\.\d{6} for 100.0% of the images", out)


def test_a_few_rejects_of_one_field_are_no_change_in_the_mix(by_field):
    day = day_of(receipts=4000).drop(columns="label")
    day.loc[day.query("field == 'date'").index[::50], "confidence"] = None
    assert not monitored(by_field, day)[1]["alarms"]


def test_batches_whose_ids_start_again_are_no_repeats_though_confidences_tie(vendor):
    days = [vendor_day(3, seed).assign(confidence=100, source="phone") for seed in range(4)]
    days[3] = days[0].assign(note="three other receipts, with the same answers by chance")
    days[1].loc[0, "predicted"] = days[0].predicted[0]
    out, found = monitored(vendor, *(answered(vendor, d, f"d{n}") for n, d in enumerate(days)))
    assert found["overall"]["receipts"] == [3] * 4 and "earlier batch" not in out


def test_pictures_tell_a_repeat_from_another_receipt_with_its_id_and_answer(vendor):
    day = vendor_day(1)
    for name, colour in (("mon", "white"), ("tue", "white"), ("wed", "grey")):
        (path := Path("in", name, day.image[0])).parent.mkdir(parents=True)
        Image.new("RGB", (8, 8), colour).save(path)
        answered(vendor, day.assign(day=name), name, "--images", f"in/{name}")
    assert monitored(vendor, "mon", "tue", "wed")[1]["overall"]["receipts"] == [1, 0, 1]


def test_a_repeated_receipt_of_fields_counts_once_and_a_further_field_is_no_repeat(by_field):
    day = day_of(receipts=30)
    parts = day[day.field != "date"], day[day.field != "date"][:30], day[day.field == "date"]
    out, found = monitored(by_field, *(answered(by_field, p, f"d{n}") for n, p in enumerate(parts)))
    assert found["overall"]["receipts"] == [30, 0, 30] and "10 receipts stood in an earlier" in out


@pytest.mark.parametrize("kind", ["by_field", "vendor"])
def test_the_account_holds_the_wrong_answers_that_got_through(kind, request):
    """The vendor's capacity cuts through a level of tied answers."""
    policy, truth, saved = request.getfixturevalue(kind), 0, 0
    for name, seed in (("mon", 1), ("tue", 2)):
        day = named(vendor_day(2000, seed), name) if kind == "vendor" else day_of(name, seed=seed)
        answered(policy, day, name, "--capacity", len(day) * 53 // 100, "--overflow", "accept")
        through = ~DecidedBatch.load(Path(name)).queued
        truth, saved = truth + (day.predicted != day.label)[through].sum(), saved + through.sum()
    out, found = monitored(policy, "mon", "tue")
    total = found["account"]["total"]
    assert total["work"]["overflow"] and total["work"]["saved"] == saved
    assert total["through"]["wrong"]["low"] <= truth <= total["through"]["wrong"]["high"]
    assert total["through"]["wrong"]["value"] == approx(truth, rel=0.25)
    assert ("All but the receipts count fields" in out) == (kind == "by_field")


@pytest.mark.workflow
def test_each_fields_series_is_logged_under_a_key_that_mlflow_takes(tmp_path_factory, monkeypatch):
    renamed = {"field": {"total": "total (€)"}}
    policy = audited(tmp_path_factory, fields(400, scale=100).replace(renamed), "policy.unit=image")
    monkeypatch.chdir(released_project(Path("study").resolve(), FORMAT_2))
    day = spoilt(day := day_of(), day.field == "date").replace(renamed)
    batch = Path(answered(policy, day, "mon"))
    found = overview(Bundle.load(policy / "bundle.json"), [batch], 0.01).trends
    with logged_run("@champion") as (store, champion):
        run_id = re.search(r"\((\w{32})\)", log_trends(store, champion, found, ""))[1]
        logged = store.client.get_run(run_id).data
    risks = {key: v for key, v in logged.metrics.items() if re.match("by_field/.*risk", key)}
    assert len(risks) == 4 and risks["by_field/date.risk_percent"] == max(risks.values()) > 40
    assert logged.metrics["receipts"] == 400
    assert "for the field 'date' are wrong" in logged.tags["mlflow.note.content"]
