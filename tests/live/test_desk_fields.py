"""The desk for a model that reads fields of free text, on synthetic receipts."""

import io
import json
import re
from contextlib import chdir

import numpy as np
import openpyxl
import pandas as pd
import pytest
from PIL import Image

from demur.inputs.spreadsheet import guarded, unguarded
from demur.live.collect.answers import NO_ANSWER, UNSURE, Answer, ReviewAnswers, ReviewedBatch
from demur.live.decide.batch_folder import DecidedBatch
from tests.live.loop import as_text, collect, decided, project_on, snapshot
from tests.samples import answers, audit, demur_says, fields, read_json

STUDY = fields(400, scale=100)
SETTINGS = ("inputs.confidence_scale=100", "policy.unit=image", "policy.spot_check_share=0.3")


@pytest.fixture(scope="module")
def policy(tmp_path_factory):
    folder = tmp_path_factory.mktemp("policy")
    assert audit(folder, STUDY, *SETTINGS).status == 0
    return folder


def day_of(name="mon", receipts=60, seed=1):
    table = fields(receipts, scale=100, seed=seed)
    return table.assign(image=f"{name}/" + table.image, receipt_id=name + table.receipt_id)


def test_every_file_of_a_batch_names_the_field_also_of_a_reject(policy, tmp_path):
    day = day_of()
    day.loc[0, "confidence"], day.loc[[1, 2, 3], "field"] = None, ["tip", "", ""]
    decided(policy, day, out := tmp_path / "mon")
    printed = demur_says("decide", policy, out.with_suffix(".parquet")).out
    for table in (io.StringIO(printed), out / "decisions.csv", out / "labels.csv"):
        assert as_text(table).field.tolist() == day.field.tolist()
    assert as_text(out / "queue.csv").query("image == @day.image[0]").field.tolist() == [
        "total",
        "tip",
        "",
        "",
    ]
    batch = DecidedBatch.load(out)
    assert batch.predicted_index[:8].tolist() == [-1, -1, -1, -1, 3, 0, 2, 1]
    assert len({*batch.keys}) == len(day)
    assert pd.read_parquet(out / "records.parquet").predicted.tolist() == day.predicted.tolist()


def test_a_label_is_the_field_where_the_value_matches_and_past_their_end_where_not(
    policy, tmp_path
):
    day = day_of()
    day.loc[:4, "predicted"] = ["14.20", "", "007", "Café Nord", "1.00"]
    decided(policy, day, tmp_path / "mon")
    batch = DecidedBatch.load(tmp_path / "mon")
    labels = dict(zip(batch.keys, ["14.2", "", "007", "CAFÉNORD", None], strict=False))
    history = {batch.keys[2]: [Answer("7"), Answer("007", "ruling")]}
    reviewed = ReviewedBatch(batch, ReviewAnswers(labels, history=history))
    assert reviewed.label[:6].tolist() == [4, 0, 2, 1, UNSURE, NO_ANSWER]
    assert reviewed.first_label[:4].tolist() == [4, 0, 4, 1]
    assert reviewed.lacking_names == {}


class Desk:
    """A project with a decided day."""

    def __init__(self, folder, monkeypatch, policy, day, *flags, study=None, settings=SETTINGS):
        self.study, self.batch, self.day = study or folder / "study.csv", folder / "mon", day
        if not study:
            STUDY.to_csv(self.study, index=False)
        project_on(self.study, monkeypatch, settings=settings)
        self.said = decided(policy, day, self.batch, *flags).out

    def sheet(self, name="queue.csv", filled=True):
        sheet = as_text(self.batch / name)
        rows = sheet.item.str.split("-").str[1].astype(int)
        return sheet.assign(label=self.day.label[rows].tolist()) if filled else sheet

    def collect(self, sheet, *flags):
        return collect(self.batch, sheet, *flags)

    @property
    def final(self):
        return as_text(self.batch / "labels.csv")

    def joined(self):
        return as_text(self.study).query("receipt_id.str.startswith('mon')")


@pytest.fixture
def desk(policy, tmp_path, monkeypatch):
    return lambda day, *flags, **more: Desk(tmp_path, monkeypatch, policy, day, *flags, **more)


def doubted(**changes):
    """A day on which every field is in the queue."""
    return day_of(**changes).assign(confidence=lambda day: day.confidence / 5 + 10)


def test_true_values_reach_the_final_labels_and_the_study_letter_for_letter(desk, tmp_path):
    day = doubted()
    day.loc[day.index % 20 == 3, "label"] = "(empty)"
    desk = desk(day)
    said = desk.collect(sheet := desk.sheet())
    assert said.status == 0, said.err
    assert not re.search(
        "image|class|logit|none of these", (desk.said + said.out).replace(str(tmp_path), "")
    )
    assert {*desk.final.by} == {"reviewer"}
    assert [*map(unguarded, desk.final.label)] == day.label.replace("(empty)", "").tolist()
    sample = day[day.receipt_id.isin(sheet.receipt_id[sheet.reason == "sample"])]
    columns = ["receipt_id", "field", "predicted", "label"]
    assert desk.joined()[columns].to_numpy().tolist() == sample[columns].to_numpy().tolist()
    assert "(empty)" in desk.joined().label.tolist()
    assert desk.joined().confidence.astype(float).tolist() == pytest.approx(
        sample.confidence.tolist()
    )
    before = snapshot(tmp_path)
    assert (desk.collect(sheet).status, snapshot(tmp_path)) == (0, before)


def test_a_shown_value_is_confirmed_by_a_mark_and_the_sample_shows_none(desk):
    desk = desk(day := doubted())
    sheet, true = desk.sheet(filled=False), desk.sheet().label
    blind = sheet.reason == "sample"
    assert {*sheet.predicted[blind], *sheet.confidence[blind]} == {""}
    assert {"(empty)", "'=Equal Goods", "'007"} <= {*sheet.predicted}
    right = sheet.predicted.map(unguarded) == true
    sheet = sheet.assign(confirm=np.where(right, "x", ""), label=true.mask(right, ""))
    sheet.loc[right.idxmax(), "confirm"] = ""
    assert desk.collect(sheet).status == 0
    answered = desk.final.by == "reviewer"
    assert (~answered).sum() == 1
    assert [*map(unguarded, desk.final.label[answered])] == day.label[answered].tolist()


@pytest.mark.parametrize("value", ["007", "7", "=1+1", "'007", "'=x", "'tis", "-5.50", "TRUE", "@"])
def test_a_guarded_value_comes_back_exactly(value):
    assert unguarded(guarded(value)) == value
    assert not guarded(value).startswith(tuple("=+-@0T"))


def test_marks_and_values_are_never_taken_for_each_other(desk):
    desk = desk(doubted())
    sheet = desk.sheet(filled=False)
    shown = sheet.index[(sheet.reason != "sample") & (sheet.field == "shop")]
    blind = sheet.index[sheet.reason == "sample"]
    cases = {
        "looks like a confirmation": (shown[0], {"label": "OK"}),
        "write x there to confirm": (shown[1], {"confirm": "Corner Shop"}),
        "is confirmed, but the label is 'Other'": (shown[2], {"confirm": "x", "label": "Other"}),
        "'Other' is confirmed, but the model": (shown[3], {"confirm": "x", "predicted": "Other"}),
        "the column 'predicted' has 'Typed over'": (shown[4], {"predicted": "Typed over"}),
        "no value was shown here": (blind[0], {"confirm": "x"}),
        "the column 'predicted' has 'Typed in'": (blind[1], {"predicted": "Typed in"}),
        "the column 'confidence' has '0.50'": (blind[2], {"confidence": "0.50"}),
    }
    for row, cells in cases.values():
        sheet.loc[row, [*cells]] = [*cells.values()]
    said = desk.collect(sheet)
    assert (said.status, [words for words in cases if words not in said.err]) == (2, [])
    assert said.err.count("\n  ") == len(cases)
    assert desk.collect(sheet.loc[shown[:1]].assign(label="text: OK")).status == 0
    assert desk.final.query("by == 'reviewer'").label.tolist() == ["OK"]


# The field, what the model read, and what a spreadsheet made of the reviewer's typing.
RESHAPED = [
    ("till", "007", "7"),
    ("till", "001", "7"),
    ("till", "7", "7"),
    ("total", "14.20", "14.2"),
    ("total", "14.20", "14,2"),
    ("total", "14.25", "14,25"),
    ("total", "14.70", "14.2"),
    ("total", "", "14"),
    ("total", "14.2", "14.2"),
    ("date", "03/04/2026", "3/4/2026"),
    ("date", "03/04/2026", "04/03/2026"),
    ("date", "03/04/2O26", "2026-04-03"),
    ("date", "", "03/04/26"),
    ("date", "", "46115"),
    ("shop", "03/04/2026 8:13:39 PM", "03/04/2026 20:13"),
    ("shop", "7-11", "11-Jul"),
    ("shop", "1234567890123", "1.23E+12"),
    ("shop", "1234567890123456789", "1234567890123450000"),
    ("shop", "+60123456", "60123456"),
    ("shop", "+603-1234", "-631"),
    ("shop", "1,234.50", "1234.5"),
    ("shop", "(5.00)", "-5"),
    ("shop", "6%", "6.00%"),
    ("shop", "Equal Goods", "#NAME?"),
]


def with_cases(cases):
    """Each in a receipt of its own. Returns the day, and those rows."""
    day = doubted()
    rows = [day.index[day.field == field][at] for at, (field, *_) in enumerate(cases)]
    day.loc[rows, ["predicted", "label"]] = [case[1:] for case in cases]
    return day, rows


def test_a_value_that_a_spreadsheet_may_have_reshaped_is_asked_about_in_the_sample_too(desk):
    day, rows = with_cases(RESHAPED)
    desk = desk(day)
    sheet = desk.sheet().set_index("image").loc[day.image[rows]].reset_index()
    sheet = sheet[sheet.field == sheet.image.map(day.loc[rows].set_index("image").field)]
    assert {*sheet.reason} == {"sample", "low_confidence"}
    # In files of their own, since one reshaped value casts doubt on the rest of its file.
    for at in range(len(sheet)):
        sheet.iloc[[at]].to_csv(f"{at}.csv", index=False)
    said = demur_says("collect", desk.batch, *(f"{at}.csv" for at in range(len(sheet))))
    asked = re.findall("the label '(.*)' may have been reshaped", said.err)
    assert (said.status, asked) == (2, [cell for *_, cell in RESHAPED])
    assert "14.20" not in said.err
    assert desk.collect(sheet.assign(label="Text: " + sheet.label), "--insist").status == 0
    assert desk.final.label[rows].tolist() == [cell for *_, cell in RESHAPED]


def test_ordinary_corrections_are_taken_as_they_are(desk):
    cases = [
        ("total", "14,25", "14.25"),
        ("total", "14.2", "14.20"),
        ("total", "$9.55", "9.55"),
        ("total", "-16.65", "-10.65"),
        ("till", "7", "007"),
        ("till", "120", "126"),
        ("date", "03/04/2026", "08/04/2026"),
        ("date", "3/10/2026", "13/10/2026"),
        ("date", "09/03/2926", "09/03/2026"),
        ("shop", "7", "1"),
        ("shop", "Tls", "'Tis"),
        ("shop", "1.2E+10", "1.2E+10"),
    ]
    day, rows = with_cases(cases)
    desk = desk(day)
    said = desk.collect(desk.sheet())
    assert said.status == 0, said.err
    assert desk.final.label[rows].tolist() == [cell for *_, cell in cases]


def test_every_doubtful_label_is_listed_at_once_with_an_example_of_its_kind(desk):
    intact = [
        ("date", "29 Mar 2018 32:15", "29 MAR 2018 18:19"),
        ("date", "49/06/17 11:42", "19/06/17 11:43"),
        ("date", "29/12/2017 11°41", "29/12/2017 11:41"),
    ]
    desk = desk(with_cases(intact)[0])
    true = desk.sheet()
    saved = true.label.str.replace(r"(?<![\d.])0+(?=\d+(/\d+)*$)|(?<=\.\d)0$", "", regex=True)
    said = desk.collect(true.assign(label=saved))
    listed = (desk.batch / "problems.txt").read_text("utf-8")
    assert (said.status, str(desk.batch / "problems.txt") in said.err) == (2, True)
    assert {*re.findall(r"field '(\w+)'.*'text: (.*)'", listed)} == {
        ("total", "1.50"),
        ("date", "01/02/2003"),
        ("till", "007"),
    }
    rows = [int(number) - 2 for number in re.findall(r"row (\d+)", listed)]
    assert rows == true.index[saved != true.label].tolist()
    saved[rows] = "text: " + true.label[rows]
    assert desk.collect(true.assign(label=saved)).status == 0
    assert not (desk.batch / "problems.txt").exists()


def test_a_word_that_may_mean_empty_or_unsure_is_asked_about(desk):
    words = ["empty", "<Empty>", "[empty]", "blank", "unsure?", "N/A", "none", "-", "'-", "??"]
    day, rows = with_cases([*(("shop", "ACME", word) for word in words), ("till", "001", "-")])
    day.loc[day.index[day.field == "till"][-1], "predicted"] = "-"
    desk = desk(day)
    said = desk.collect(sheet := desk.sheet())
    asked = [int(number) - 2 for number in re.findall(r"row (\d+).*write \(empty\)", said.err)]
    assert (said.status, sorted(sheet.label[asked])) == (2, sorted(words))
    sheet.loc[asked, "label"] = "text: " + sheet.label[asked].map(unguarded)
    assert desk.collect(sheet).status == 0
    assert [*map(unguarded, desk.final.label[rows])] == [*map(unguarded, day.label[rows])]


def test_an_apostrophe_before_every_label_is_dropped_and_before_some_is_asked_about(desk):
    cases = [("shop", "'Tis", "'Tis"), ("shop", "'Noise", "Noise"), ("shop", "A", "(empty)")]
    desk = desk(day := with_cases(cases)[0])
    sheet = desk.sheet()
    some = sheet.index[sheet.label == "Corner Shop"][:4]
    said = desk.collect(
        sheet.assign(label=sheet.label.mask(sheet.index.isin(some), "'Corner Shop"))
    )
    assert (said.status, said.err.count("starts with an apostrophe")) == (2, 4)
    assert desk.collect(sheet.assign(label="'" + sheet.label)).status == 0
    assert [*map(unguarded, desk.final.label)] == day.label.replace("(empty)", "").tolist()


def test_outside_a_project_the_batch_keeps_the_answers_for_a_later_study(desk, tmp_path):
    desk = desk(day := doubted())
    (elsewhere := tmp_path / "elsewhere").mkdir()
    sheet = desk.sheet()
    with chdir(elsewhere):
        said = desk.collect(sheet)
    assert (said.status, "No study grew" in said.out, "dvc repro" in said.out) == (0, True, False)
    assert [*map(unguarded, desk.final.label)] == day.label.tolist()
    sample = sheet.query("reason == 'sample'")
    assert len(as_text(desk.batch / "training/manifest.csv")) == len(day) - len(sample)
    assert (len(desk.sheet("recheck.csv")) > 0, len(desk.joined())) == (True, 0)
    assert (desk.collect(sheet).status, len(desk.joined())) == (0, len(sample))
    fixed = sample.query("field == 'shop'")[:1].assign(label="Other")
    with chdir(elsewhere):
        assert desk.collect(fixed, "--correct").status == 0
    assert "1 in the study had a label corrected" in desk.collect(fixed).out
    assert "Other" in desk.joined().label.tolist()
    (tmp_path / "params.yaml").unlink()
    assert desk.collect(sheet).status == 2


def test_a_workbook_tells_text_from_numbers_and_dates(desk, tmp_path):
    cases = [("till", "007", "7"), ("total", "14,25", "14.25"), ("date", "", "03/04/2026")]
    day, rows = with_cases(cases)
    desk = desk(day)
    sheet = desk.sheet()
    places = [sheet.index[sheet.item.str.endswith(f"-{row}")][0] + 2 for row in rows]
    book = openpyxl.Workbook()
    for line in [sheet.columns, *sheet.to_numpy()]:
        book.active.append([*line])
    for cell in (cell for line in book.active for cell in line):
        cell.data_type = "s"
    book.save(tmp_path / "text.xlsx")
    for place, value in zip(places, [7, 14.25, pd.Timestamp("2026-04-03").date()], strict=True):
        book.active.cell(place, sheet.columns.get_loc("label") + 1).value = value
    book.save(tmp_path / "typed.xlsx")
    said = demur_says("collect", desk.batch, "typed.xlsx")
    assert (said.status, sorted(map(int, re.findall(r"row (\d+)", said.err)))) == (
        2,
        sorted(places),
    )
    assert demur_says("collect", desk.batch, "text.xlsx").status == 0
    assert [*map(unguarded, desk.final.label)] == day.label.tolist()


def test_a_column_sorted_alone_is_stopped_but_not_a_day_with_many_wrong(desk):
    day = day_of()
    day.loc[np.random.default_rng(0).random(len(day)) < 0.36, "predicted"] += "?"
    desk = desk(day)
    sheet = desk.sheet()
    said = desk.collect(sheet.assign(label=sorted(sheet.label)))
    assert (said.status, "fields). Was the column 'label' sorted" in said.err) == (2, True)
    wrong = sheet.item.str.split("-").str[1].astype(int).map(day.predicted != day.label)
    assert wrong.sum() > 20
    assert desk.collect(sheet[wrong]).status == 0
    (desk.batch / "answers.json").unlink()
    assert desk.collect(sheet).status == 0


def test_second_opinions_compare_values_by_the_rule_and_a_lead_settles_the_rest(desk):
    day = doubted()
    day["predicted"] = day.label
    desk = desk(day)
    sheet = desk.sheet()
    at = sheet.index[(sheet.reason == "sample") & (sheet.field == "shop")][:4]
    rows = sheet.item[at].str.split("-").str[1].astype(int).tolist()
    model = day.label[rows].tolist()
    sheet.loc[at, "label"] = [model[0].upper(), "Other Shop", "(empty)", "007"]
    assert desk.collect(sheet, "--reviewer", "ana").status == 0
    recheck = desk.sheet("recheck.csv", filled=False).set_index("image").loc[day.image[rows[1:]]]
    assert ({*recheck.predicted}, "confirm" in recheck) == ({""}, False)
    second = recheck.reset_index().assign(label=["OTHERSHOP", model[2].lower(), "(empty)"])
    assert desk.collect(second, "--reviewer", "ben").status == 0
    disputed = desk.sheet("disputed.csv", filled=False)
    shown = disputed[["field", "first_answer", "second_answer"]].to_numpy().tolist()
    assert shown == [["shop", "'007", "(empty)"]]
    assert "reshaped" in desk.collect(disputed.assign(label="7"), "--correct").err
    assert desk.collect(disputed.assign(label="(empty)"), "--correct").status == 0
    study = desk.joined().query("field == 'shop'").set_index("receipt_id").label
    wanted = [model[0].upper(), "Other Shop", model[2].lower(), "(empty)"]
    assert study[day.receipt_id[rows]].tolist() == wanted
    assert desk.final.loc[rows[3], ["label", "by"]].tolist() == ["", "reviewer"]
    desk.collect(sheet.loc[at[:1]].assign(label="unsure"), "--correct")
    assert desk.final.loc[rows[0], ["label", "by"]].tolist() == ["", "pending"]
    assert day.receipt_id[rows[0]] not in desk.joined().receipt_id.tolist()


def test_fields_share_one_picture_in_the_batch_its_task_and_what_is_gathered(desk, tmp_path):
    day = doubted(receipts=8)
    (tmp_path / "in/mon/photos").mkdir(parents=True)
    for shade, name in enumerate(day.image.unique()):
        Image.new("L", (8, 8), 20 * shade).save(tmp_path / "in" / name)
    desk = desk(day, "--images", tmp_path / "in", "--capacity", 100)
    assert "The day's work is 32 fields" in desk.said
    tasks = [task["data"] for task in read_json(desk.batch / "label-studio/tasks-001.json")]
    assert [(len(task["images"]), len(task["asked"])) for task in tasks] == [(1, 4)] * 8
    sheet = desk.sheet()
    blind = sheet[sheet.reason == "sample"]
    for task in tasks:
        hidden = task["receipt_id"] in blind.receipt_id.tolist()
        assert ("read" not in json.dumps(task["asked"])) == hidden
    assert desk.collect(sheet.drop(columns="item")).status == 0
    said = demur_says("gather", desk.batch, "--out", tmp_path / "kept")
    kept, others = as_text(tmp_path / "kept/manifest.csv"), day[~day.image.isin(blind.image)]
    assert f"Fields in {tmp_path / 'kept'}: {len(others)}" in said.out
    assert kept[["field", "label"]].equals(others[["field", "label"]].reset_index(drop=True))
    assert len([*(tmp_path / "kept/images").iterdir()]) == len(others) / 4 > 0


def save(table, path):
    if path.suffix == ".npz":
        np.savez(path, **{name: np.array(table[name].tolist()) for name in table})
    elif path.suffix == ".jsonl":
        table.to_json(path, orient="records", lines=True)
    else:
        getattr(table, f"to_{path.suffix[1:]}")(path, index=False)


@pytest.mark.parametrize(
    ("suffix", "kept"),
    [(".parquet", "correct"), *((each, "both") for each in (".csv", ".parquet", ".jsonl", ".npz"))],
)
def test_the_sample_joins_in_the_names_scale_and_judgements_of_the_study(
    desk, tmp_path, suffix, kept
):
    right = STUDY.predicted == STUDY.label
    study = STUDY.assign(confidence=STUDY.confidence / 100, correct=right)
    study = (
        study.assign(correct=right.map({True: "yes", False: "no"})) if suffix == ".csv" else study
    )
    study = study.drop(columns=["label"] * (kept == "correct")).rename(
        columns={"predicted": "text"}
    )
    save(study, path := tmp_path / f"study{suffix}")
    settings = ["inputs.columns.predicted=text"]
    desk = desk(day := doubted().assign(correct="the model says so"), study=path, settings=settings)
    said = desk.collect(sheet := desk.sheet())
    assert said.status == 0, said.err
    sample = day[day.receipt_id.isin(sheet.receipt_id[sheet.reason == "sample"])]
    readers = {
        ".csv": as_text,
        ".parquet": pd.read_parquet,
        ".jsonl": lambda path: pd.DataFrame(map(json.loads, path.read_text().splitlines())),
        ".npz": lambda path: pd.DataFrame(dict(np.load(path))),
    }
    grown = readers[suffix](path)
    new = grown[len(study) :]
    assert [*grown] == [*study]
    assert new.text.fillna("").tolist() == sample.predicted.tolist()
    by_rule = sample.predicted == sample.label
    if kept == "correct" or suffix == ".npz":
        assert new.correct.tolist() == by_rule.tolist()
    else:
        assert {*new.correct.fillna("")} == {""}
    assert f"calls {(~by_rule).sum()} of the new rows wrong" in said.out
    assert new.confidence.astype(float).tolist() == pytest.approx(
        (sample.confidence / 100).tolist()
    )
    fixed = sheet[sheet.reason == "sample"].query("field == 'shop'").assign(label="Other")
    assert "had a label corrected" in desk.collect(fixed[:5], "--correct").out
    if kept == "correct":
        assert audit(tmp_path / "again", path, *settings, "policy.unit=image").status == 0


def test_the_teams_judgement_of_a_collected_row_lasts_until_its_label_changes(desk, tmp_path):
    STUDY.assign(correct="yes").to_csv(path := tmp_path / "study.csv", index=False)
    desk = desk(doubted(), study=path)
    desk.collect(sheet := desk.sheet().query("reason == 'sample'"))
    as_text(path).assign(correct="yes").to_csv(path, index=False)
    said = desk.collect(sheet.query("field == 'shop'")[:1].assign(label="Other"), "--correct")
    assert desk.joined().query("correct != 'yes'").label.tolist() == ["Other"]
    assert "calls 1 of the new rows wrong" in said.out


def test_monitor_says_when_only_the_study_had_the_teams_own_judgement(policy, desk, tmp_path):
    lenient = STUDY.assign(correct=STUDY.predicted.str.replace(",", ".") == STUDY.label)
    audit(own := tmp_path / "own", lenient, *SETTINGS)
    desk = desk(day := day_of())
    decided(own, day, tue := tmp_path / "tue")
    assert collect(tue, desk.sheet(tue / "queue.csv")).status == 0
    day.to_csv("day.csv")
    day.assign(correct=True).to_csv("judged.csv")
    runs = [(own, tue), (own, "day.csv"), (own, "judged.csv"), (policy, "day.csv")]
    said = ["rest on your own judgement" in demur_says("monitor", *each).out for each in runs]
    assert said == [True, True, False, False]


def test_unlabelled_fields_are_filled_in_and_emptied_again(desk, tmp_path):
    day = doubted()
    pd.concat([STUDY, day.assign(label="")]).to_csv(path := tmp_path / "study.csv", index=False)
    desk = desk(day, study=path, settings=[*SETTINGS, "inputs.unlabelled=true"])
    sheet = desk.sheet().query("reason == 'sample'")
    assert "filled in unlabelled receipts" in desk.collect(sheet).out
    assert "left the study" in desk.collect(sheet[:1].assign(label="unsure"), "--correct").out
    labels = (
        desk.joined().set_index(["image", "field"]).label[[*zip(day.image, day.field, strict=True)]]
    )
    kept = day.receipt_id.isin(sheet.receipt_id[4:])
    assert labels.tolist() == day.label.where(kept, "").tolist()


def test_in_a_file_that_a_spreadsheet_saved_a_rarer_form_is_enough_to_ask(desk):
    day = doubted()
    day.loc[day.index[day.field == "shop"][::3], "predicted"] = "01/02/2026"
    desk = desk(day)
    sheet = desk.sheet().query("field == 'shop' and reason != 'sample'").assign(label="")
    sheet.loc[sheet.index[0], "label"] = "3/4/26"
    assert "reshaped" in desk.collect(sheet.assign(confidence=sheet.confidence.str[:11])).err
    assert desk.collect(sheet).status == 0


LEVELS = [0.5, 0.8, 0.95, 1]
CLASSES = answers(1200, levels=LEVELS, scale=100)


@pytest.fixture(scope="module")
def vendor(tmp_path_factory):
    folder = tmp_path_factory.mktemp("vendor")
    assert audit(folder, CLASSES, *SETTINGS, "policy.reviews_per_100=40").status == 0
    return folder


def test_a_reviewer_can_give_a_class_that_the_study_never_had(vendor, tmp_path, monkeypatch):
    day = answers(100, levels=LEVELS, scale=100, seed=1)
    day = day.assign(receipt_id="mon" + day.receipt_id)
    day.loc[0, ["predicted", "label"]] = ["Pharmacy", "pharmacy"]
    CLASSES.to_csv(path := tmp_path / "study.csv", index=False)
    desk = Desk(tmp_path, monkeypatch, vendor, day, study=path)
    assert "not on offer: 'Pharmacy'" in (desk.batch / "label-studio/tasks-001.json").read_text()
    sheet = desk.sheet()
    at = sheet.index[sheet.reason == "sample"][:3]
    sheet.loc[at, "label"] = ["PHARMACY", "Books", "none of these"]
    assert "write 'new:' in front" in desk.collect(sheet).err
    sheet.loc[at[1], "label"] = "new: Books"
    said = desk.collect(sheet)
    assert said.status == 0, said.err
    assert desk.final.loc[0, ["label", "by"]].tolist() == ["Pharmacy", "reviewer"]
    joined = desk.joined().set_index("receipt_id").label[sheet.receipt_id[at]]
    assert joined.tolist() == ["Pharmacy", "Books", "none of these"]
    said = desk.collect(sheet.loc[at[2:]].assign(label="books"), "--correct")
    assert "1 in the study had a label corrected" in said.out
    assert audit(tmp_path / "again", path, *SETTINGS, "policy.reviews_per_100=40").status == 0


@pytest.mark.parametrize("column", ["label", "predicted"])
def test_only_a_class_that_the_model_answers_outdates_none_of_these(tmp_path, column):
    study = CLASSES.assign(offered_classes=json.dumps([*{*CLASSES.predicted}]))
    study.loc[0, column], study.loc[1:9, "label"] = "Lion", "none of these"
    audit(tmp_path, study, *SETTINGS, "policy.reviews_per_100=40")
    assert len(read_json(tmp_path / "audit.json")["to_relabel"]) == 9 * (column == "predicted")


@pytest.mark.parametrize("seed", [2, 3])
def test_tied_confidences_do_not_make_another_receipt_the_unlabelled_one(
    vendor, tmp_path, monkeypatch, seed
):
    """The study has the day of the seed 2, and the other one has the same ids and image names."""
    waiting, day = (answers(100, levels=LEVELS, scale=100, seed=each) for each in (2, seed))
    waiting, day = (each.assign(receipt_id="mon" + each.receipt_id) for each in (waiting, day))
    study = pd.concat([CLASSES.assign(image="old/" + CLASSES.image), waiting.assign(label="")])
    study.to_csv(path := tmp_path / "study.csv", index=False)
    settings = [*SETTINGS, "inputs.unlabelled=true"]
    desk = Desk(tmp_path, monkeypatch, vendor, day, study=path, settings=settings)
    sheet = desk.sheet()
    assert desk.collect(sheet).status == 0
    sample = day.receipt_id.isin(sheet.receipt_id[sheet.reason == "sample"])
    assert (
        sample & (day.predicted == waiting.predicted) & (day.confidence == waiting.confidence)
    ).any()
    labels = desk.joined().set_index("receipt_id").label[day.receipt_id]
    assert labels.tolist() == day.label.where(sample & (seed == 2), "").tolist()


@pytest.mark.workflow
def test_two_days_of_real_ocr_fields(real, tmp_path, monkeypatch):
    table = as_text(real / "receipt_fields.csv")
    part = pd.factorize(table.receipt_id)[0] % 8
    table[part > 1].to_csv(study := tmp_path / "study.csv", index=False)
    settings = [*SETTINGS, "policy.max_risk=0.15"]
    project_on(study, monkeypatch, settings=settings)
    for number in range(2):
        policy = tmp_path / f"policy{number}"
        assert audit(policy, study, *settings).status in (0, 1)
        day, before = table[part == number].reset_index(drop=True), len(as_text(study))
        decided(policy, day, batch := tmp_path / f"day{number}", "--images", real / "receipts")
        for name, reviewer in (("queue.csv", "ana"), ("recheck.csv", "ben")):
            sheet = as_text(batch / name)
            sheet["label"] = sheet.image.map(day.set_index("image").label)
            said = collect(batch, sheet, "--reviewer", reviewer)
            assert (said.status, len(sheet) > 0) == (0, True), said.err
        final, sample = (
            as_text(batch / "labels.csv"),
            pd.read_csv(batch / "decisions.csv")["sample"],
        )
        wanted = day.label.where(final.by == "reviewer", day.predicted)
        assert [*map(unguarded, final.label)] == [*map(unguarded, wanted)]
        assert as_text(study).label[before:].tolist() == day.label[sample].tolist()
