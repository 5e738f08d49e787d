"""`demur collect` changes nothing of a study but the rows that it adds or corrects."""

import datetime
import os
import subprocess
import sys
import uuid
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from openpyxl.styles import Font

from demur.live.collect import study
from tests.live.loop import LOGITS, STUDY, as_text, collect, day_of, decided, filled, project_on

DAY = day_of("mon", 100)
SHEET = "xl/worksheets/sheet2.xml"
TEXT_BOX = (
    '<wsDr xmlns="http://schemas.openxmlformats.org/drawingml/2006/spreadsheetDrawing">'
    "<absoluteAnchor><sp><txBody>Ask Dana</txBody></sp></absoluteAnchor></wsDr>"
)


@pytest.fixture
def batch(policy, tmp_path):
    decided(policy, DAY, tmp_path / "batch")
    return tmp_path / "batch"


def sample_of(batch, day=DAY):
    return day[pd.read_parquet(batch / "decisions.parquet")["sample"].to_numpy()]


def corrected(batch):
    """The answers, with another class for the sample's first image."""
    answers, first = filled(batch, DAY), sample_of(batch).iloc[0]
    answers.loc[answers.image == first.image, "label"] = "fuel" if first.label == "food" else "food"
    return answers


def parts_of(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def rows_of(path):
    return pd.read_excel(path, "Receipts", dtype=object, engine="openpyxl").dropna(how="all")


def repack(path, parts):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in parts.items():
            archive.writestr(name, content)


def write_workbook(path):
    """As Excel saves it: `source` is a formula with its result, and numbers have 17 digits."""
    book = openpyxl.Workbook()
    book.active.title, sheet = "Notes", book.create_sheet("Receipts")
    book.active["A1"] = "=COUNTA(Receipts!A:A)"
    for row in [[*STUDY], *STUDY.assign(source='=LOWER("' + STUDY.source + '")').values.tolist()]:
        sheet.append(row)
    sheet["F2"], sheet.cell(len(STUDY) + 3, 1).font = 0.125, Font(bold=True)
    book.save(path)
    parts = parts_of(path)
    xml = parts[SHEET].decode().replace("<v/>", "<v></v>").replace("<v />", "<v></v>")
    for source in set(STUDY.source):
        xml = xml.replace(
            f'><f>LOWER("{source}")</f><v>', f' t="str"><f>LOWER("{source}")</f><v>{source}'
        )
    xml = xml.replace("<v>0.125</v>", "<v>0.30000000000000004</v>")
    repack(path, parts | {SHEET: xml, "xl/drawings/drawing1.xml": TEXT_BOX})


@pytest.mark.workflow
def test_a_workbook_keeps_its_formulas_their_results_and_its_drawings(batch, tmp_path, monkeypatch):
    write_workbook(path := tmp_path / "study.xlsx")
    project_on(path, monkeypatch)
    before, old = parts_of(path), rows_of(path)
    assert old.source.tolist() == STUDY.source.tolist()
    assert collect(batch, corrected(batch)).status == 0
    assert " 1 in the study had" in collect(batch, filled(batch, DAY), "--correct").out
    after, new = parts_of(path), rows_of(path)
    assert after | {SHEET: b""} == before | {SHEET: b""}
    assert after[SHEET].count(b"<f>") == len(STUDY)
    assert new[: len(old)].equals(old)
    assert sorted(new[len(old) :].drop(columns="image").values.tolist()) == sorted(
        sample_of(batch).drop(columns="image").values.tolist()
    )


@pytest.mark.workflow
def test_a_correction_removes_no_formula(batch, tmp_path, monkeypatch):
    write_workbook(path := tmp_path / "study.xlsx")
    project_on(path, monkeypatch)
    collect(batch, filled(batch, DAY))
    parts, row = parts_of(path), len(STUDY) + 2
    cell = f'<c r="F{row}">'.encode()
    repack(path, parts | {SHEET: parts[SHEET].replace(cell, cell + b"<f>1+1</f>")})
    content, said = path.read_bytes(), collect(batch, corrected(batch), "--correct")
    assert (said.status, path.read_bytes()) == (2, content)
    assert f"Row {row} holds a formula. Replace that with its value." in said.err
    repack(path, parts)
    assert " 1 in the study had" in collect(batch, corrected(batch), "--correct").out


def test_parquet_keeps_its_types_its_metadata_and_its_compression(policy, tmp_path, monkeypatch):
    def with_extras(table):
        return table.assign(
            scanned=pd.Timestamp("2026-03-02 09:30", tz="Europe/Paris"),
            due=datetime.date(2026, 4, 1),
            paid=True,
            pages=np.uint8(3),
            box=[[1, 2]] * len(table),
            size=[{"width": 640}] * len(table),
            merchant=table.merchant.astype("category"),
        )

    old = with_extras(STUDY).assign(note=[" spaced ", None] * 300 + [""] * (len(STUDY) - 600))
    old = old.astype({"label": "category", LOGITS[0]: "float32", LOGITS[1]: "float16"})
    old.to_parquet(path := tmp_path / "study.parquet", compression="zstd")
    project_on(path, monkeypatch)
    before, day = pq.read_table(path), with_extras(DAY.assign(merchant="new " + DAY.merchant))
    decided(policy, day, batch := tmp_path / "batch")
    assert collect(batch, filled(batch, day)).err == ""
    after = pq.read_table(path)
    assert after.schema.equals(before.schema, check_metadata=True)
    assert after[: len(before)].to_pylist() == before.to_pylist()
    extras = ["scanned", "due", "paid", "pages", "box", "size", "merchant"]
    added = pa.Table.from_pandas(sample_of(batch, day)[extras], preserve_index=False)
    assert after[len(before) :].select(extras).to_pylist() == added.to_pylist()
    assert pq.read_metadata(path).row_group(0).column(0).compression == "ZSTD"


def test_a_parquet_category_can_outgrow_its_codes(batch, tmp_path, monkeypatch):
    old = STUDY[:127].astype({"image": "category"})
    old.to_parquet(path := tmp_path / "study.parquet")
    project_on(path, monkeypatch)
    assert collect(batch, filled(batch, DAY)).err == ""
    images = pd.read_parquet(path).image
    assert (images.dtype, images[:127].tolist()) == ("category", old.image.tolist())


def write_npz(path, **more):
    columns = {name: STUDY[name].to_numpy(str) for name in ("receipt_id", "label")}
    columns |= {"logits": STUDY[LOGITS].to_numpy("f2"), "class_names": ["food", "fuel", "travel"]}
    np.savez_compressed(path, **columns | more)


def test_an_npz_keeps_its_types_and_its_arrays_stay_in_step(batch, tmp_path, monkeypatch):
    labels = STUDY.label.map(["food", "fuel", "travel"].index).to_numpy("u1")
    more = {"source": STUDY.source.to_numpy("S"), "embedding": np.ones((len(STUDY), 4), "f4")}
    write_npz(path := tmp_path / "study.npz", label=labels, **more)
    project_on(path, monkeypatch)
    before = dict(np.load(path))
    assert collect(batch, filled(batch, DAY)).err == ""
    for name, after in dict(np.load(path)).items():
        assert after.dtype == before[name].dtype or name == "receipt_id"
        assert after[: len(STUDY)].tolist() == before[name].tolist()
        assert len(after) == len(STUDY) + len(sample_of(batch)) or name == "class_names"
    with zipfile.ZipFile(path) as archive:
        assert {each.compress_type for each in archive.infolist()} == {zipfile.ZIP_DEFLATED}


@pytest.mark.parametrize("name", ["study.parquet", "study.npz"])
def test_a_column_that_would_change_its_type_is_refused(batch, tmp_path, monkeypatch, name):
    def save(merchant):
        if name == "study.npz":
            write_npz(path, merchant=merchant)
        else:
            STUDY.assign(merchant=merchant).to_parquet(path)

    path = tmp_path / name
    save(np.arange(len(STUDY)))
    project_on(path, monkeypatch)
    content, said = path.read_bytes(), collect(batch, filled(batch, DAY))
    assert (said.status, path.read_bytes()) == (2, content)
    assert "'merchant' has the type int64" in said.err and "Store it as text" in said.err
    save(np.arange(len(STUDY)).astype(str))
    joined = sample_of(batch).receipt_id.nunique()
    assert f" {joined} from the fair sample joined" in collect(batch, filled(batch, DAY)).out


def test_a_correction_keeps_the_teams_own_cells(batch, tmp_path, monkeypatch):
    STUDY.to_csv(path := tmp_path / "study.csv", index=False)
    project_on(path, monkeypatch)
    collect(batch, filled(batch, DAY))
    noted = as_text(path).assign(note=lambda rows: 'two\r\nlines, "of" ' + rows.image)
    noted.loc[0, "note"] = "long" * 50_000
    noted.to_csv(path, index=False)
    assert " 1 in the study had" in collect(batch, corrected(batch), "--correct").out
    now, then = (rows.set_index("image").sort_index() for rows in (as_text(path), noted))
    assert (now != then).sum().to_dict() == dict.fromkeys(now, 0) | {"label": 1}


@pytest.mark.workflow
@pytest.mark.parametrize("link", [os.symlink, os.link])
def test_projects_that_collect_at_once_into_a_shared_file_all_add_to_it(
    policy, tmp_path, monkeypatch, link
):
    (tmp_path / "shared").mkdir()
    STUDY.to_csv(shared := tmp_path / "shared/study.csv", index=False)
    shared.chmod(0o600)
    commands, expected = {}, [*STUDY.receipt_id]
    for name in ("mon", "tue"):
        (project := tmp_path / name).mkdir()
        STUDY.to_csv(path := project / "saved.csv", index=False)
        project_on(path, monkeypatch)
        path.unlink()
        link(shared, path)
        decided(policy, day := day_of(name, 100), batch := project / "batch")
        filled(batch, day).to_csv(project / "answers.csv")
        commands[project] = [sys.executable, "-m", "demur", "collect", "batch", "answers.csv"]
        expected += [*sample_of(batch, day).receipt_id]
    running = [subprocess.Popen(command, cwd=project) for project, command in commands.items()]
    assert [each.wait() for each in running] == [0, 0]
    assert sorted(as_text(shared).receipt_id) == sorted(expected)
    assert all((project / "saved.csv").samefile(shared) for project in commands)
    assert (shared.stat().st_mode & 0o777, os.listdir(shared.parent)) == (0o600, ["study.csv"])


def test_an_edit_that_is_saved_meanwhile_is_not_overwritten(batch, tmp_path, monkeypatch):
    def as_someone_saves(*arguments, write=study.write_edited):
        write(*arguments)
        STUDY[1:].to_csv(path, index=False)

    STUDY.to_csv(path := tmp_path / "study.csv", index=False)
    project_on(path, monkeypatch)
    with monkeypatch.context() as patched:
        patched.setattr(study, "write_edited", as_someone_saves)
        assert "by another program. Collect again" in collect(batch, filled(batch, DAY)).err
    assert collect(batch, filled(batch, DAY)).status == 0
    assert len(as_text(path)) == len(STUDY) - 1 + len(sample_of(batch))


def test_a_collect_with_nothing_to_add_clears_what_a_killed_one_left(batch, tmp_path, monkeypatch):
    STUDY.to_csv(tmp_path / "study.csv", index=False)
    project_on(tmp_path / "study.csv", monkeypatch)
    collect(batch, filled(batch, DAY))
    (pictures := tmp_path / "collected/0123456789").mkdir(parents=True)
    left = [each / f".{uuid.uuid4().hex}.x" for each in (tmp_path, batch, pictures)]
    for path in left:
        path.touch()
    assert " 0 from the fair sample joined" in collect(batch, filled(batch, DAY)).out
    assert not any(path.exists() for path in left)
