"""Files as people really save them give the clean table's result, or a message with the cause."""

import csv
import io
import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import demur
from demur import InputError
from demur.pipeline.template import template_root
from demur.steps.configure import from_overrides, from_params
from tests.inputs.habits import (
    P,
    Y,
    Z,
    assert_same,
    decided,
    frame,
    numbered_bundle,
    read,
    refused,
    saved,
    study,
)

Z2, Y2 = study(2)
CONF = template_root() / "conf"
LISTS = {
    "parquet": list,
    "jsonl": list,
    "numpy": lambda row: np.array2string(row, max_line_width=20),
    "json": lambda row: json.dumps(row.tolist()),
    "scalars": lambda row: str(list(row)),
    "torch": lambda row: f"tensor({row.tolist()}, device='cuda:0')",
    "mapping": lambda row: str(dict(zip("012", row.tolist(), strict=True))),
}


@pytest.mark.parametrize("column", ["logits", "logit"])
@pytest.mark.parametrize("form", LISTS)
def test_one_column_of_lists(tmp_path, form, column):
    table = pd.DataFrame({"label": Y[:99], column: [LISTS[form](row) for row in Z[:99]]})
    path = saved(tmp_path, table, form if form in ("parquet", "jsonl") else "csv")
    assert_same(read(path), Z[:99], Y[:99])
    expected = demur.confidences(Z[:99], 2).tolist()
    assert [float(row["confidence"]) for row in decided(path, numbered_bundle()).rows] == expected
    assert (
        numbered_bundle().decide_records(table.to_dict("records")).confidence.tolist() == expected
    )


@pytest.mark.parametrize("odd", ["[1. 2.]", "[1. ... 2.]", "", "[1. nan 2.]"])
def test_a_broken_list_is_named_by_audit_and_rejected_alone(tmp_path, odd):
    path = saved(tmp_path, pd.DataFrame({"label": 0, "logits": ["[9 0 0]", odd, "[9 0 0]"]}))
    refused(path, "row 3")
    decisions = [row["decision"] for row in decided(path, numbered_bundle()).rows]
    assert decisions == ["accept", "reject", "accept"]


def test_a_list_needs_class_names_for_named_labels(tmp_path):
    table = pd.DataFrame({"label": np.array(["b", "a", "c"])[Y], "logits": list(Z)})
    refused(saved(tmp_path, table, "parquet"), "which score is whose")
    assert_same(read(saved(tmp_path, table.assign(classes='["b", "a", "c"]'), "parquet")))


def test_a_trainers_npz(tmp_path):
    path = saved(tmp_path, {"predictions": Z, "label_ids": Y, "embeddings": np.ones((1500, 4))})
    refused(path, "inputs.columns.logit_prefix=predictions")
    assert_same(read(path, logit_prefix="predictions", label="label_ids"))


ONE_HOT = np.eye(3, dtype=int)[Y]
LABELLINGS = {
    "booleans": (frame(Z2, Y2 == 1), Z2, Y2),
    "numbers for booleans": (frame(Z2[:, ::-1], Y2, names=[True, False]), Z2[:, ::-1], 1 - Y2),
    "booleans for a lone score": (frame(Z2[:, 1:], Y2 == 1, names=["fraud"]), Z2 * [0, 1], Y2),
    "booleans for names": (frame(Z2, Y2 == 1, names=["sound", "fraud"]), Z2, Y2),
    "printed tensors": (frame(labels=[f"tensor({label})" for label in Y]), Z, Y),
    "names in brackets": (
        frame(Z2, np.array(["(no)", "[a b]"])[Y2], names=["(no)", "[a b]"]),
        Z2,
        Y2,
    ),
    "floats": (frame(labels=Y + 1.0, names=[1, 2, 3]), Z, Y),
    "one-hot lists": (frame(labels=list(ONE_HOT)), Z, Y),
    "one-hot columns": (
        frame(**{f"label_{k}": ONE_HOT[:, k] for k in (2, 0, 1)}).drop(columns="label"),
        Z,
        Y,
    ),
    "a text column with the prefix": (frame(logit_kind="raw", prob_kind="softmax"), Z, Y),
    "the top score beside the rest": (frame(logit=Z.max(axis=1)), Z, Y),
}


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
@pytest.mark.parametrize("name", LABELLINGS)
def test_ordinary_labellings(tmp_path, name, suffix):
    table, logits, labels = LABELLINGS[name]
    assert_same(read(saved(tmp_path, table, suffix)), logits, labels)


def test_one_hot_arrays(tmp_path):
    assert_same(read(saved(tmp_path, {"logits": Z, "labels": ONE_HOT.astype(bool)})))
    assert demur.calibrate(Z, ONE_HOT) == demur.calibrate(Z, Y)
    refused(saved(tmp_path, {"logits": Z, "labels": 0.9 * ONE_HOT}), "not one-hot")


def test_text_beside_the_scores_is_not_a_class_in_records_either(tmp_path):
    table = frame(P[:9], Y[:9], "prob_", prob_kind="softmax")
    assert not decided(saved(tmp_path, table), numbered_bundle()).err
    assert not numbered_bundle().decide_records(table.to_dict("records")).rejected.any()
    refused(saved(tmp_path, frame().assign(logit_2="error")), "logit_2 is 'error'")


@pytest.mark.parametrize("kind", ["binary", "large_binary", "string_view", "binary_view"])
def test_parquet_text_in_any_type(tmp_path, kind):
    names = np.array(["café", "b", "c"])
    table = pa.table(frame(labels=names[Y], names=[*names], receipt_id=[f"{n:05}" for n in Y + 7]))
    for at in (0, 1):
        table = table.set_column(at, table.column_names[at], table[at].cast(getattr(pa, kind)()))
    pq.write_table(table, tmp_path / "p.parquet")
    assert_same(data := read(tmp_path / "p.parquet"))
    assert set(data.rows["receipt_id"].to_pylist()) == {"00007", "00008", "00009"}


def test_a_long_cell_in_an_unused_column(tmp_path):
    assert_same(read(saved(tmp_path, frame(ocr=['a, "b"\n' * 300_000] + [""] * 1499))))


@pytest.mark.parametrize(
    "names", [["__background__", "cat", "dog"], ["-1", "0", "1"], ["_x", "x", "x_"]]
)
def test_class_names_are_kept_whole(tmp_path, names):
    for prefix, mapped in (("logit_", {}), ("score_", {"logit_prefix": "score_"})):
        path = saved(tmp_path, frame(Z, np.array(names)[Y], prefix, names))
        assert_same(data := read(path, **mapped))
        assert data.signature.classes == names


def test_numbers_that_could_be_names_or_indices_are_not_guessed(tmp_path):
    logits, labels = study(12)
    order = sorted(range(12), key=str)
    path = saved(tmp_path, frame(logits[:, order], labels, "logit_class_", order))
    refused(path, "names or indices")
    assert_same(
        read(path, logit_prefix="logit_class_"), logits[:, order], np.argsort(order)[labels]
    )
    assert_same(read(saved(tmp_path, frame(logits, labels, "logit_class_"))), logits, labels)
    refused(path := saved(tmp_path, frame(logits, labels, names=order)), "inputs.labels=index")
    assert_same(read(path, "index"), logits, labels)


def test_repeated_rows_and_stand_in_ids_are_named(tmp_path):
    assert not read(saved(tmp_path, frame())).warnings
    (note,) = read(saved(tmp_path, pd.concat([frame(), frame()]))).warnings
    assert "1,500 of the 3,000 rows repeat" in note
    coarse = frame(Z.round())
    assert coarse.duplicated().sum() > 75
    assert not read(saved(tmp_path, coarse)).warnings
    for table in (pd.concat([coarse] * 3), pd.concat([frame(), frame()[:200]])):
        assert "rows repeat" in read(saved(tmp_path, table)).warnings[0]
    ids = np.arange(1500).astype(str)
    ids[::5] = "N/A"
    refused(saved(tmp_path, frame(receipt_id=ids)), "receipt_id is 'N/A' on 300 rows")
    ids[::5] = "0"
    assert "'0' has 300 rows" in read(saved(tmp_path, frame(receipt_id=ids))).notes[0]


def test_sources_that_differ_in_case_are_one(tmp_path):
    data = read(saved(tmp_path, frame(source=["S0", "s0", "s0", "s1", "s1"] * 300)))
    assert sorted(data.sources.names) == ["s0", "s1"]
    assert "'S0'" in data.notes[0]


def test_quality_columns_that_hold_numbers_are_measures(tmp_path):
    data = read(saved(tmp_path, frame(quality_blur=Z[:, 0], quality_grade="good")))
    assert {name: each.tolist() for name, each in data.quality.items()} == {
        "quality_blur": Z[:, 0].tolist()
    }


def test_a_carriage_return_in_a_name_stays_in_its_row(tmp_path):
    path = saved(tmp_path, frame(Z[:2], Y[:2], image=["a\rb.jpg", "c.jpg"]), "parquet")
    rows = csv.reader(io.StringIO(decided(path, numbered_bundle()).out, newline=""))
    assert [row[0] for row in rows] == ["image", "a\rb.jpg", "c.jpg"]


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (frame(labels=Y + 1), "seem to count from 1"),
        (frame(labels=Y + 1, names="abc"), "seem to count from 1"),
        (frame(labels=np.where(np.arange(1500) % 9, Y, -1)), "167 rows .* look unlabelled"),
        (pd.DataFrame({"label": Y, "pred": Y, "prob": P.max(1)}), "inputs.columns.confidence"),
        (pd.DataFrame({"label": Y, "pred": Y, "confidence": 0.5}), "inputs.columns.confidence"),
    ],
)
def test_refusals_name_the_cause(tmp_path, table, message):
    refused(saved(tmp_path, table), message)


def test_a_lone_npy_is_told_how_to_become_an_npz(tmp_path):
    np.save(tmp_path / "p.npy", Z)
    refused(tmp_path / "p.npy", r"numpy\.savez")


@pytest.mark.parametrize("text", ["Catégorie (finale)", "007", "1.10", "l'été, [a]\\", "true"])
def test_an_override_keeps_its_text(tmp_path, text):
    config = from_overrides(CONF, [f"inputs.columns.label={text}", f"split.salt={text}"], tmp_path)
    assert config.inputs.columns.label == config.split.salt == text


def test_a_list_that_hydra_cannot_read_is_shown_quoted(tmp_path):
    with pytest.raises(InputError, match=r"audit.slices=\['Catégorie \(x\)'\]"):
        from_overrides(CONF, ["audit.slices=[Catégorie (x)]"], tmp_path)


@pytest.mark.parametrize(
    "line", ["split: {salt: 007}", "split: {salt: no}", "audit: {slices: [a, 1.10]}"]
)
def test_yaml_that_would_change_a_text_asks_for_quotes(tmp_path, line):
    (params := tmp_path / "params.yaml").write_text(f"model: m\nreceipts: r\n{line}\n")
    with pytest.raises(InputError, match="in quotes"):
        from_params(CONF, params)
    params.write_text("model: m\nreceipts: r\nsplit: {salt: '007', test: 0.40}\n")
    assert from_params(CONF, params).split.salt == "007"


def test_a_label_matches_its_class_however_its_accents_are_stored(tmp_path):
    table = frame(labels=np.array(["cafe\u0301", "b", "café"])[Y], names=["café", "b", "c"])
    assert read(saved(tmp_path, table)).labels.tolist() == (Y % 2).tolist()
