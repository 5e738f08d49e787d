import numpy as np
import pandas as pd
import pytest
from pytest import approx

import demur
from demur import InputError, limits
from tests.samples import read_study

CLEAN = """image,receipt_id,label,source,logit_fast food,logit_café
a/1.jpg,007,fast food,phone,1.5,-2.25
a/2.jpg,7,café,phone,0.125,3
a/3.jpg,#7,café,scanner,4,1.0
"""
HEADER, BODY = CLEAN.split("\n", 1)


def read(path, text=None, encoding="utf-8", kind="auto", floor=None, **names):
    if text is not None:
        path.write_text(text, encoding, newline="")
    return read_study(path, kind, floor, **names)


def assert_clean(data):
    assert data.signature.classes == ["fast food", "café"]
    assert data.scores.tolist() == [[1.5, -2.25], [0.125, 3], [4, 1]]
    assert data.rows.select(["image", "receipt_id", "source", "_label"]).to_pydict() == {
        "image": ["a/1.jpg", "a/2.jpg", "a/3.jpg"],
        "receipt_id": ["007", "7", "#7"],
        "source": ["phone", "phone", "scanner"],
        "_label": [0, 1, 1],
    }


SPELLINGS = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ",").replace(",jpg", ".jpg"),
    "byte-order mark": "\ufeff" + CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "header case": " Image ,Receipt ID,LABEL,Source,Logit Fast_Food,LOGIT_CAFÉ\n" + BODY,
    "stray spaces": CLEAN.replace(",", " , "),
    "empty rows": CLEAN.replace("\n", "\n\n,,,,,\n  \n"),
    "title": "Export, March\n\n" + CLEAN.replace(",", ";"),
    "extra columns": f"note,{HEADER},\n"
    + "".join(f'"x, ""y""\nz",{row},\n' for row in BODY.splitlines()),
    "backslashes": CLEAN.replace("/", "\\"),
    "minus sign": CLEAN.replace("-", "\N{MINUS SIGN}"),
    "indices": HEADER + "\n" + BODY.replace("fast food", "0").replace("café", "1"),
}


@pytest.mark.parametrize("name", SPELLINGS)
def test_ordinary_spellings_read_as_the_clean_file(tmp_path, name):
    assert_clean(read(tmp_path / "p[1].CSV", SPELLINGS[name]))


@pytest.mark.parametrize("suffix", ["parquet", "jsonl", "xlsx", "tsv"])
def test_formats(tmp_path, suffix):
    (tmp_path / "p.csv").write_text(CLEAN, "utf-8")
    frame, path = (
        pd.read_csv(tmp_path / "p.csv", dtype={"receipt_id": str}),
        tmp_path / f"p.{suffix}",
    )
    {
        "parquet": lambda: frame.astype({"label": "category"}).to_parquet(path),
        "jsonl": lambda: frame.to_json(path, orient="records", lines=True),
        "xlsx": lambda: frame.to_excel(path, startrow=2),
        "tsv": lambda: frame.to_csv(path, sep="\t"),
    }[suffix]()
    assert_clean(read(path))


def test_own_column_names(tmp_path):
    text = "File,Doc No,truth,source,score_fast food,score_café,label\n" + BODY
    names = {"image": "file", "receipt_id": "Doc No", "label": "truth", "logit_prefix": "score_"}
    assert_clean(read(tmp_path / "p.csv", text, **names))
    with pytest.raises(InputError, match="no column 'Doc'"):
        read(tmp_path / "p.csv", **names | {"receipt_id": "Doc"})


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN + "Total,,,,5.6,1.75\n", "row 5: this looks like a total row"),
        (
            CLEAN + "\na\\1.jpg,9,café,phone,1,2\n",
            "row 6: the image 'a/1.jpg' is repeated from row 2",
        ),
        (CLEAN.replace(",7,", ",,"), "row 3: receipt_id is empty"),
        (CLEAN.replace("#7,café", "#7,Café"), "row 4: the label 'Café' differs only in case"),
        (CLEAN.replace("#7,café", "#7,bar"), "row 4: the label 'bar' is not one of"),
        (CLEAN.replace("#7,café", "#7,"), "row 4: the label is empty"),
        (CLEAN.replace("0.125", "nan"), "row 3: logit_fast food is 'nan'"),
        (CLEAN.replace("0.125", ""), "row 3: logit_fast food is ''"),
        (CLEAN.replace("0.125", '"1,125"'), "row 3: .*one decimal mark"),
        (CLEAN.replace("0.125", "0,125"), "row 3: more cells than the header"),
        (CLEAN.replace("a/2", '"a/2'), "unclosed quotation mark"),
        (CLEAN.replace("label", "truth"), "no column 'label'"),
        (CLEAN.replace("source", "Label"), "two columns"),
        (CLEAN + "./a/1.jpg,9,café,phone,1,2\n", "row 5: .* is repeated from row 2"),
        ("label,logit\n1,0.9\n0,0.2\n", "look like probabilities"),
        (HEADER, "no rows"),
        ("", "is empty"),
        ("label,logit_a,logit_b\na,0.9,0.1\nb,0.25,0.75\n", "look like probabilities.*prob_"),
        ("label,prob_a,prob_b\na,0.9,0.1\nb,2.5,0.75\n", "row 3: the probabilities"),
        ("label,prob_a,prob_b\na,1,0\nb,1,0\n", "row 3: the true class has probability 0"),
        ("label,logit_a,logit_b,model_revision\na,2,0,v1\nb,0,3,v2\n", "row 3: model_revision"),
        ("label,logit_1,logit_2,logit_3\n1,2,0,0\n0,0,3,0\n", "row 3: .*names or indices"),
        ("label,logit_a,logit_b\n0,2,0\n1,0,3\n2,0,3\n", "row 4: the label '2' is no index"),
    ],
)
def test_what_is_wrong_or_ambiguous_is_named(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path / "p.csv", text)


@pytest.mark.parametrize(("encoding", "row"), [("cp1252", 1), ("utf-16", 1)])
def test_another_encoding(tmp_path, encoding, row):
    with pytest.raises(InputError, match=f"row {row}: .*another encoding"):
        read(tmp_path / "p.csv", CLEAN, encoding)


def test_a_class_may_be_called_total(tmp_path):
    assert read(
        tmp_path / "p.csv", "label,logit_total,logit_x\nx,0,2\ntotal,3,0\n"
    ).labels.tolist() == [1, 0]


def test_digit_class_names_are_names(tmp_path):
    text = "label,logit_2,logit_0,logit_1\n0,0,5,0\n2,5,0,0\n"
    assert read(tmp_path / "p.csv", text).labels.tolist() == [1, 0]
    assert read(tmp_path / "p.csv", kind="index").labels.tolist() == [0, 2]


@pytest.mark.parametrize(
    ("column", "labels", "classes"),
    [
        ("logit", "1110", ["0", "1"]),
        ("logit_y", "yyyn", ["n", "y"]),
        ("logit_y", "1110", ["not_y", "y"]),
    ],
)
def test_a_lone_logit_is_binary(tmp_path, column, labels, classes):
    data = read(
        tmp_path / "p.csv", f"label,{column}\n" + "".join(f"{each},20\n" for each in labels)
    )
    assert data.signature.classes == classes
    assert demur.calibrate(data.scores, data.labels).temperature == approx(18.2048, abs=1e-4)


def test_npz(tmp_path):
    path, logits = tmp_path / "p.npz", np.array([[1.5, -2.25], [0.125, 3], [4, 1]], "f4")
    columns = {"receipt_id": ["007", "7", "#7"], "source": ["phone", "phone", "scanner"]}
    images = [f"a/{n}.jpg" for n in (1, 2, 3)]
    np.savez(
        path,
        logits=logits,
        labels=[0, 1, 1],
        class_names=["fast food", "café"],
        image=images,
        **columns,
    )
    assert_clean(read(path))
    with np.load(path) as saved:
        renamed = {{"receipt_id": "doc", "source": "Source"}.get(k, k): v for k, v in saved.items()}
    np.savez(path, **renamed)
    assert_clean(read(path, receipt_id="doc"))
    for arrays, message in (
        ({"logits": logits, "labels": np.array([0, 1, {}])}, "never unpickles"),
        ({"logits": logits, "labels": [0, 1]}, "label has the shape"),
        ({"logits": logits, "labels": [0, 1, 1], "class_names": ["a"]}, "one name"),
        ({"scores": logits, "labels": [0, 1, 1]}, "`logits` or `probabilities`"),
    ):
        np.savez(path, **arrays)
        with pytest.raises(InputError, match=message):
            read(path)


def test_zero_probabilities_need_a_floor_which_moves_the_temperature(real):
    with pytest.raises(InputError, match=r"61 rows.*probability_floor"):
        read(real / "news20.npz")
    for floor, expected in ((1e-4, 0.54), (1e-300, 103)):
        data = read(real / "news20.npz", floor=floor)
        assert demur.calibrate(data.scores, data.labels).temperature == approx(expected, rel=0.01)


def test_limits_are_refused_from_the_header(tmp_path):
    np.savez_compressed(
        tmp_path / "wide.npz", logits=np.zeros((2, limits.CLASSES + 1)), labels=[0, 1]
    )
    with pytest.raises(InputError, match="10,001 classes is past the limit of 10,000"):
        read(tmp_path / "wide.npz")
    np.savez_compressed(tmp_path / "long.npz", logits=np.zeros(limits.ROWS + 1, bool))
    with pytest.raises(InputError, match="rows is past the limit"):
        read(tmp_path / "long.npz")
