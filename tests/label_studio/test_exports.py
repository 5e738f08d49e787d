"""What a real Label Studio 1.23 exported. `make label-studio` shows that it still does."""

import json
from pathlib import Path

import pytest

from demur.live.collect.replies import read_reply
from tests.label_studio.batch import ANSWERS, as_labelled, decided_batch

EXPORTS = Path(__file__).parent / "exports"
TASKS = json.loads((EXPORTS / "JSON.json").read_bytes())


@pytest.fixture
def batch(tmp_path):
    return as_labelled(decided_batch(tmp_path), TASKS[0]["data"]["item"][1:].partition("-")[0])


@pytest.mark.parametrize("name", ["JSON.json", "JSON_MIN.json", "CSV.csv"])
def test_each_export_gives_the_reviewers_answers(batch, name):
    reply = read_reply(EXPORTS / name, batch)
    assert (reply.labels, reply.problems) == (ANSWERS, [])
    assert len(read_reply(EXPORTS / name, as_labelled(batch, "another")).problems) == 5


def test_a_prediction_is_no_answer_and_two_reviewers_must_agree(batch, tmp_path):
    by_receipt = {task["data"]["receipt_id"]: task for task in TASKS}
    a, b, e = (by_receipt[name] for name in "abe")
    skipped = b | {"annotations": [b["annotations"][0] | {"was_cancelled": True}]}
    twice = e | {"annotations": e["annotations"] + a["annotations"]}
    (tmp_path / "x.json").write_text(json.dumps([a | {"annotations": []}, skipped, twice]))
    reply = read_reply(tmp_path / "x.json", batch)
    assert (reply.labels, len(reply.problems)) == ({"e-0.png": "fuel"}, 1)
