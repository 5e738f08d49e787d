"""The report and the summary of a model that gives an answer and one confidence."""

import html
import re

import numpy as np
import pandas as pd
import pytest

from demur.calibration.beta import NO_ERRORS
from tests.audit.test_report import LEGIBILITY, fits, opened
from tests.samples import answers, audit, fields, read_json

FOUR, OF_100 = [0.5, 0.8, 0.95, 0.99], "inputs.confidence_scale=100"
OF_SCORES = r"temperature|logit|\bfus(?:e|ed|ing)\b|class-wise|model lacks|commonest class|degraded"


def four_levels():
    return answers(4000, levels=FOUR, scale=100)


def read(folder):
    """All that a person reads."""
    page = re.sub(r"<style>.*</style>", "", (folder / "report.html").read_text("utf-8"), flags=re.S)
    page = " ".join(html.unescape(re.sub(r"<[^>]*>", " ", page)).split())
    return page + (folder / "summary.txt").read_text("utf-8")


def decided(folder, table):
    rows = pd.read_parquet(folder / "predictions.parquet")
    return rows.assign(own=table.confidence.to_numpy())


def test_fields_are_called_fields(tmp_path):
    limits = ["policy.costs={total: 5}", "policy.class_max_risk={date: 0.001}", "policy.unit=image"]
    audit(tmp_path, fields(600), *limits, "calibrator=by_source", "policy.reviews_per_100=150")
    said = read(tmp_path).replace("come without their images", "")
    assert not re.findall(rf"{OF_SCORES}|\b(?:class|classes|images?)\b", said, re.I)
    assert "field total " in said and "By field" in said and "Both are of being right" in said
    assert "beta calibration" in said


def test_the_levels_and_the_threshold_on_the_models_own_scale(tmp_path):
    said = audit(tmp_path, table := four_levels(), OF_100, "policy.reviews_per_100=20").out
    rows = decided(tmp_path, table).query("split == 'test'")
    assert re.search(r"\nthreshold +95 on the model's own scale", said)
    assert (rows.accepted == (rows.own >= 95)).all()
    for level, part in rows.groupby("own"):
        right = (part.predicted == part.label).mean()
        assert re.search(rf"\n{level:g} +{len(part) / len(rows):.1%} +{right:.1%} ", said)
    capacity = pd.read_csv(tmp_path / "tables/capacity.csv")
    validation = decided(tmp_path, table).query("split == 'validation'")
    assert [(validation.own >= t).sum() for t in capacity.raw_threshold] == [*capacity.accepted]
    assert not re.findall(OF_SCORES, read(tmp_path), re.I)


@pytest.mark.parametrize("levels", [[1 / 3, 2 / 3, 6 / 7, 1], [0.5, 0.9, 0.9666666666666667, 1]])
@pytest.mark.parametrize("capacity", [8, 30])
def test_a_shown_threshold_moves_no_level_when_it_is_copied(tmp_path, levels, capacity):
    table = answers(2000, levels=levels)
    table["confidence"] = table.confidence.map({round(each, 4): each for each in levels})
    said = audit(tmp_path, table, f"policy.reviews_per_100={capacity}").out
    own, calibrated = re.search(r"\nthreshold +(\S+) on .*\((\S+) calibrated", said).groups()
    rows = decided(tmp_path, table)
    assert len(own) <= 6
    assert (rows.accepted == (rows.own >= float(own))).all()
    assert (rows.accepted == (rows.confidence >= float(calibrated))).all()
    assert (
        rows.accepted == (rows.own >= read_json(tmp_path / "metrics.json")["raw_threshold"])
    ).all()


def test_each_source_and_field_has_its_threshold_on_the_models_scale(tmp_path):
    table = fields(2000, scale=100)
    table["confidence"] = np.where(table.source == "phone", 0.8, 1) * table.confidence
    table["confidence"] = table.confidence.round(2)
    options = ["calibrator=by_source", "policy.costs={total: 3}", "policy.unit=image"]
    said = audit(tmp_path, table, OF_100, *options, "policy.reviews_per_100=60").out
    rows, listed = decided(tmp_path, table), pd.read_csv(tmp_path / "tables/thresholds.csv")
    for (source, total), part in rows.groupby(["source", rows.field == "total"]):
        line = "field total" if total else "threshold"
        own = float(re.search(rf"\n{line} .*?([\d.]+) for '{source}'", said)[1])
        assert (part.accepted == (part.own >= own)).all() and 0 < part.accepted.mean() < 1
        assert own in listed[listed.source == source].raw_threshold.tolist()


def test_unused_capacity_is_put_down_to_ties_and_the_capacity_named_reviews_them(tmp_path):
    table = four_levels()
    validation = decided(audit(tmp_path, table, OF_100) and tmp_path, table).query(
        "split == 'validation'"
    )
    # The second level fits by the count, but not with the margin for chance.
    capacity = 100 * (validation.own < 95).mean() + 0.2
    said = audit(tmp_path, table, OF_100, f"policy.reviews_per_100={capacity}").out
    assert read_json(tmp_path / "plan.json")["forgone"] > 0.5
    assert "Ties leave capacity unused" in said and "tie at the confidence 80," in said
    assert "so few receipts" not in said
    enough = re.search(r"A capacity of ([\d.]+) would review them all", said)[1]
    audit(tmp_path, table, OF_100, f"policy.reviews_per_100={enough}")
    assert read_json(tmp_path / "metrics.json")["raw_threshold"] == 95


def follow(folder, table, *overrides):
    """Each piece of advice gives what it says. Returns them."""
    offers = read_json(folder / "advice.json")
    for each in offers:
        audit(folder / "followed", table, *overrides, *each["overrides"])
        metrics = read_json(folder / "followed/metrics.json")
        assert metrics["budget_met"]
        for name in ("selective_risk", "reviews_per_100"):
            assert metrics["validation"][name] == pytest.approx(each["validation"][name])
    return offers


@pytest.mark.parametrize(
    ("budget", "cause"),
    [
        (["policy.max_risk=0.01"], "Ties stand in the way: "),
        (["policy.max_risk=0.08", "policy.reviews_per_100=35"], "Ties are the cause: "),
    ],
)
def test_a_budget_that_ties_make_impossible(tmp_path, budget, cause):
    said = audit(tmp_path, table := four_levels(), OF_100, *budget)
    assert said.status == 1 and cause in said.out and said.out.count("Ties ") == 1
    assert "logit" not in said.out and "more labelled receipts" not in said.out
    assert follow(tmp_path, table, OF_100, *budget)


def test_a_finer_confidence_meets_the_budget_that_ties_missed(tmp_path):
    assert audit(tmp_path, answers(4000, scale=100), OF_100, "policy.max_risk=0.02").status == 0
    assert (
        "a finer confidence" in audit(tmp_path, four_levels(), OF_100, "policy.max_risk=0.02").out
    )


@pytest.mark.parametrize("budget", [[], ["policy.max_risk=0.15"]])
def test_real_fields_are_advised_to_be_reviewed_singly(tmp_path, real, budget):
    said = audit(tmp_path, real / "receipt_fields.csv", OF_100, *budget)
    assert said.status == 1 and "Advice: Review single fields" in said.out
    best = follow(tmp_path, real / "receipt_fields.csv", OF_100, *budget)[0]
    assert best["validation"]["selective_risk"] < (0.15 if budget else 0.4)


def test_a_confidence_that_could_not_be_calibrated_says_so(tmp_path):
    table = answers(300)
    said = audit(tmp_path, table.assign(predicted=table.label)).out
    assert NO_ERRORS in said and "was calibrated" not in said
    assert not re.findall(OF_SCORES, read(tmp_path), re.I)


@pytest.mark.workflow
def test_values_stay_text_and_legible_on_a_desk_and_a_phone(tmp_path, page):
    table, attack = fields(600, levels=FOUR, scale=100), "<script>alert(1)</script>{{ 7*7 }}"
    for name, value in (("shop", attack), ("till", "W" * 3000)):
        rows = table.field == name
        wrong = (table.predicted != table.label)[rows]
        table.loc[rows, "label"] = value
        table.loc[rows, "predicted"] = np.where(wrong, value + "x", value)
    audit(tmp_path, table, OF_100, "policy.unit=image")
    opened(page, tmp_path)
    assert attack + "x" in page.inner_text(".mistakes") and page.locator("script").count() == 0
    assert re.match("(total|date|till|shop) at 99 ", page.inner_text(".mistakes li"))
    for width in (1400, 360):
        page.set_viewport_size({"width": width, "height": 800})
        assert fits(page) and page.evaluate(LEGIBILITY)[1] == []


def test_a_fields_limit_that_the_test_split_breaks_names_the_field(tmp_path):
    table, limit = fields(900), ["policy.unit=image", "policy.class_max_risk={total: 0.1}"]
    table["split"] = np.repeat(["calibration", "validation", "test"], len(table) // 3)
    table.loc[(table.split == "test") & (table.index % 8 == 0), "predicted"] = "?"
    said = audit(tmp_path, table, *limit).out
    assert "of the accepted 'total' answers are wrong, on a budget of 10%" in said
