"""The day's capacity, final labels and second opinions, through the commands."""

import json

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from pytest import approx

from demur import Bundle
from demur.live.collect.answers import read_batch
from demur.policy.wrong import NONE_OF_THESE, OFFERED
from tests.live.loop import LOGITS, STUDY, as_text, collect, day_of, decided, filled, project_on
from tests.live.test_collect import SAVINGS
from tests.samples import audit, bundle_of, demur_says, read_json, read_study

DAY, CLASSES = day_of("mon", 120), ["food", "fuel", "travel"]


@pytest.fixture
def study(tmp_path, monkeypatch):
    STUDY[:60].to_csv(path := tmp_path / "saved.csv", index=False)
    project_on(path, monkeypatch)
    return path


@pytest.fixture
def batch(policy, study, tmp_path):
    decided(policy, DAY, tmp_path / "batch")
    return tmp_path / "batch"


def rows_of(batch):
    return pd.read_parquet(batch / "decisions.parquet")


def lone_sample(batch):
    """The sample's receipts of one photo that the model has right."""
    rows = rows_of(batch)
    alone = ~rows.receipt_id.duplicated(keep=False)
    return rows[rows["sample"] & alone & (rows.predicted == DAY.label)]


def with_labels(sheet, labels):
    return sheet.assign(label=sheet.image.map(labels).fillna(sheet.label))


def other(label, steps=1):
    return CLASSES[(CLASSES.index(label) + steps) % 3]


def in_study(study, image):
    rows = as_text(study)
    return rows.label[rows.image.str.endswith(f"/{image}")].tolist()


@pytest.mark.parametrize("unit", ["receipt", "image"])
def test_a_capacity_sizes_the_queue_by_doubt_and_changes_no_decision(tmp_path, unit):
    bundle = bundle_of(classes=CLASSES, unit=unit, threshold=0.995, spot_check_share=0.1)
    bundle.save(policy := tmp_path / "bundle.json")
    decided(policy, DAY, plain := tmp_path / "plain")
    rows, key = rows_of(plain), "receipt_id" if unit == "receipt" else "image"
    sample, asked = rows[key][rows["sample"]].nunique(), as_text(plain / "queue.csv")[key].nunique()
    doubtful = rows[~rows["sample"]].groupby(key).confidence.min().sort_values().index
    cases = [(asked + 9, "wait"), (asked - 9, "wait"), (asked - 9, "accept"), (1, "accept")]
    for number, (capacity, overflow) in enumerate(cases):
        out = tmp_path / f"day{number}"
        said = decided(policy, DAY, out, "--capacity", capacity, "--overflow", overflow).out
        assert (out / "decisions.csv").read_bytes() == (plain / "decisions.csv").read_bytes()
        queue, labels = as_text(out / "queue.csv"), as_text(out / "labels.csv")
        work = [*queue[key].unique()[: max(capacity, sample)]]
        assert {*work} == {*rows[key][rows["sample"]], *doubtful[: max(capacity - sample, 0)]}
        assert queue[key][queue.reason == "spare_capacity"].nunique() == max(capacity - asked, 0)
        assert (f"9 {unit}s to review will wait" in said) == (number == 1)
        assert ("they pass it" in said) == (number == 3)
        over = ~rows.image.isin(queue.image) & (rows.decision == "review")
        pending = rows.image.isin(queue.image[queue.reason != "spare_capacity"])
        assert labels.by.tolist() == [*np.select([over, pending], ["overflow", "pending"], "model")]
        assert labels.label.tolist() == rows.predicted.mask(pending, "").tolist()
        assert f"{pending.sum()} pending" in said and over.any() == (overflow == "accept")
        assert (f"about {(1 - rows.confidence[over]).sum():.1f} more" in said) == over.any()
    again = demur_says("decide", policy, out.with_suffix(".parquet"), "--out", out)
    assert "another --capacity" in again.err


def test_rejects_and_holds_are_done_whatever_the_capacity(tmp_path):
    bundle = bundle_of(classes=CLASSES, sources={}, threshold=0.995)
    content = {"policy.screening.sources.reviewed": ["scanner"]}
    Bundle(**vars(bundle), **content).save(policy := tmp_path / "bundle.json")
    day = DAY.assign(logit_food=DAY.logit_food.mask(DAY.index == DAY.source.eq("phone").idxmax()))
    decided(policy, day, out := tmp_path / "day", "--capacity", 0, "--overflow", "accept")
    held = day.receipt_id[day.logit_food.isna() | (day.source == "scanner")]
    assert {*as_text(out / "queue.csv").receipt_id} == {*held}


def test_the_errors_to_expect_allow_for_classes_that_the_model_lacks(tmp_path):
    def with_a_new_class(table):
        new = table.receipt_id.str[-1].isin(["3", "7"])
        return table.assign(label=table.label.mask(new, "pharmacy"))

    settings = ("inputs.label_map={pharmacy: null}", "policy.reviews_per_100=40")
    assert audit(tmp_path / "p", with_a_new_class(day_of("s", 3000)), *settings).status == 0
    day, flags = with_a_new_class(day_of("t", 3000, 5)), ("--capacity", 0, "--overflow", "accept")
    said = decided(tmp_path / "p", day, tmp_path / "day", *flags).out
    labels = as_text(tmp_path / "day/labels.csv")
    wrong = (labels.label != day.label)[labels.by == "overflow"].sum()
    assert float(said.split("Expect about ")[1].split()[0]) == approx(wrong, rel=0.2)


@pytest.mark.workflow
def test_second_opinions_overturn_confirm_or_go_to_a_lead(batch, study):
    (a, b, c), truth = lone_sample(batch).image[:3], DAY.set_index("image").label
    first = with_labels(filled(batch, DAY), {name: other(truth[name]) for name in (a, b, c)})
    assert "recheck.csv" in collect(batch, first, "--reviewer", "Ana").out
    recheck, rows = as_text(batch / "recheck.csv"), rows_of(batch).set_index("image")
    differs = first.image.map(rows["sample"]) & (first.label != first.image.map(rows.predicted))
    assert {*recheck.image} == {*first.image[differs]} and [*recheck] == [*first]
    assert {*recheck.predicted, *recheck.label} == {""} and not {*recheck["item"]} & {
        *first["item"]
    }
    tasks = read_json(batch / "label-studio-recheck/tasks-001.json")
    assert {each for task in tasks for each in task["data"]["item"].split()} == {*recheck["item"]}
    assert not any(task.get("predictions") for task in tasks)
    assert in_study(study, a) == [other(truth[a])]

    second = with_labels(recheck, {a: truth[a], b: other(truth[b]), c: other(truth[c], 2)})
    assert "no second opinions" in collect(batch, second, "--reviewer", "ana ").out
    collect(batch, first, "--reviewer", "Ben")
    assert as_text(batch / "recheck.csv").equals(recheck)
    said = collect(batch, second.assign(Reviewer="Ben")).out
    assert "Of 3 rechecked first answers, 1 overturned (Ana 1 of 3)" in said
    for flags in ((), ("--correct",)):
        assert collect(batch, first, *flags).status == 0
        assert [in_study(study, n) for n in (a, b)] == [[truth[a]], [other(truth[b])]]
    labels = as_text(batch / "labels.csv").set_index("image")
    assert labels.loc[a, ["label", "by", "reviewer"]].tolist() == [truth[a], "reviewer", "Ben"]
    assert [each.reviewer for each in read_batch(batch).answers.of(a)] == ["Ana", "Ben"]

    disputed = as_text(batch / "disputed.csv")
    assert disputed.image.tolist() == [c] and in_study(study, c) == [other(truth[c])]
    said = collect(batch, disputed.assign(label=disputed.second_answer), "--correct").out
    assert "Disputes settled: 1" in said and in_study(study, c) == [other(truth[c], 2)]
    assert not (batch / "disputed.csv").exists()
    said = collect(batch, first[first.image == a], "--correct", "--reviewer", "Lee").out
    assert in_study(study, a) == [other(truth[a])]


def test_rechecks_that_are_typed_in_outlive_another_collect(batch):
    name = lone_sample(batch).iloc[0]
    first = with_labels(filled(batch, DAY), {name.image: other(name.predicted)})
    collect(batch, first)
    typed = as_text(batch / "recheck.csv").assign(label="food", reviewer="Ben")
    typed.to_csv(batch / "recheck.csv", index=False)
    collect(batch, first)
    assert as_text(batch / "recheck.csv").equals(typed)


def test_a_correction_to_unsure_says_that_the_receipt_left_the_study(batch, study):
    name, answers = lone_sample(batch).iloc[0], filled(batch, DAY)
    collect(batch, answers)
    said = collect(batch, with_labels(answers, {name.image: "unsure"}), "--correct").out
    assert " 1 left the study" in said and "corrected" not in said
    assert "1 pending (of which 1 unsure)" in said and f"1 receipt: {name.receipt_id!r}" in said
    assert in_study(study, name.image) == []
    assert " 1 from the fair sample joined" in collect(batch, answers, "--correct").out


def test_answers_that_came_apart_from_their_rows_are_stopped(batch):
    answers = filled(batch, DAY)
    shuffled = answers.assign(label=sorted(answers.label))
    typed_over = answers.assign(predicted=answers.label, label="")
    beside = answers.assign(answer=answers.label, label="")
    for sheet, words in (
        (shuffled, "by chance"),
        (typed_over, "'predicted' has"),
        (beside, "'answer'"),
    ):
        said = collect(batch, sheet)
        assert said.status == 2 and words in said.err
    assert not (batch / "answers.json").exists()
    assert "No answer was found" in collect(batch, answers.assign(label="")).out
    assert collect(batch, shuffled, "--insist").status == 0


def test_each_answer_goes_to_its_own_batch(policy, study, tmp_path):
    (folder := tmp_path / "batches").mkdir()
    days = {folder / "mon": DAY, folder / "tue": day_of("mon", 60, 2), folder / "wed": DAY[:0]}
    for out, day in days.items():
        decided(policy, day, out)
    mon, tue, wed = (filled(out, day) for out, day in days.items())
    assert wed.empty and as_text(folder / "wed/labels.csv").empty
    assert collect(folder / "wed", wed).status == 0
    assert "another batch" in collect(folder / "mon", tue).err
    said = collect(folder / "mon", pd.concat([mon[1:], tue])).out
    assert f"left for it: {len(tue)}." in said and f"1 receipt: {mon.receipt_id[0]!r}" in said
    pd.concat([mon[:1], tue[:9]]).to_csv("one.csv")
    tue[9:].to_csv("two.csv")
    said = demur_says("collect", folder, "one.csv", "two.csv").out
    assert said.count(" 0 pending") == 2 and "put the date in front" in said
    labels = as_text(folder / "tue/labels.csv")
    assert labels[labels.by == "reviewer"].set_index("image").label.to_dict() == dict(
        zip(tue.image, tue.label, strict=True)
    )


def pictures_of(table, folder, seed):
    random = np.random.default_rng(seed)
    for name in table.image:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(random.integers(256, size=(4, 4), dtype="u1")).save(folder / name, "PNG")
    return folder


def test_a_study_of_pictures_takes_reused_ids_and_outlives_its_classes(tmp_path, monkeypatch):
    day, receipts = DAY[:12], pictures_of(DAY[:20], tmp_path / "receipts", 0)
    blank = DAY[:20].assign(label=DAY.label.mask(DAY.receipt_id == "mon00001", ""))
    blank[["image", "receipt_id", "label"]].to_csv(
        manifest := receipts / "manifest.csv", index=False
    )
    STUDY[:60].to_csv(tmp_path / "saved.csv", index=False)
    project_on(tmp_path / "saved.csv", monkeypatch)
    params = {"model": "model", "receipts": "receipts", "inputs": {"unlabelled": True}}
    (tmp_path / "params.yaml").write_text(json.dumps(params))
    bundle_of(classes=CLASSES, spot_check_share=1).save(policy := tmp_path / "bundle.json")
    for seed, name in enumerate(("same", "tue", "wed")):
        decided(policy, day, tmp_path / name, "--images", pictures_of(day, tmp_path / "in", seed))
    count, same, tue, wed = (
        day.receipt_id.nunique(),
        *(tmp_path / n for n in ("same", "tue", "wed")),
    )
    assert rows_of(tue).picture_hash.nunique() == len(day)

    said = collect(same, filled(same, day)).out
    assert " 1 from the fair sample filled in" in said and f" {count - 1} went nowhere" in said
    assert sorted(as_text(manifest).values.tolist()) == sorted(
        DAY[:20][["image", "receipt_id", "label"]].values.tolist()
    )
    assert f" {count} of those got a new id" in collect(tue, filled(tue, day)).out
    assert f" {count} from the fair sample were in" in collect(tue, filled(tue, day)).out
    assert as_text(manifest).receipt_id.nunique() == blank.receipt_id.nunique() + count

    manifest.write_text(relabelled := manifest.read_text().replace("fuel", "diesel"))
    said = collect(wed, filled(wed, day))
    assert "kept with the batch" in said.out and manifest.read_text() == relabelled
    assert as_text(wed / "labels.csv").label.tolist() == day.label.tolist()


@pytest.mark.parametrize("name", SAVINGS)
@pytest.mark.workflow
def test_none_of_these_joins_with_the_classes_on_offer(policy, tmp_path, monkeypatch, name):
    SAVINGS[name](path := tmp_path / name)
    project_on(path, monkeypatch)
    decided(policy, DAY.assign(**{n: DAY[n] / 4 for n in LOGITS})[:60], batch := tmp_path / "batch")
    old, row = read_study(path), rows_of(batch).query("sample").iloc[0]
    answers = filled(batch, DAY)
    answers.loc[answers.receipt_id == row.receipt_id, "label"] = "None of these"
    assert collect(batch, answers).err == ""
    new = read_study(path)
    lacking = new.labels == new.signature.label_names.index(NONE_OF_THESE)
    rows = new.rows.to_pandas()
    assert {*rows.receipt_id[lacking]} == {row.receipt_id} and not rows[OFFERED][~lacking].any()
    assert json.loads(rows[OFFERED][lacking].iloc[0]) == CLASSES
    assert new.labels[: len(old)].tolist() == old.labels.tolist()


def test_the_study_keeps_its_own_names_and_gets_its_blanks_filled(policy, tmp_path, monkeypatch):
    decided(policy, DAY, batch := tmp_path / "batch")
    a, b, c = (row for _, row in lone_sample(batch)[:3].iterrows())
    own = STUDY[:60].replace({"label": {"food": "meal"}})
    own.loc[0:3, "label"] = ["taxi", "pharmacy", "travel", "meal"]
    traffic = DAY[DAY.image == c.image].assign(label="")
    pd.concat([own, traffic]).to_csv(path := tmp_path / "saved.csv", index=False)
    STUDY[:60].to_csv(tmp_path / "first.csv", index=False)
    project_on(tmp_path / "first.csv", monkeypatch)
    label_map = {"meal": "food", "taxi": "travel", "pharmacy": None}
    inputs = {"label_map": label_map, "unlabelled": True}
    params = {"model": "saved.csv", "receipts": "saved.csv", "inputs": inputs}
    (tmp_path / "params.yaml").write_text(json.dumps(params))
    answers = with_labels(filled(batch, DAY), {a.image: "Taxi", b.image: "pharmacy"})
    assert " 1 from the fair sample filled in" in collect(batch, answers).out
    added = as_text(path)[60:].set_index("image")
    expected = answers.set_index("image").label.replace({"food": "meal", "Taxi": "taxi"})
    names = added.index.str.replace(r"^collected/\w+/", "", regex=True)
    assert added.label.tolist() == expected[names].tolist() and c.image in added.index
    labels = as_text(batch / "labels.csv").set_index("image").label
    assert labels[[a.image, b.image]].tolist() == ["travel", "pharmacy"]
    collect(batch, with_labels(answers, {c.image: "unsure", a.image: "travel"}), "--correct")
    assert as_text(path).set_index("image").label[c.image] == ""
    assert in_study(path, a.image) == ["travel"]


def test_a_sorted_column_is_stopped_though_each_of_its_batches_is_small(policy, study, tmp_path):
    (tmp_path / "days").mkdir()
    sheets = []
    for seed in range(8):
        day = day_of(f"d{seed}-", 25, seed=seed + 10)
        decided(policy, day, folder := tmp_path / f"days/{seed}")
        sheets.append(filled(folder, day).drop_duplicates("receipt_id")[:14])
    sheet = pd.concat(sheets)
    said = collect(tmp_path / "days", sheet.assign(label=np.sort(sheet.label)))
    assert (said.status, "only by chance" in said.err) == (2, True)
    assert collect(tmp_path / "days", sheet).status == 0


def contradicted(batch, first_reviewer, steps):
    """One right answer of the sample is contradicted, and rechecked as `steps` classes on."""
    (image, right), queue = lone_sample(batch)[["image", "predicted"]].iloc[0], filled(batch, DAY)
    first = queue[queue.image == image].assign(label=other(right))
    collect(batch, first, "--reviewer", first_reviewer)
    collect(batch, as_text(batch / "recheck.csv").assign(label=other(right, steps)))
    return first, right


def test_an_unnamed_first_answer_that_comes_again_does_not_undo_its_second_opinion(batch, study):
    first, right = contradicted(batch, "", 0)
    assert collect(batch, first, "--correct").status == 0
    assert in_study(study, first.image.item()) == [right]


def test_the_first_reviewer_may_settle_a_dispute_and_is_told_to_add_the_flag(batch):
    contradicted(batch, "ana", 2)
    sheet = as_text(batch / "disputed.csv")
    sheet = sheet.assign(label=sheet.first_answer)
    said = collect(batch, sheet, "--reviewer", "ana")
    assert (said.status, "add --correct" in said.err) == (2, True)
    assert collect(batch, sheet, "--reviewer", "ana", "--correct").status == 0
    assert not (batch / "disputed.csv").exists()
