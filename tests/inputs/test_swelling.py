"""Small files that would fill the memory are refused, and their harmless kin are read."""

import subprocess
import sys
import zipfile

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from demur import InputError, limits
from tests.inputs.habits import Y, Z, assert_same, frame, read, refused, saved
from tests.samples import predictions, read_study

ROWS = len(Y)
DELTA = {"use_dictionary": False, "column_encoding": {"note": "DELTA_BYTE_ARRAY"}}


def repeated(length, count=ROWS):
    return pa.DictionaryArray.from_arrays(np.zeros(count, np.int32), ["x" * length])


def in_lists(values):
    return pa.ListArray.from_arrays(np.arange(ROWS + 1) * (len(values) // ROWS), values)


def text(length):
    return repeated(length).cast(pa.string())


# A column of about `n` bytes a row, and how it is written.
FORMS = {
    "text": (text, {}),
    "categories": (repeated, {}),
    "small row groups": (text, {"row_group_size": 400}),
    "large text": (lambda n: text(n).cast(pa.large_string()), {}),
    "views": (lambda n: text(n).cast(pa.string_view()), {}),
    "json": (lambda n: text(n).cast(pa.json_()), {}),
    "bytes": (lambda n: text(n).cast(pa.binary()), {}),
    "fixed bytes": (lambda n: text(n).cast(pa.binary(n)), {}),
    "prefixes": (text, DELTA),
    "list": (lambda n: in_lists(text(n)), {}),
    "long lists": (lambda n: in_lists(np.zeros(ROWS * n // 4, np.float32)), {}),
    "struct": (lambda n: pa.StructArray.from_arrays([Y, text(n)], ["a", "b"]), {}),
    "map": (lambda n: pa.MapArray.from_arrays(np.arange(ROWS + 1), text(n), Y), {}),
}


def written(path, column, name="note", **options):
    table = pa.Table.from_pandas(frame()).append_column(name, column)
    pq.write_table(table, path, compression="zstd", **options)
    return path


@pytest.mark.parametrize("form", FORMS)
def test_repeats_in_parquet_count_as_often_as_they_are_used(tmp_path, monkeypatch, form):
    monkeypatch.setattr(limits, "UNPACKED_TEXT_BYTES", 1_000_000)
    (make, options), path = FORMS[form], tmp_path / "p.parquet"
    assert_same(read(written(path, make(400), **options)))
    refused(written(path, make(20_000), **options), "would expand .* the column 'note")


PEAK = """
import sys, pathlib, pyarrow
from demur import InputError
from demur.inputs.parquet import read_parquet, limits
limits.UNPACKED_TEXT_BYTES = 1_000_000
for path in pathlib.Path(sys.argv[1]).iterdir():
    try:
        read_parquet(path, bool)
    except InputError:
        print(pyarrow.default_memory_pool().max_memory())
"""


@pytest.mark.workflow
def test_they_are_refused_before_they_are_spelt_out(tmp_path):
    for form, (make, options) in FORMS.items():
        written(tmp_path / f"{form}.parquet", make(20_000), **options)
    peaks = subprocess.check_output([sys.executable, "-c", PEAK, tmp_path]).split()
    assert len(peaks) == len(FORMS)
    assert int(peaks[-1]) < ROWS * 20_000 / 4


def test_one_long_cell_among_short_ones_is_read(tmp_path):
    notes = ["x" * 1_000_000, *["short"] * (ROWS - 1)]
    assert read(written(tmp_path / "p.parquet", pa.array(notes))).rows["note"].to_pylist() == notes


CAPPED = (
    "import resource, runpy; resource.setrlimit(resource.RLIMIT_AS, (4 * 10**9,) * 2); "
    "runpy.run_module('demur', run_name='__main__')"
)


@pytest.mark.workflow
@pytest.mark.skipif(sys.platform != "linux", reason="other systems do not enforce the cap")
def test_ten_gigabytes_of_repeats_under_a_cap_of_four(tmp_path):
    def run(command):
        line = [sys.executable, "-c", CAPPED, *command.split()]
        return subprocess.run(line, cwd=tmp_path, capture_output=True, text=True)

    options = {"store_schema": False, "dictionary_pagesize_limit": 10**8}
    for name in ("note", "receipt_id"):
        path = written(tmp_path / f"{name}.parquet", repeated(10**10 // ROWS), name, **options)
    pq.write_table(pq.read_table(path, columns=[*frame()]), tmp_path / "left-out.parquet")
    assert run("audit left-out.parquet --out audit").returncode == 0
    for command, name in (
        ("audit {} --out refused", "note"),
        ("audit {} --out refused", "receipt_id"),
        ("decide audit/bundle.json {} --out batch", "note"),
        ("monitor audit/bundle.json {}", "note"),
    ):
        done = run(command.format(f"{name}.parquet"))
        assert (done.returncode, done.stderr.count("\n")) == (2, 1)
        assert f"the column '{name}'. Leave that column out" in done.stderr


@pytest.mark.parametrize("name", ["model_revision", "preprocessing"])
def test_one_value_for_every_row_of_an_npz(tmp_path, name):
    np.savez_compressed(path := tmp_path / "p.npz", logits=Z, labels=Y, **{name: "x" * 200_000})
    refused(path, f"would expand .* Shorten its {name}")


def test_a_class_name_that_every_row_of_the_results_would_repeat(tmp_path):
    table = frame(names=["a", "b", "c" * 5000])
    refused(saved(tmp_path, table), "5,000 characters in a class's name")


def test_the_sheets_of_a_workbook_count_together(tmp_path):
    with zipfile.ZipFile(path := saved(tmp_path, frame()[:9], "xlsx"), "a") as archive:
        archive.writestr("xl/sharedStrings2.xml", b"<si>" + b"x" * 30_000 + b"</si>")
        for sheet in range(3):
            cells = b'<c t="s"><v>0</v></c>' * 2000
            archive.writestr(f"xl/worksheets/more{sheet}.xml", cells, zipfile.ZIP_DEFLATED)
    refused(path, "would expand")


def test_a_long_key_that_every_row_would_spell_out(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "UNPACKED_TEXT_BYTES", 1_000_000)
    column = pa.StructArray.from_arrays([Y], ["k" * 20_000])
    refused(written(tmp_path / "p.parquet", column), "'note' cannot be read as text .* expand")


def test_one_long_text_among_many_short_ones_is_not_taken_for_them_all(tmp_path):
    table = predictions(1000).assign(note="ok")
    table.loc[5, "note"] = "x" * 1_000_000
    table.to_parquet(path := tmp_path / "study.parquet")
    assert len(read_study(path)) == len(table)
    table["note"] = pd.Categorical(["ok", *["x" * 1_000_000] * (len(table) - 1)])
    table.to_parquet(path)
    with pytest.raises(InputError, match="most of all in the column 'note'"):
        read_study(path)
