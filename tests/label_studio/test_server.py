"""Import, label in Chromium, export and collect, with a real Label Studio on 127.0.0.1.

It runs under `make label-studio`. With KEEP_EXPORTS set, it renews the files in exports/.
"""

import os
import secrets
import shutil
from pathlib import Path

import pandas as pd
import pytest

from demur.live.collect.replies import read_answers
from demur.live.decide.label_studio import INSTRUCTION, write_tasks
from demur.live.decide.queue import Entry
from tests.label_studio.batch import FINAL, final_labels, two_days
from tests.label_studio.fields import DAY, SAMPLE, decided_fields, has_its_final_labels
from tests.label_studio.studio import Studio
from tests.samples import demur_says
from tests.workflow.projects import Project, free_port

pytestmark = [
    pytest.mark.workflow,
    pytest.mark.skipif("LABEL_STUDIO" not in os.environ, reason="run `make label-studio`"),
]
OFFLINE = {"COLLECT_ANALYTICS": "false", "LATEST_VERSION_CHECK": "false", "SENTRY_DSN": ""}
OFFLINE |= {"FRONTEND_SENTRY_DSN": "", "FEATURE_FLAGS_OFFLINE": "true", "PYTHONPATH": ""}
FIRST, SECOND, SECRET = "ann@example.com", "bob@example.com", secrets.token_hex(20)
KINDS = ("JSON", "JSON_MIN", "CSV")
OWN_QUESTION = """<Choices name="category" toName="about" showInline="true">
<Choice value="fuel" hotkey="shift+f"/><Choice value="torn" hotkey="shift+t"/></Choices></View>"""


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    (home := tmp_path_factory.mktemp("server") / "studio").mkdir()
    command = (
        f"{os.environ['LABEL_STUDIO']} start --no-browser --internal-host 127.0.0.1 "
        f"-p {(port := free_port())} --data-dir {home} --username {FIRST} --password {SECRET} "
        f"--user-token {SECRET} --enable-legacy-api-token"
    )
    with Project(home).serving(command, port, **OFFLINE) as address:
        yield address


def review(studio, clicks, pictures):
    """A receipt without a click keeps the model's answer. Returns what each task said."""
    said = {}
    for task in studio.label_all_tasks():
        receipt, editor = task["receipt_id"], studio.editor
        said[receipt] = task["about"]
        assert editor.get_by_text(INSTRUCTION).is_visible()
        assert bool(studio.picked()) == (receipt not in "ei")
        if receipt == "a":
            left, right = (box.bounding_box() for box in editor.locator(".konvajs-content").all())
            assert left["y"] == right["y"]
            assert left["x"] + left["width"] <= right["x"]
        if receipt == "i":
            studio.submit()
            studio.page.locator(".ant-modal").get_by_role("button", name="OK").click()
        if receipt == "d":
            editor.locator("input[name=fuel]").last.click()  # the team's own question
        if receipt in clicks:
            editor.locator(f"input[name='{clicks[receipt]}']").first.click()
        studio.page.screenshot(path=pictures / f"{receipt}.png")
    return said


def test_two_reviewers_do_two_days_and_a_recheck(server, page, tmp_path, monkeypatch):
    monday, tuesday = two_days(tmp_path, monkeypatch)
    config = monday.folder / "label-studio/config.xml"
    config.write_text(config.read_text("utf-8").replace("</View>", OWN_QUESTION), "utf-8")
    studio = Studio(server, SECRET, page, config.parent)
    studio.add(monday.folder / "label-studio")
    studio.enter("login", FIRST, SECRET)
    first = review(studio, {"007": "café", "d": "unsure", "e": "café"}, tmp_path)
    assert demur_says("collect", monday.folder, studio.export("JSON", tmp_path)).status == 0
    assert final_labels(monday)["e-0.png"] == ("café", "1")

    studio.add(tuesday.folder / "label-studio")
    studio.add(monday.folder / "label-studio-recheck")
    studio.enter("signup", SECOND, SECRET)
    second = review(studio, {"i": "unsure", "h": "none of these", "e": "fuel"}, tmp_path)
    assert list(second) == ["i", "h", "e"]
    assert second["e"] == first["e"]

    shutil.copytree("batches", "before")
    for kind in KINDS:
        shutil.copytree("before", "batches", dirs_exist_ok=True)
        (tuesday.folder / "answers.json").unlink(missing_ok=True)
        export = studio.export(kind, tmp_path)
        said = demur_says("collect", "batches", export)
        assert (said.status, said.err, final_labels(monday, tuesday)) == (0, "", FINAL)
        if "KEEP_EXPORTS" in os.environ:
            shutil.copy(export, Path(__file__).parent / "exports")
    assert pd.read_parquet("study.parquet").query("receipt_id == 'e'").label.tolist() == ["fuel"]


@pytest.mark.parametrize("count", [3, 1000])
def test_classes_that_are_numbers_are_picked_by_their_own(server, page, tmp_path, count):
    classes = [*map(str, range(count))]
    write_tasks(
        tmp_path, [Entry("a", "a", "a", "", "low_confidence", "1", 0.5)], classes, None, True
    )
    studio = Studio(server, SECRET, page, tmp_path)
    studio.add(tmp_path)
    studio.enter("login", FIRST, SECRET)
    for _ in studio.label_all_tasks():
        page.keyboard.press("2")
        if count == 1000:
            studio.editor.locator(".ant-select-selector").click()
            page.keyboard.type("999")
            page.locator(".ant-select-tree-title").get_by_text("999", exact=True).click()
        page.screenshot(path=tmp_path / "picked.png")
    for kind in KINDS:
        (line,) = read_answers(studio.export(kind, tmp_path))
        assert line.given.label == classes[-1]


def test_fields_are_confirmed_or_retyped_beside_their_picture(server, page, tmp_path, monkeypatch):
    batch = decided_fields(tmp_path, monkeypatch)
    studio = Studio(server, SECRET, page, batch.folder / "label-studio")
    studio.add(batch.folder / "label-studio")
    studio.enter("login", FIRST, SECRET)
    for task in studio.label_all_tasks():
        rows, editor = DAY[DAY.receipt_id == task["receipt_id"]], studio.editor
        assert studio.picked() == []
        for at, row in enumerate(rows.itertuples()):
            hidden = row.receipt_id == SAMPLE or pd.isna(row.confidence)
            choices = editor.locator(".lsf-choices").nth(at)
            assert choices.locator("input[name='right as read']").count() == (not hidden)
            assert (f"read: {row.predicted}" in editor.inner_text()) == (not hidden)
            if row.act in ("right as read", "(empty)", "unsure"):
                choices.locator(f"input[name='{row.act}']").click()
            elif pd.notna(row.act):
                editor.locator(f"[name=value_{at}]").fill(row.act)
                if row.field == "till":  # the others are left for Submit to take
                    page.keyboard.press("Enter")
        page.screenshot(path=tmp_path / f"fields-{task['receipt_id']}.png")
    for kind in KINDS:
        (batch.folder / "answers.json").unlink(missing_ok=True)
        said = demur_says("collect", batch.folder, export := studio.export(kind, tmp_path))
        assert (said.status, said.err, has_its_final_labels(batch)) == (0, "", True)
        if "KEEP_EXPORTS" in os.environ:
            shutil.copy(export, Path(__file__).parent / "exports/fields")


def test_a_class_that_is_not_on_offer_is_named_where_the_list_is_open(server, page, tmp_path):
    entries = [Entry("a", "a", "a", "", "wrong_label_map: 'books' is not one of these", None, None)]
    write_tasks(tmp_path, entries, ["food", "fuel"], None, True, True)
    studio = Studio(server, SECRET, page, tmp_path)
    studio.add(tmp_path)
    studio.enter("login", FIRST, SECRET)
    for _ in studio.label_all_tasks():
        studio.editor.locator("input[name='none of these']").click()
        studio.editor.locator("[name=new_class]").press_sequentially("books 1")
        page.screenshot(path=tmp_path / "named.png")
    for kind in KINDS:
        (line,) = read_answers(studio.export(kind, tmp_path))
        assert line.given.label == "new: books 1"
