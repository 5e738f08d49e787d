"""Any bytes give a result or an InputError, and no CSV row is lost or merged."""

import csv
import io
import random
from contextlib import suppress

import pandas as pd
import pytest

from demur import InputError
from demur.inputs.records import decide_file
from demur.inputs.table import read_table
from demur.live.monitor.one_batch import live_batch
from demur.serving.reading import Columns
from tests.inputs.damage import ROUNDS, mutated, mutated_inside
from tests.inputs.habits import Y, Z, frame, numbered_bundle, read, refused, saved

ODD_VALUES = [None, "", "x", "[", "{}", "[]", b"\xff", [], [[1]], {}, {1: 2}, 10**400, 1j, [1, "a"]]
IDS = {"receipt_id": [f"r{row // 2}" for row in range(6)], "source": "phone"}
FLAT = frame(Z[:6], Y[:6], **IDS)
LISTS = pd.DataFrame({"label": Y[:6], "logits": Z[:6].tolist(), **IDS})


@pytest.mark.parametrize(
    ("suffix", "table"),
    [
        *((suffix, table) for suffix in ("csv", "jsonl", "parquet") for table in (FLAT, LISTS)),
        ("xlsx", FLAT),
        ("npz", {"logits": Z[:6], "labels": Y[:6], "receipt_id": IDS["receipt_id"]}),
    ],
)
@pytest.mark.workflow
def test_any_bytes_give_a_result_or_an_input_error(tmp_path, suffix, table):
    path, chance, bundle = saved(tmp_path, table, suffix), random.Random(0), numbered_bundle()
    sound = path.read_bytes()
    for turn in range(ROUNDS):
        inside = suffix in ("xlsx", "npz") and turn % 3
        path.write_bytes((mutated_inside if inside else mutated)(sound, chance))
        with suppress(InputError):
            read(path)
        with suppress(InputError):
            records, decisions = decide_file(bundle, path, Columns())
            assert len(list(decisions)) == len(records)
            live_batch(bundle, records, decisions)


def test_any_mapping_is_decided_or_rejected():
    chance, bundle = random.Random(0), numbered_bundle()
    keys = ["logits", "logit", "prob", "probabilities", "logit_0", "classes", "source", "image", 7]
    for _ in range(10 * ROUNDS):
        record = {chance.choice(keys): chance.choice(ODD_VALUES) for _ in range(2)}
        odd, sound = bundle.decide_records([record, {"logits": [9, 0, 0]}])
        assert (odd.decision, sound.decision) == ("reject", "accept")


def test_rows_are_those_of_pythons_own_reader(tmp_path):
    chance, path = random.Random(0), tmp_path / "p.csv"
    for _ in range(3 * ROUNDS):
        text = "a,b,c\n" + "".join(chance.choices('xy,,,"\n\n\r ', k=chance.randrange(30)))
        path.write_text(text, newline="")
        rows = csv.reader(io.StringIO(text, newline=""), skipinitialspace=True, strict=True)
        try:
            cells = {n: [cell.strip() for cell in row] for n, row in enumerate(rows, 1) if n > 1}
        except csv.Error:
            if '" ' not in text:  # demur forgives a space after a closing mark
                with pytest.raises(InputError, match="quotation mark"):
                    read_table(path, ["a"], Columns())
            continue
        try:
            table = read_table(path, ["a"], Columns())
        except InputError as error:
            assert "holds whole rows" in str(error)
            continue
        found = zip(*(table.text(name).to_pylist() for name in "abc"), strict=True)
        assert dict(zip(table.numbers.tolist(), found, strict=True)) == {
            number: (*row, "", "")[:3] for number, row in cells.items() if any(row)
        }
        assert {*table.numbers[[*table.faults]]} == {n for n in cells if any(cells[n][3:])}


def test_ditto_marks_do_not_merge_rows(tmp_path):
    rows = ["label,note,logit_0,logit_1", '0,",3,0', "1,x,0,3", '1,",0,2', "0,y,4,0"]
    (path := tmp_path / "p.csv").write_text("\n".join(rows))
    refused(path, "row 2: .* holds whole rows")
