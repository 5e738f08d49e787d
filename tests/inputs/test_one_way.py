"""A file that `audit` reads, `decide`, `monitor` and `decide_records` read alike."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit, softmax

import demur
from demur import Bundle
from demur.inputs.records import decide_file
from demur.live.monitor.one_batch import live_batch
from demur.serving.reading import Columns
from demur.steps.exports import write_records
from tests.inputs.habits import Y, Z, frame, read, saved, study
from tests.samples import audit, bundle_of, demur_says, read_json

CLASSES = [
    ["fast food", "café", "b-2"],
    ["0", "1", "2"],
    ["2", "0", "1"],
    ["1", "2", "3"],
    ["__background__", "-1", "x"],
    ["class_2", "class_0", "class_1"],
    ["no", "yes"],
]


@st.composite
def tables(draw):
    """A table, the options that audit needs for it, and the truth about it."""
    classes = draw(st.sampled_from(CLASSES))
    logits, labels = study(len(classes), 30, draw(st.integers(0, 9)))
    kind, by_index = draw(st.sampled_from(["logit", "prob"])), draw(st.booleans())
    own = draw(st.sets(st.sampled_from(["label", "receipt_id", "source", f"{kind}_prefix"])))
    names = {name: "Mine (é) " + name.partition("_")[0] for name in own}
    prefix = names.get(f"{kind}_prefix", draw(st.sampled_from([f"{kind}_", f"{kind.title()} "])))
    if f"{kind}_prefix" in own:
        prefix = names[f"{kind}_prefix"] = "score_"
    scores = softmax(logits / 4, axis=1) if kind == "prob" else logits / 4
    table = frame(scores, labels if by_index else np.array(classes)[labels], prefix, classes)
    if len(classes) == 2 and draw(st.booleans()):
        lone = (logits[:, 1] - logits[:, 0]) / 4
        table = table[["label"]].assign(**{f"{prefix}yes": expit(lone) if kind == "prob" else lone})
    table["receipt_id"] = [f"{row // 2:03}" for row in range(30)]
    table["source"] = ["Phone", "phone", "phone", "fax", "fax"] * 6
    table = table.rename(columns=names)
    if "label" in own and draw(st.booleans()):
        table["label"] = classes[0]
    options = {"kind": "index" if by_index else "auto", **names}
    return table, draw(st.sampled_from(["csv", "parquet", "jsonl"])), options, logits, labels


@settings(max_examples=60)
@given(tables())
def test_every_reader_agrees(tmp_path_factory, drawn):
    table, suffix, options, logits, labels = drawn
    folder = tmp_path_factory.mktemp("table")
    data = read(path := saved(folder, table, suffix), **options)
    contract = data.signature.contract(["receipt_id"], ["fax", "phone"])
    replace(bundle_of(), contract=contract).save(folder / "bundle.json")
    bundle = Bundle.load(folder / "bundle.json")
    write_records(folder / "records.parquet", data)
    every = [bundle.decide_records(table.to_dict("records"))]
    for file in (path, folder / "records.parquet"):
        read_table, decisions = decide_file(bundle, file, Columns())
        live = live_batch(bundle, read_table, decisions)
        assert live.label.tolist() == data.labels.tolist() == labels.tolist()
        assert [live.sources.names[c] for c in live.sources.codes] == [
            name.lower() for name in table[options.get("source", "source")]
        ]
        every.append(decisions)
    for decisions in every:
        assert decisions.predicted_index.tolist() == logits.argmax(axis=1).tolist()
        np.testing.assert_allclose(decisions.confidence, demur.confidences(logits, 8), atol=1e-9)
        assert [each.receipt_id for each in decisions] == data.rows["receipt_id"].to_pylist()


@pytest.fixture(scope="module")
def twelve(tmp_path_factory):
    """Classes in a folder listing's order, with labels as indices under another name."""
    logits, labels = study(12)
    table = frame(logits, labels, names=sorted(map(str, range(12))), source="phone")
    folder, table = tmp_path_factory.mktemp("twelve"), table.rename(columns={"label": "truth"})
    assert audit(folder, table, "inputs.labels=index", "inputs.columns.label=truth").status == 0
    return folder, table


def monitored(folder, path, *arguments):
    said = demur_says("monitor", folder / "bundle.json", path, "--json", folder / "m", *arguments)
    return said, read_json(folder / "m") if said.status < 2 else None


@pytest.mark.workflow
def test_monitor_reads_labels_as_the_audit_did(twelve):
    folder, _ = twelve
    for name in ("input.csv", "records.parquet"):
        said, found = monitored(folder, folder / name)
        assert (said.status, found["overall"]["labelled"] > 0) == (0, True)
    _, found = monitored(folder, folder / "input.csv", "inputs.labels=name")
    assert "risk" in {alarm["kind"] for alarm in found["alarms"]}


def test_overrides_replace_the_bundles_rules(twelve, tmp_path):
    folder, table = twelve
    path = saved(tmp_path, table.rename(columns={"truth": "Catégorie (finale)"}))
    assert monitored(folder, path)[1]["overall"]["labelled"] == 0
    expected = monitored(folder, folder / "input.csv")[1]
    for way in (
        ["inputs.columns.label=Catégorie (finale)"],
        ["--column", "label=catégorie (finale)"],
    ):
        assert monitored(folder, path, *way)[1] == expected
    for wrong, message in (("inputs.columns.label=x", "no column 'x'"), ("policy.unit=x", "fixed")):
        assert message in monitored(folder, path, wrong)[0].err


def test_answers_that_name_no_class_are_counted_apart(twelve, tmp_path):
    folder, table = twelve
    truth = table.truth.astype(str)
    truth[:30], truth[30:35] = "unsure", "-1"
    said, found = monitored(folder, saved(tmp_path, table.assign(truth=truth)))
    assert (said.status, found["unknown_labels"]) == (0, {"unsure": 30, "-1": 5})
    assert "30 'unsure'" in said.out
    assert found["overall"]["labelled"] > 1000
    said, _ = monitored(folder, saved(tmp_path, table.assign(truth=table.truth + 1)))
    assert "count from 1" in said.err
    said, _ = monitored(folder, saved(tmp_path, table.assign(truth="kind " + truth)))
    assert "none of the labels" in said.err


def test_a_live_source_in_another_case_is_not_new(twelve, tmp_path):
    folder, table = twelve
    table = pd.concat([table[:700], table[700:].assign(source="PHONE")])
    _, found = monitored(folder, saved(tmp_path, table))
    assert [each["source"] for each in found["by_source"]] == ["phone"]
    decisions = Bundle.load(folder / "bundle.json").decide_records(table.to_dict("records"))
    assert not decisions.unseen_source.any()


def test_a_studys_names_do_not_misread_other_files(tmp_path):
    table = frame(image=np.arange(1500) // 2, truth=Y).assign(label=Z.argmax(axis=1))
    data = read(path := saved(tmp_path, table), receipt_id="image", label="truth")
    bundle = replace(bundle_of(), contract=data.signature.contract([]))
    write_records(records := tmp_path / "records.parquet", data)
    for file in (path, records):
        live = live_batch(bundle, *decide_file(bundle, file, Columns()))
        assert (live.receipt.tolist(), live.label.tolist()) == (table.image.tolist(), Y.tolist())
    path = saved(tmp_path, table.drop(columns="truth"))
    assert (live_batch(bundle, *decide_file(bundle, path, Columns())).label == -1).all()
