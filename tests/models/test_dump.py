import shutil

import numpy as np
import pandas as pd
import pytest

from demur import InputError
from demur.inputs.dataset import Dataset
from demur.models import decide_images, load_model
from demur.steps.split import split
from tests.models.folders import SMALL, config_of, dumped, model_folder
from tests.samples import bundle_of, read_json


def test_files_a_zip_and_the_helper_agree(model, receipts, loose, tmp_path):
    data = dumped(model, receipts, tmp_path / "zipped")
    np.testing.assert_array_equal(dumped(model, loose, tmp_path / "files").scores, data.scores)
    declared = {name: getattr(data.signature, name) for name in ("model_revision", "preprocessing")}
    bundle = bundle_of(classes=data.signature.classes, threshold=0.0, **declared)
    ids, files = (
        data.rows["receipt_id"].to_pylist(),
        [loose / n for n in data.rows["image"].to_pylist()],
    )
    decisions = decide_images(
        bundle, model, [*files, loose / "absent.jpg"], receipt_ids=[*ids, "x"]
    )
    expected = bundle.decide_batch(data.scores, receipt_ids=ids, **declared)
    np.testing.assert_allclose(decisions.confidence[:-1], expected.confidence, atol=1e-6)
    assert decisions.accepted[:-1].all()
    assert decisions[-1].reason.startswith("unreadable_image")
    other = decide_images(bundle, model_folder(model, seed=1), files[:1], receipt_ids=["x"])
    assert other[0].reason.startswith("wrong_model_revision")


def test_unreadable_images_are_all_listed_or_skipped_and_counted(model, loose, tmp_path):
    whole = dumped(model, loose, tmp_path / "whole")
    first, last = whole.rows["image"][0].as_py(), whole.rows["image"][-1].as_py()
    (loose / first).unlink()
    (loose / last).write_text("not a picture")
    with pytest.raises(
        InputError, match=f"(?s)skip_unreadable.*{first}: missing.*{last}: not an image"
    ):
        dumped(model, loose, tmp_path / "out", *SMALL)
    rest = dumped(model, loose, tmp_path / "out", *SMALL, "inputs.skip_unreadable=true")
    np.testing.assert_allclose(rest.scores, whole.scores[1:-1], atol=1e-6)
    assert (
        "2 unreadable images were skipped." in read_json(tmp_path / "out/provenance.json")["notes"]
    )


def test_copies_stay_on_one_side_and_training_receipts_on_none(model, loose, tmp_path):
    for number in range(1, 20):
        shutil.copy(loose / "synthetic-00000-0.jpg", loose / f"synthetic-{number:05}-0.jpg")
    shutil.copy(loose / "synthetic-00098-0.jpg", loose / "synthetic-00099-0.jpg")
    model_folder(model, trained_on=["synthetic-00050", "synthetic-00098", "elsewhere"])
    summary = split(dumped(model, loose, tmp_path / "dump"), config_of().split, tmp_path / "splits")
    sides = [
        set(Dataset.load(tmp_path / "splits" / name).rows["receipt_id"].to_pylist())
        for name in summary.sides
    ]
    copies = {f"synthetic-{number:05}" for number in range(20)}
    assert sorted(len(copies & side) for side in sides) == [0, 0, 20]
    assert (summary.trained_on.receipts, sum(map(len, sides))) == (3, 97)
    assert "Identical images" in summary.notes[0]

    manifest = pd.read_csv(loose / "manifest.csv")
    own = manifest.receipt_id.map(lambda name: "test" if name.endswith("7") else "validation")
    manifest.assign(split=own).to_csv(loose / "manifest.csv")
    with pytest.raises(InputError, match="share an identical image"):
        split(dumped(model, loose, tmp_path / "dump"), config_of().split, tmp_path / "splits")


def test_what_would_give_wrong_figures_is_refused(model, receipts, loose, tmp_path):
    def refused(message, **changes):
        with pytest.raises(InputError, match=message):
            dumped(model_folder(model, **changes), loose, tmp_path / "out")

    refused("no id matches exactly", trained_on=["SYNTHETIC-00001"])
    pd.read_csv(loose / "manifest.csv").assign(label="no").to_csv(loose / "manifest.csv")
    refused("sigmoid.*outputs: probabilities", target="net.Squashed", classes=["no", "yes"])
    shutil.copy(receipts / "images.zip", loose)
    shutil.copy(loose / "synthetic-00001-0.jpg", loose / "synthetic-00000-0.jpg")
    refused("different files of this name", classes=["no", *"abcd"])


@pytest.mark.parametrize("owner", ["model", "receipts"])
def test_a_linked_subfolder_is_refused(model, loose, tmp_path, owner):
    shutil.copytree(loose, tmp_path / "elsewhere")
    ({"model": model, "receipts": loose}[owner] / "part").symlink_to(tmp_path / "elsewhere")
    manifest = pd.read_csv(loose / "manifest.csv")
    manifest.assign(image="part/" + manifest.image).to_csv(loose / "manifest.csv")
    with pytest.raises(InputError, match="part is a link to a folder"):
        dumped(model, loose, tmp_path / "out")


def test_threads_change_no_byte_of_a_dump(model, receipts, tmp_path):
    def written(threads):
        out = tmp_path / str(threads) / "dump"
        dumped(model, receipts, out, "engine.batch_size=8", f"engine.decode_threads={threads}")
        return {path.name: path.read_bytes() for path in out.iterdir()}

    assert written(4) == written(0)


@pytest.mark.parametrize(
    "name", ["C:/weights.pt", "C:weights.pt", "\\weights.pt", "..\\weights.pt"]
)
def test_weights_outside_the_folder_are_refused_as_windows_spells_them(tmp_path, name):
    folder = model_folder(tmp_path / "model", weights=name)
    (folder / "C:").mkdir()
    for place in (tmp_path / "weights.pt", folder / "C:/weights.pt", folder / "C:weights.pt"):
        place.write_bytes((folder / "weights.pt").read_bytes())
    with pytest.raises(InputError, match="inside the model folder"):
        load_model(folder)
