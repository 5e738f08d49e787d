"""What a real Label Studio 1.23 exported. `make label-studio` shows that it still does.

exports/released is from the tasks that demur's released versions write.
"""

import csv
import json
import re
from pathlib import Path

import pytest

from demur.live.collect.replies import read_answers
from tests.label_studio.batch import FINAL, final_labels, two_days
from tests.label_studio.fields import decided_fields, has_its_final_labels
from tests.live.loop import as_text
from tests.samples import demur_says

EXPORTS = Path(__file__).parent / "exports"
NAMES = ["JSON.json", "JSON_MIN.json", "CSV.csv"]


@pytest.fixture
def days(tmp_path, monkeypatch):
    return two_days(tmp_path, monkeypatch)


def exported(name, days):
    """Under these batches' ids. An id covers all of its bundle, which later versions may extend."""
    text = (EXPORTS / name).read_text("utf-8")
    for old, batch in zip(dict.fromkeys(re.findall(r'"b(\w{10})-', text)), days, strict=False):
        text = text.replace(old, batch.label.id)
    (path := Path(Path(name).name)).write_text(text, "utf-8")
    return path


def collected(batch, tasks):
    Path("edited.json").write_text(json.dumps(tasks))
    return demur_says("collect", batch.folder, "edited.json")


@pytest.mark.parametrize("name", NAMES)
def test_one_export_gives_two_days_and_a_recheck_with_who_answered_and_when(days, name):
    (monday, tuesday), export = days, exported(name, days)
    assert demur_says("collect", tuesday.folder, export).status == 0
    assert final_labels(tuesday).items() <= FINAL.items()
    assert not (monday.folder / "answers.json").exists()
    assert demur_says("collect", "batches", export).status == 0
    assert final_labels(*days) == FINAL
    tasks = json.loads((EXPORTS / "JSON.json").read_bytes())
    times = {task["data"]["receipt_id"]: task["annotations"][0]["updated_at"] for task in tasks}
    rows = as_text(monday.folder / "labels.csv").query("reviewer != ''")
    assert rows.answered_at.tolist() == [times[receipt] for receipt in rows.receipt_id]


@pytest.mark.parametrize("name", NAMES)
def test_exports_of_released_tasks_are_read(days, name):
    assert demur_says("collect", days[0].folder, exported(f"released/{name}", days)).status == 0
    assert final_labels(days[0]).items() <= (FINAL | {"e-0.png": ("fuel", "1")}).items()


def test_the_ground_truth_settles_what_two_people_dispute(days):
    tasks = json.loads(exported("JSON.json", days).read_bytes())
    a, d, h = (next(t for t in tasks if t["data"]["receipt_id"] == name) for name in "adh")
    other = h["annotations"][0] | {"completed_by": {"id": 2, "email": "bob@example.com"}}
    refused = collected(days[0], [a | {"annotations": [*a["annotations"], other]}])
    assert refused.status == 2
    assert all(words in refused.err for words in ("'1'", "bob@example.com", "ground truth"))

    skipped = other | {"was_cancelled": True, "ground_truth": True}
    only_own = other | {"result": [other["result"][0] | {"from_name": "category"}]}
    unanswered = [d | {"annotations": []}, d | {"annotations": [skipped, only_own]}]
    assert "none of them answers the control named 'label'" in collected(days[0], unanswered).err

    settled = a | {"annotations": [*a["annotations"], other | {"ground_truth": True}]}
    assert collected(days[0], [settled, a, *unanswered]).status == 0
    final = final_labels(days[0])
    assert (final["a-1.png"], final["d-0.png"]) == (("none of these", "bob@example.com"), ("", ""))


@pytest.mark.parametrize("own", ["image", "logit_x"])
def test_a_csv_export_may_hold_large_pictures_and_other_questions(tmp_path, own):
    row = {own: "other", "annotation_id": 1, "annotator": 7, "id": 3, "images": "x" * 2_000_000}
    row |= {"item": "b1-0", "label": '[{"taxonomy":[["007"]]}]'}
    with (tmp_path / "export.csv").open("w", newline="") as file:
        csv.writer(file, quoting=csv.QUOTE_NONNUMERIC).writerows([row, row.values()])
    (line,) = read_answers(tmp_path / "export.csv")
    assert (line.given.label, line.given.reviewer, line.given.image) == ("007", "7", "")


def test_each_export_of_fields_gives_the_values_as_confirmed_or_typed(tmp_path, monkeypatch):
    batch = decided_fields(tmp_path, monkeypatch)
    for name in NAMES:
        (batch.folder / "answers.json").unlink(missing_ok=True)
        said = demur_says("collect", batch.folder, exported(f"fields/{name}", [batch]))
        assert (said.status, said.err, has_its_final_labels(batch)) == (0, "", True)
