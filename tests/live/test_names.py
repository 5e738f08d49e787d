"""Names that are hard to store: with control characters, or with accents in either form."""

import json
import unicodedata
from xml.etree import ElementTree

import pandas as pd
import pytest

from demur.statistics.splitting import lottery, sides
from tests.live.loop import STUDY, as_text, collect, day_of, decided, filled, project_on
from tests.samples import audit, bundle_of, demur_says, predictions, read_json


def in_form(form, table):
    return table.assign(
        **{name: table[name].str.normalize(form) for name in ("image", "receipt_id")}
    )


@pytest.mark.parametrize("way", ["label-studio", "copied", "typed"])
@pytest.mark.workflow
def test_classes_with_control_characters_are_offered_and_come_back(tmp_path, monkeypatch, way):
    classes = ("fo\x01od", "fu\x0bel\x1b", "tra\uffffvel $")
    predictions(300, classes).to_parquet(path := tmp_path / "saved.parquet")
    assert audit(tmp_path / "policy", path, "policy.spot_check_share=0.3").status < 2
    project_on(path, monkeypatch)
    decided(tmp_path / "policy", day := day_of("mon", 40, classes=classes), batch := tmp_path / "b")
    config = ElementTree.parse(batch / "label-studio/config.xml")
    offered = [each.get("value") for each in config.iter("Choice")]
    answers = filled(batch, day)
    if way == "label-studio":
        shown = answers.set_index("item").label.map(dict(zip(classes, offered, strict=False)))
        tasks = [task["data"] for task in read_json(batch / "label-studio/tasks-001.json")]
        export = [task | {"label": shown[task["item"].split()[0]]} for task in tasks]
        (tmp_path / "export.json").write_text(json.dumps(export))
        assert demur_says("collect", batch, "export.json").err == ""
    else:
        typed = answers.label.str.replace(r"[\x00-\x1f]", "", regex=True)
        assert collect(batch, answers.assign(label=typed) if way == "typed" else answers).err == ""
    assert read_json(batch / "answers.json")["labels"] == dict(answers[["image", "label"]].values)


def test_an_id_has_one_draw_and_is_one_receipt_in_either_form():
    bundle, ids = bundle_of(spot_check_share=0.5), [f"café-{number}" for number in range(200)]
    apart = [unicodedata.normalize("NFD", name) for name in ids]
    drawn = (lottery(ids, "spot check demur") < 0.5).tolist()
    for given in (ids, apart):
        assert (
            bundle.decide_batch([[9, 0, 0]] * 200, receipt_ids=given).spot_check.tolist() == drawn
        )
    sure, unsure = {"logits": [9, 0, 0]}, {"logits": [1, 0, 0]}
    receipt = bundle.decide_receipt(
        [sure | {"receipt_id": ids[0]}, unsure | {"receipt_id": apart[0]}]
    )
    assert [image.reason for image in receipt.images] == ["other_image_in_review", "low_confidence"]


def test_an_id_keeps_the_side_that_it_had_and_its_other_form_joins_it():
    apart = [f"cafe\u0301-{number}" for number in range(12)]
    released = [1, 0, 2, 0, 1, 0, 2, 2, 1, 0, 0, 0]  # as demur 0.2.0 drew them
    whole = [unicodedata.normalize("NFC", name) for name in apart]
    assert sides(apart + whole, "demur", 0.3, 0.3).tolist() == released * 2
    assert sides(whole, "demur", 0.3, 0.3).tolist() != released


@pytest.mark.parametrize(("first", "second"), [("NFC", "NFD"), ("NFD", "NFC")])
def test_a_receipt_joins_once_whatever_the_form_of_its_id(
    policy, tmp_path, monkeypatch, first, second
):
    STUDY.to_csv(path := tmp_path / "saved.csv", index=False)
    project_on(path, monkeypatch)
    days = {form: in_form(form, day_of("café", 60)) for form in (first, second)}
    for form, day in days.items():
        decided(policy, day, tmp_path / form)
    samples = [pd.read_parquet(tmp_path / form / "decisions.parquet")["sample"] for form in days]
    assert samples[0].equals(samples[1])
    resaved = in_form(second, filled(tmp_path / first, days[first]))
    for answers in (resaved, resaved.drop(columns="item")):
        assert collect(tmp_path / first, answers).err == ""
    assert "went nowhere" in collect(tmp_path / second, filled(tmp_path / second, days[second])).out
    assert len(as_text(path)) == len(STUDY) + samples[0].sum()


def test_a_study_counts_an_id_in_both_forms_as_one_receipt(tmp_path):
    table = day_of("café", 600)
    second = table.receipt_id.duplicated()
    audit(tmp_path, pd.concat([table[~second], in_form("NFD", table[second])]))
    assert pd.read_parquet(tmp_path / "predictions.parquet").receipt_id.nunique() == 600
