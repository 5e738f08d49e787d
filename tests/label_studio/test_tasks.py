"""What a reviewer reads in a task, and which key picks which answer."""

import io
import string
from xml.etree import ElementTree

import pytest
from PIL import Image

from demur.live.decide.label_studio import write_tasks
from demur.live.decide.queue import RECHECK, SAMPLE, Entry
from demur.live.decide.reasons import BESIDE, WORDS
from demur.policy.hold import Hold
from tests.label_studio import batch
from tests.live.loop import as_text
from tests.samples import demur_says, read_json

Image.new("L", (4, 4)).save(PICTURE := io.BytesIO(), "PNG")


def task(folder, reasons, classes=("food", "fuel")):
    """The file of a photo whose reason is `unreadable_image` is cut short."""
    entries = []
    for number, reason in enumerate(reasons):
        blind = reason in (SAMPLE, RECHECK) or reason.startswith(("unreadable", "missing"))
        answer = (None, None) if blind else (classes[1], 0.5)
        entries.append(Entry(f"b1-{number}", f"{number}.png", "r", "", reason, *answer))
    broken = {entry.image for entry in entries if entry.reason.startswith("unreadable")}
    write_tasks(
        folder, entries, classes, lambda n: PICTURE.getvalue()[: 40 if n in broken else None], True
    )
    return read_json(folder / "tasks-001.json")[0]


@pytest.mark.parametrize(
    ("reasons", "words"),
    [
        (["other_image_in_review", "low_confidence"], "The model is unsure about photo 2."),
        (["low_confidence; spot_check"] * 2, "The model is unsure about both photos."),
        (["other_image_in_review"], "Another photo of this receipt needs a check."),
        (["unreadable_image: a; b", "other_image_rejected"], "The file 0.png cannot be opened."),
        (["missing_field: source"], "The model gave no answer for the photo."),
        (
            ["held_source; unusual_picture: darker than usual", "held_source"],
            "Receipts from its source are always checked. "
            "Something is unusual about photo 1: darker than usual.",
        ),
    ],
)
def test_the_reason_is_in_plain_words(tmp_path, reasons, words):
    assert task(tmp_path, reasons)["data"]["about"].partition("). ")[2] == words


def test_every_hold_has_words():
    assert {hold.reason for hold in Hold.__subclasses__()} <= {*WORDS, *BESIDE}


@pytest.mark.parametrize("count", [2, 1000])
def test_a_recheck_looks_like_the_sample_and_neither_gives_the_models_answer(tmp_path, count):
    classes = [f"kind {number}" for number in range(count)]
    sample, recheck, review = (
        task(tmp_path, [reason], classes) for reason in (SAMPLE, RECHECK, "low_confidence")
    )
    assert sample == recheck
    assert ("kind 1" in str(sample), "kind 1" in str(review)) == (False, True)


def test_a_recheck_of_one_photo_shows_the_whole_receipt(tmp_path, monkeypatch):
    rows = [("e-0.png", "e", [9, 0, 0]), ("e-1.png", "e", [0, 0, 9])]
    monkeypatch.setattr(batch, "DAYS", {"monday": rows})
    folder = batch.two_days(tmp_path, monkeypatch)[0].folder
    as_text(folder / "queue.csv").assign(label="café").to_csv("answers.csv", index=False)
    assert demur_says("collect", folder, "answers.csv").status == 0
    (first,), (second,) = map(read_json, sorted(folder.glob("label-studio*/tasks-001.json")))
    (asked,) = as_text(folder / "recheck.csv").item
    assert second["data"] == first["data"] | {"item": asked}


@pytest.mark.parametrize(
    ("classes", "keys"),
    [
        (["food", "fuel"], "1234"),
        (["2", "0", "1"], "201qw"),
        (["grade_1", "grade_0", "10", "other", "Unsure"], "10qwet"),
        (["a1", "b1", "007"], "qw7et"),
        (["w", "Q", "1"], "wq1et"),
    ],
)
def test_no_key_picks_another_numbers_class(tmp_path, classes, keys):
    task(tmp_path, [SAMPLE], classes)
    choices = ElementTree.parse(tmp_path / "config.xml").iter("Choice")
    assert [each.get("hotkey") for each in choices] == [*keys]


def test_the_longest_row_of_buttons_has_a_key_for_each(tmp_path):
    task(tmp_path, [SAMPLE], ["r", "u", "h", *map(str, range(10, 26)), "q", "Q"])
    keys = [
        each.get("hotkey") for each in ElementTree.parse(tmp_path / "config.xml").iter("Choice")
    ]
    assert len({*keys} & {*string.ascii_lowercase}) == 23
