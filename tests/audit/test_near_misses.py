import numpy as np
import pandas as pd
import pytest

from demur.evaluation.near_misses import MOST_EXAMINED, differs_by
from demur.reporting.near_misses import mistaken
from tests.samples import audit, fields, read_json


@pytest.mark.parametrize(
    ("answer", "label", "kind"),
    [
        ("14,20", "14.20", "number format"),
        ("14.2", "14.20", "number format"),
        ("7", "007", "number format"),
        ("1.234,50", "1,234.50", "number format"),
        ("1,234", "1234", "number format"),
        ("1420", "14.20", "one character"),
        ("-14.20", "14.20", "one character"),
        ("14.28", "14.20", "one character"),
        ("$1420", "$14.20", "one character"),
        ("RM-5.00", "RM 5.00", "one character"),
        ("$14,20", "$14.20", "number format"),
        ("1/11/2018", "11/1/2018", "something else"),
        ("01.02.2026", "01/02/2026", "punctuation"),
        ("Sdn. Bhd", "SDN BHD", "punctuation"),
        ("acme  ltd", "ACME LTD", "case or spaces"),
        ("41.20", "14.20", "something else"),
        ("3", "5", "something else"),
        ("", "-", "something else"),
    ],
)
def test_kinds_of_difference(answer, label, kind):
    assert differs_by(answer, label) == differs_by(label, answer) == kind


def test_a_difference_is_visible_however_long_or_blank():
    assert mistaken("", " a\tb\xa0") == [("", "(empty)", ""), ("", "␣a\\tb\\xa0", "")]
    assert mistaken("RM 14", "RM14")[0] == ("RM", "␣", "14")
    answer, label = mistaken("x" * 500 + "a" + "y" * 500, "X" * 500 + "b" + "y" * 500)
    assert (answer[1], label[1]) == ("a", "b")
    assert answer[0][0] == answer[2][-1] == "…" and len("".join(answer)) == 50


def planted():
    """Every shop's name is read in capitals."""
    table = fields(500)
    shops = (table.field == "shop") & (table.predicted == table.label)
    return table.assign(predicted=table.predicted.where(~shops, table.predicted.str.upper()))


def scored(folder):
    return pd.read_parquet(folder / "predictions.parquet").query("split == 'test'")


def counts(folder, side):
    kinds = read_json(folder / "audit.json")["near_misses"][side]["kinds"]
    return {kind["differs_by"]: kind["count"] for kind in kinds}


def test_near_misses_are_counted_and_each_remedy_works(tmp_path):
    table = planted()
    said = audit(tmp_path, table, "inputs.match=exact").out
    rows = scored(tmp_path)
    commas = (rows.predicted == rows.label.str.replace(".", ",")) & ~rows.correct
    capitals = (rows.predicted == rows.label.str.upper()) & ~rows.correct
    assert counts(tmp_path, "wrong")["number format"] == commas.sum() > 0
    assert counts(tmp_path, "wrong")["case or spaces"] == capitals.sum() > 0
    assert f"{commas.sum() / (~rows.correct).sum():.1%}" in said and "sample" not in said
    listed = pd.read_csv(tmp_path / "tables/near_misses.csv", dtype=str)
    assert not listed.predicted.str.match("[=+]").any()
    assert listed.query("differs_by == 'number format'").predicted.str.contains(",").all()

    assert "set `inputs.match=loose`" in said
    said = audit(tmp_path, table, "inputs.match=loose").out
    assert counts(tmp_path, "right")["case or spaces"] == capitals.sum()
    assert "set `inputs.match=exact`" in said

    assert "in a column `correct`" in said
    lenient = table.predicted == table.label.str.replace(".", ",")
    judged = np.where(table.field == "total", lenient | (table.predicted == table.label), None)
    judged[table.field == "shop"] = False
    said = audit(tmp_path, table.assign(correct=judged)).out
    shops = (rows.field == "shop") & (rows.predicted.str.lower() == rows.label.str.lower())
    assert counts(tmp_path, "right")["number format"] == commas.sum()
    assert f"calls {commas.sum()} right that the rule calls wrong, and {shops.sum()} the" in said


def test_a_study_with_no_labels_names_no_rule(tmp_path):
    table = fields(500)
    table = table.assign(correct=table.predicted == table.label).drop(columns="label")
    said = audit(tmp_path, table).out
    assert "if the column `correct` says so." in said and "inputs.match" not in said
    assert "judged wrong" in (tmp_path / "report.html").read_text("utf-8")


def test_many_values_are_sampled_and_it_says_so(tmp_path):
    table = fields(1500)
    table["predicted"] = table.predicted.where(table.field != "date", " " + table.predicted + " ")
    table["predicted"] = table.predicted.str.replace("/", " / ")
    said, rows = audit(tmp_path, table).out, scored(tmp_path).query("correct")
    assert f"a sample of {MOST_EXAMINED:,} of the {len(rows):,} counted right" in said
    share = counts(tmp_path, "right")["case or spaces"] / MOST_EXAMINED
    assert share == pytest.approx((rows.field == "date").mean(), abs=0.03)
