"""Receipts folders without a manifest."""

import io
import json
import shutil

import numpy as np
import pandas as pd
import pytest
import yaml
from PIL import Image

from demur import InputError
from demur.demo.paper import CLASSES
from demur.inputs.image_store import ImageStore
from demur.inputs.images import decode
from demur.inputs.receipts import read_manifest
from demur.models import load_model
from demur.pipeline.model_folder import check_receipts, with_inputs
from demur.pipeline.template import template_root
from demur.serving.reading import Columns
from demur.steps.preflight import check_study, read_study
from tests.live.loop import as_text
from tests.models.folders import SMALL, config_of, dumped, model_folder, pictures_run
from tests.samples import bundle_of, demur_says, read_json

A, B = CLASSES[:2]


def picture(seed):
    pixels = np.random.default_rng(seed).integers(0, 256, (48, 32), np.uint8)
    Image.fromarray(pixels).save(content := io.BytesIO(), "PNG")
    return content.getvalue()


def fill(folder, *names, first=0):
    for seed, name in enumerate(names, first):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(picture(seed))
    return folder


def read(folder, *required):
    manifest = read_manifest(folder, Columns(), *[required] * bool(required))
    return pd.DataFrame({n: manifest.text(n).to_pylist() for n in manifest.columns}).set_index(
        "image"
    )


def inputs_of(model, folder, *overrides):
    paths = {"model": str(model), "receipts": str(folder)}
    return config_of(*overrides).inputs.model_copy(update=paths)


def check(model, folder, *overrides):
    return check_study(inputs_of(model, folder, *overrides))


def test_ids_come_from_content_and_outlast_moves_and_further_photos(tmp_path):
    names = [f"{A}/001.png", f"{B}/001.png", f"{A}/long/2.png", f"{A}/long/3.png", f"{B}/ bare"]
    study = fill(tmp_path / "study", *names)
    fill(study, ".DS_Store", f"{A}/Thumbs.db", f"__MACOSX/{A}/1.png", f"{A}/._001.png")
    ids = read(study).receipt_id
    assert (sorted(ids.index), ids.nunique()) == (sorted(names), 4)
    assert read(study / A, "image").receipt_id.tolist() == ids[[names[0], *names[2:4]]].tolist()
    (study / A / "001.png").rename(study / B / "moved.png")
    (study / A / "long").rename(study / B / "renamed")
    fill(study, f"{B}/renamed/10.png", f"{A}/receipt_id=a%2F1/x.png", first=9)
    after = read(study)
    assert after.loc[f"{B}/moved.png"].tolist() == [B, ids[names[0]]]
    assert after.receipt_id[f"{B}/renamed/10.png"] == ids[names[2]]
    assert after.receipt_id[f"{A}/receipt_id=a%2F1/x.png"] == "a/1"
    shutil.make_archive(tmp_path / "zipped/study", "zip", tmp_path, "study")
    assert read(tmp_path / "zipped").values.tolist() == after.values.tolist()


def test_class_folders_give_what_their_manifest_gives(model, tmp_path):
    names = [f"{A}/1.png", f"{B}/1.png", "none of these/1.png", "old/1.png", "unlabelled/1.png"]
    study = fill(tmp_path / "study", *names)
    (study / A / "notes.txt").write_text("no picture")
    keys = ("inputs.unlabelled=true", f"inputs.label_map={{old: {B}}}")
    data = dumped(model, study, tmp_path / "bare", *keys)
    notes = " ".join(read_json(tmp_path / "bare/provenance.json")["notes"])
    assert notes.count("no receipt ids") == notes.count(f"{A}/notes.txt") == 1
    images = data.rows["image"].to_pylist()
    assert data.labels[[*map(images.index, names)]].tolist() == [0, 1, len(CLASSES), 1, -1]
    read(study).to_csv(study / "manifest.csv")
    listed = dumped(model, study, tmp_path / "listed", *keys)
    np.testing.assert_array_equal(listed.scores, data.scores)


@pytest.mark.parametrize("suffix", ["csv", "jsonl", "parquet"])
def test_metadata_files_of_splits_are_one_study_less_its_training_part(tmp_path, suffix):
    for first, part in enumerate(["train", "validation", "test"]):
        fill(tmp_path / "study" / part, "a.png", "b.png", "unlisted.png", first=3 * first)
        table = pd.DataFrame({"file_name": ["a.png", "./b.png"], "label": [0, 1]})
        {
            "csv": table.to_csv,
            "jsonl": lambda path, table=table: table.to_json(path, orient="records", lines=True),
            "parquet": table.to_parquet,
        }[suffix](tmp_path / "study" / part / f"metadata.{suffix}")
    model = model_folder(tmp_path / "model", trained_on=["test/b.png"])
    rows = dumped(model, tmp_path / "study", tmp_path / "out").rows.to_pandas()
    assert rows.image[~rows._trained].tolist() == [
        "test/a.png",
        "validation/a.png",
        "validation/b.png",
    ]
    assert (rows.receipt_id.nunique(), "split" in rows) == (6, False)
    assert "test/unlisted.png" in check(model, tmp_path / "study")[0]


@pytest.mark.parametrize(
    ("names", "override", "message"),
    [
        (["misc/1.png"], [], r"misc.1.png: the label 'misc' is not one of the classes.*folder"),
        ([], ["inputs.label_map={gone: null}"], "names 'gone', but the labels"),
        (["1.png"], [], "inputs.unlabelled=true"),
        (["unlabelled/1.png"], [], "inputs.unlabelled=true"),
        ([f"{A}/all/{n}.png" for n in range(51)], [], "51 pictures is past the limit of 50"),
        (["manifest.json"], [], "0 manifests that demur can read"),
    ],
)
def test_a_bad_layout_is_refused_without_the_weights(model, tmp_path, names, override, message):
    (model / "weights.pt").unlink()
    study = fill(tmp_path / "study", f"{A}/1.png", f"{B}/1.png", *names)
    with pytest.raises(InputError, match=message):
        check(model, study, *override)


def test_one_picture_in_two_classes_is_refused(tmp_path):
    with pytest.raises(InputError, match="are the same receipt"):
        read(fill(fill(tmp_path, f"{A}/1.png"), f"{B}/copy.png"))


def listed(folder, labels, first=0):
    fill(folder, *labels, first=first)
    table = pd.DataFrame({"file_name": [*labels], "label": [*labels.values()]})
    table.to_csv(folder / "metadata.csv", index=False)


def unseen(folder, classes=CLASSES):
    study = read_study(inputs_of("model", folder), classes)
    return sorted(study.rows["image"].filter(study.unseen).to_pylist())


@pytest.mark.parametrize(
    "parts",
    [("data/train", "data/test"), ("train_set", "test_set"), ("Train2017", "holdout", "other")],
)
def test_training_folders_are_left_out_under_any_name_and_at_any_depth(tmp_path, parts):
    every = {f"{part}/{label}.png": label for part in parts for label in (A, B)}
    listed(tmp_path / "one", every)
    for at, part in enumerate(parts):
        listed(tmp_path / "each" / part, {f"{A}.png": A, f"{B}.png": B}, 2 * at)
    assert unseen(tmp_path / "one") == unseen(tmp_path / "each") == sorted([*every][2:])


def test_a_class_may_be_called_train(tmp_path):
    listed(tmp_path, names := {"bus/1.png": 0, "train/1.png": 1, "train/2.png": 1})
    assert unseen(tmp_path, ["bus", "train"]) == [*names]
    (tmp_path / "metadata.csv").unlink()
    assert unseen(tmp_path, ["bus", "train"]) == [*names]


@pytest.mark.parametrize("parts", [["train"], ["train", "validation"]])
def test_class_folders_beside_metadata_are_refused(tmp_path, parts):
    fill(tmp_path, f"test/{A}/1.png", f"test/{B}/1.png", first=9)
    for at, part in enumerate(parts):
        listed(tmp_path / part, {"a.png": A, "b.png": B}, 2 * at)
    with pytest.raises(InputError, match=r"no metadata file lists.*test/"):
        unseen(tmp_path)
    listed(tmp_path / "test", {f"{A}/1.png": A, f"{B}/1.png": B}, 9)
    assert len(unseen(tmp_path)) == 2 * len(parts)


def test_folders_for_the_three_splits_are_kept(tmp_path):
    fill(tmp_path, *(f"{part}/{A}/1.png" for part in ("calibration", "dev", "test_set", "train2")))
    assert read(tmp_path).split.tolist() == ["calibration", "validation", "test", "train"]


@pytest.mark.parametrize("copy", ["receipt_id=41/1.png", "long/2.png", "listed.png"])
def test_a_copy_in_another_class_is_refused_wherever_it_lies(tmp_path, copy):
    if copy == "listed.png":
        listed(tmp_path, {f"{A}/1.png": A, f"{B}/{copy}": B})
    fill(fill(tmp_path, f"{A}/1.png", f"{B}/long/1.png"), f"{B}/{copy}")
    with pytest.raises(InputError, match="are the same picture"):
        unseen(tmp_path)
    fill(tmp_path, f"{B}/{copy}", first=5)
    assert unseen(tmp_path)


def test_a_manifest_with_such_a_copy_or_a_training_folder_runs_with_warnings(model, tmp_path):
    study = fill(fill(tmp_path / "study", "train/1.png", "train/2.png"), "test/1.png")
    images = ["train/1.png", "train/2.png", "test/1.png"]
    table = pd.DataFrame({"image": images, "receipt_id": [*"xyz"], "label": [A, B, B]})
    table.to_csv(study / "manifest.csv")
    dumped(model, study, tmp_path / "out")
    warnings = " ".join(read_json(tmp_path / "out/provenance.json")["warnings"])
    assert "are the same picture" in warnings
    assert "2 images, such as 'train/1.png'" in warnings


@pytest.mark.parametrize(("photos", "beside"), [(3, []), (12, ["one.png"])])
def test_an_outer_folder_in_a_day_is_warned_of(tmp_path, photos, beside):
    fill(tmp_path, *beside, *(f"scans/{n}.png" for n in range(photos)))
    assert "'scans'" in read_manifest(tmp_path, Columns(), ["image"]).notes[0]
    for file in [*tmp_path.glob("scans/*")]:
        file.rename(tmp_path / file.name)
    assert not read_manifest(tmp_path, Columns(), ["image"]).notes


def document(path, *greys):
    first, *rest = (Image.new("L", (32, 48), grey) for grey in greys)
    path.parent.mkdir(parents=True, exist_ok=True)
    first.save(path, save_all=True, append_images=rest)


@pytest.mark.parametrize(("name", "cause"), [("x.jpg", "empty"), ("x.pdf", "50 pages")])
def test_files_that_cannot_be_opened_are_refused_at_once(model, tmp_path, name, cause):
    study = fill(tmp_path / "study", f"{A}/1.png", f"{B}/1.png")
    document(study / A / name, *range(56)) if "pdf" in name else (study / A / name).touch()
    with pytest.raises(InputError, match=f"{name}: .*({cause}|not an image)"):
        check(model, study)
    check(model, study, "inputs.skip_unreadable=true")


@pytest.mark.parametrize("override", ["split.group=merchant", "audit.slices=[merchant]"])
def test_a_column_that_the_study_lacks_is_refused_at_once(model, tmp_path, override):
    study = fill(tmp_path / "study", f"{A}/1.png", f"{B}/1.png")
    with pytest.raises(InputError, match="names 'merchant'"):
        check_receipts(with_inputs(config_of(override), model, study), None)
    check_receipts(
        with_inputs(config_of(override.replace("merchant", "source")), model, study), None
    )


def test_a_document_is_one_receipt_with_an_image_a_page(model, tmp_path):
    study, threads = tmp_path / "study", ("engine.batch_size=1", "engine.decode_threads=4")
    document(study / A / "a.pdf", 0, 255, 128)
    document(study / A / "b.tif", 60, 255)
    document(study / B / "c.pdf", 200, 255)
    document(study / B / "d.tif", 90)
    data = dumped(model, study, tmp_path / "out", *SMALL, *threads)
    rows = data.rows.to_pandas()
    assert rows.groupby("receipt_id", sort=False).size().tolist() == [3, 2, 2, 1]
    assert (rows.image[1], rows._digest.nunique()) == (f"{A}/a.pdf/page-2.png", 8)
    shown = [np.mean(decode(ImageStore(study).read(name))) for name in rows.image]
    np.testing.assert_allclose(shown, [0, 255, 128, 60, 255, 200, 255, 90], atol=1)
    pictures_run(model)
    document(study / A / "b.tif", 60, 30)
    files = {"image": [f"{A}/a.pdf", f"{A}/b.tif"], "label": [A, B], "receipt_id": ["x", "y"]}
    pd.DataFrame(files).to_csv(study / "manifest.csv")
    again = dumped(model, study, tmp_path / "out2", *SMALL, *threads)
    assert (again.rows["receipt_id"].to_pylist(), pictures_run(model)) == ([*"xxxyy"], 2)
    np.testing.assert_array_equal(again.scores[:4], data.scores[:4])
    pd.DataFrame(files).image.to_csv(study / "manifest.csv")
    assert read(study, "image").receipt_id.nunique() == 2


def collected(queue, labels, *flags):
    queue.assign(label=queue.image.str.split("[/.]").str[0].map(labels)).to_csv("answers.csv")
    said = demur_says("collect", "batch", "answers.csv", *flags)
    assert said.status == 0, said.err


@pytest.mark.parametrize(
    "layout", ["folders", "parts", "manifest", "metadata.csv", "metadata.jsonl"]
)
@pytest.mark.workflow
def test_a_bare_day_joins_a_study_under_its_own_ids(model, tmp_path, monkeypatch, layout):
    study, part = tmp_path / "study", "" if layout in ("folders", "manifest") else "test"
    names = [f"{A}/1.png", f"{B}/1.png", "unlabelled/1.pdf"]
    fill(study / part, *names[:2])
    document(study / part / names[2], 10, 20)
    table = pd.DataFrame({"file_name": names, "label": [A, B, ""]})
    if layout == "manifest":
        ids = ["a", "b", read(study).receipt_id.iloc[-1]]
        table.assign(image=names, receipt_id=ids).to_csv(study / "manifest.csv")
    elif layout == "metadata.csv":
        table.to_csv(study / part / layout, index=False)
    elif layout == "metadata.jsonl":
        table.assign(label=[0, 1, -1]).to_json(study / part / layout, orient="records", lines=True)
    monkeypatch.chdir(tmp_path)
    shutil.copytree(template_root() / "conf", "conf")
    shutil.copy(template_root() / "dvc.yaml", tmp_path)
    params = yaml.safe_load((template_root() / "params.yaml").read_text())
    params |= {"model": "model", "receipts": "study", "inputs": {"unlabelled": True}}
    (tmp_path / "params.yaml").write_text(yaml.safe_dump(params))
    day = fill(tmp_path / "day", "one.png", "two/a.png", "two/b.png", ".DS_Store", first=20)
    document(day / "scan.tif", 30, 40)
    shutil.copy(study / part / names[2], day / "seen.pdf")
    (day / "notes.txt").write_text("no picture")
    loaded = load_model(model)
    known = {"model_revision": loaded.revision, "preprocessing": loaded.network.preprocessing}
    bundle_of(classes=loaded.network.classes, spot_check_share=1, **known).save("bundle.json")
    said = demur_says("decide", "bundle.json", day, "--out", "batch", "--model", model, *SMALL)
    assert (said.status, "notes.txt" in said.err) == (0, True)
    queue = as_text("batch/queue.csv")
    assert Image.open("batch/images/scan.tif/page-2.png").getpixel((0, 0)) == 40
    ids = queue.groupby(queue.image.str.split("[/.]").str[0]).receipt_id.first()

    def holds(labels):
        study_now = read_study(inputs_of(model, study, "inputs.unlabelled=true"), CLASSES)
        named = np.array([*CLASSES, *study_now.labels.lacking, ""])[study_now.labels.indices]
        found = pd.Series(named, study_now.rows["receipt_id"].to_pylist())
        sizes = queue.receipt_id.value_counts()
        wanted = [(ids[n], label) for n, label in labels.items() for _ in range(sizes[ids[n]])]
        assert sorted(found[found.index.isin(ids)].items()) == sorted(wanted)
        assert len(found) == len(wanted) + 2
        return study_now

    labels = {"one": "none of these", "two": A, "scan": B, "seen": A}
    for _ in range(2):
        collected(queue, labels)
        after = holds(labels)
    assert json.dumps(list(CLASSES)) in after.rows["offered_classes"].to_pylist()
    assert not after.manifest.notes[bool(part) :]
    collected(queue, {"one": B, "two": CLASSES[2], "scan": "unsure", "seen": B}, "--correct")
    holds({"one": B, "two": CLASSES[2], "seen": B})
    assert not [*study.glob(f"**/{A}/receipt_id=*")]
    if layout in ("folders", "parts"):
        for photo in [*study.glob(f"**/{CLASSES[2]}/receipt_id=*/*")]:
            stray = photo.rename(study / part / A / photo.name)
        with pytest.raises(InputError, match=r"collected-1-a.png.*left.*delete them"):
            holds({})
        for photo in [*stray.parent.glob("collected-*")]:
            photo.unlink()
        collected(queue, {"two": CLASSES[2]})
        (home := study / part / CLASSES[2] / f"receipt_id={ids['two']}").rename(
            study / part / A / home.name
        )
        holds({"one": B, "two": A, "seen": B})


def test_a_day_without_receipts_is_an_empty_batch(model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    bundle_of(classes=list(CLASSES), model_revision=load_model(model).revision).save("bundle.json")
    fill(tmp_path / "bare", ".DS_Store")
    (fill(tmp_path / "listed", ".DS_Store") / "manifest.csv").write_text("image,receipt_id\n")
    for day in ("bare", "listed"):
        said = demur_says("decide", "bundle.json", day, "--out", f"{day}-batch", "--model", model)
        assert (said.status, len(as_text(f"{day}-batch/queue.csv"))) == (0, 0), said.err
