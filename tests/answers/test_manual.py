"""The commands and the code of docs/answers.md."""

import re
import shlex

import pandas as pd
from PIL import Image

from tests.samples import answers, demur_says, fields
from tests.workflow.projects import ROOT, how_to


def run(heading, block=0):
    lines = how_to("answers.md", heading).split("\n\n")[block].replace("\\\n", "").splitlines()
    said = [demur_says(*shlex.split(line)[1:]) for line in lines]
    assert [each.status for each in said] == [0, 0], [each.err for each in said]
    return said


def test_a_class(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    answers(scale=100).to_csv("vendor.csv", index=False)
    (today := answers(500, scale=100, seed=1)).drop(columns="label").to_csv(
        "today.csv", index=False
    )
    audited, decided = run("A class")
    threshold = float(re.search(r"threshold +([\d.]+) on the model's own scale", audited.out)[1])
    assert [row["decision"] == "accept" for row in decided.rows] == [
        *(today.confidence >= threshold)
    ]


def test_fields(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    fields(scale=100).to_csv("fields.csv", index=False)
    day = fields(40, scale=100, seed=1)
    day.assign(image=day.image.str.removeprefix("photos/")).drop(columns="label").to_csv(
        "monday.csv"
    )
    (tmp_path / "photos").mkdir()
    for shade, name in enumerate(day.image.unique()):
        Image.new("L", (8, 8), shade).save(name)
    audited, _ = run("Fields")
    assert "near misses" in audited.out
    queue = pd.read_csv("batches/monday/queue.csv")
    assert (queue.field == "total").sum() > (queue.field == "shop").sum()
    assert all((tmp_path / "batches/monday/images" / name).is_file() for name in queue.image)
    queue["label"] = day.label[queue.item.str.split("-").str[1].astype(int)].tolist()
    queue.to_csv("batches/monday/queue.csv", index=False)
    collected, monitored = run("Fields", 1)
    assert " 0 pending" in collected.out and "No study grew" in collected.out
    assert "No alarm" in monitored.out


def test_python():
    tables = (
        answers(scale=100, seed=seed).eval("correct = predicted == label") for seed in range(3)
    )
    names = dict(zip(("calibration", "validation", "today"), tables, strict=True))
    exec(
        re.search(r"(?s)```python\n(.*?)```", (ROOT / "docs/answers.md").read_text("utf-8"))[1],
        names,
    )
    assert names["today"].correct[names["accepted"]].mean() > 0.95 > names["today"].correct.mean()
    assert names["accepted"].mean() > 0.5
