"""Files past a limit are refused from what they declare, with the true count."""

import io
import tracemalloc
import zipfile

import numpy as np
import openpyxl
import pyarrow as pa
import pytest
from filelock import FileLock
from PIL import Image

from demur import InputError, limits
from demur.inputs import cells
from demur.inputs.images import Unreadable, decode
from demur.inputs.receipts import ImageStore
from tests.inputs.habits import Y, Z, frame, read, refused, saved
from tests.samples import audit, predictions


def refused_cheaply(path, message):
    tracemalloc.start()
    try:
        refused(path, message)
        assert tracemalloc.get_traced_memory()[1] < 20_000_000
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("version", ["1_0", "2_0"])
@pytest.mark.parametrize(
    ("name", "dtype", "shape", "message"),
    [
        ("logits", "<f4", (40_000_000, 9_000), "to 1,440,000,012,000 bytes"),
        ("logits", "<f4", (60_000_000, 2), "60,000,000 rows is past"),
        ("logits", "<f4", (2, 12_345), "12,345 classes is past"),
        ("note", "<U99999999", (1500,), "would expand"),
        ("embeddings", "<f8", (1500, 1000, 1000), "would expand"),
    ],
)
def test_an_npz_is_sized_from_its_headers(tmp_path, version, name, dtype, shape, message):
    path = saved(tmp_path, {"labels": Y} | ({} if name == "logits" else {"logits": Z}))
    with zipfile.ZipFile(path, "a") as archive, archive.open(f"{name}.npy", "w") as file:
        write = getattr(np.lib.format, f"write_array_header_{version}")
        write(file, {"descr": dtype, "fortran_order": False, "shape": shape})
    refused_cheaply(path, message)


def test_a_workbook_that_would_swell(tmp_path):
    path = saved(tmp_path, frame()[:9], "xlsx")
    book = openpyxl.load_workbook(path)
    book.active["XFD1048576"].number_format = "0.00"
    book.save(path)
    assert len(read(path)) == 9
    book.active["XFD1048576"] = "stray"
    book.save(path)
    refused_cheaply(path, "would expand .* stray cells")
    with zipfile.ZipFile(saved(tmp_path, frame()[:9], "xlsx"), "a") as archive:
        archive.writestr("xl/sharedStrings2.xml", b"<si>" + b"x" * 30_000 + b"</si>")
        archive.writestr("xl/worksheets/more.xml", b'<c t="s"><v>0</v></c>' * 20_000)
    refused_cheaply(path, "would expand")


def test_zips_that_would_swell(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "most_unpacked", lambda packed, _=0: max(10**5, 100 * packed))
    with zipfile.ZipFile(path := tmp_path / "a.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("huge.png", bytes(10**6))
    with pytest.raises(Unreadable, match="to 1,000,000 bytes"):
        ImageStore(tmp_path).read("huge.png")
    refused(path.rename(tmp_path / "p.xlsx"), "to 1,000,000 bytes")
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for number in range(10):
            archive.writestr(f"{number}.png", bytes(10**5))
    with pytest.raises(InputError, match="to 1,000,000 bytes"):
        ImageStore(tmp_path).read("0.png")


@pytest.mark.parametrize("suffix", ["csv", "jsonl", "parquet", "xlsx"])
def test_refusals_give_the_true_count(tmp_path, monkeypatch, suffix):
    path = saved(tmp_path, frame(np.tile(Z[:70], 50), Y[:70]), suffix)
    monkeypatch.setattr(limits, "CLASSES", 20)
    refused(path, ": 150 classes is past the limit of 20")
    monkeypatch.undo()
    monkeypatch.setattr(limits, "ROWS", 10)
    refused(path, ": 70 rows is past the limit of 10")


@pytest.mark.parametrize("height", [8_000, 10_000])
@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
def test_the_true_count_of_pixels(height):
    Image.new("1", (1, 1)).save(small := io.BytesIO(), "BMP")
    content = bytearray(small.getvalue())
    content[18:26] = np.array([20_000, height], "<i4").tobytes()
    with pytest.raises(Unreadable, match=f"{20_000 * height:,} pixels"):
        decode(bytes(content))


def test_text_too_large_for_a_string_array_gives_the_same_audit(tmp_path, monkeypatch):
    table = predictions(300)
    expected = audit(tmp_path / "narrow", table, "split.group=merchant").out.splitlines()[:-1]
    monkeypatch.setattr(cells, "NARROW_TEXT_BYTES", 100)
    assert audit(tmp_path / "wide", table, "split.group=merchant").out.splitlines()[:-1] == expected
    assert read(tmp_path / "wide/input.csv").rows["receipt_id"].type == pa.large_string()


def test_an_audit_clears_what_a_killed_one_left_but_not_a_running_ones(tmp_path):
    for name in ("killed", "running"):
        (tmp_path / f".audit-{name}/dump").mkdir(parents=True)
    with FileLock(tmp_path / ".audit-running/.lock"):
        assert audit(tmp_path, frame(labels=-1)).status == 2
    assert [path.name for path in tmp_path.glob(".audit-*")] == [".audit-running"]
