import shutil

import numpy as np
import pytest
import torch
from safetensors.torch import save_file

from demur import InputError
from demur.inputs.images import decode
from demur.inputs.receipts import ImageStore
from demur.models import load_model
from tests.models.folders import NAMES, logits_of, model_folder, network

EXAMPLE, ANY_BATCH = (torch.zeros(2, 1, 48, 32),), ({0: torch.export.Dim("batch")},)
SAVERS = {
    "torch w.safetensors": lambda net, path: save_file(net.state_dict(), path),
    "export any.pt2": lambda net, path: torch.export.save(
        torch.export.export(net, EXAMPLE, dynamic_shapes=ANY_BATCH), path
    ),
    "export two.pt2": lambda net, path: torch.export.save(torch.export.export(net, EXAMPLE), path),
    "torchscript w.ts": lambda net, path: torch.jit.script(net.train()).save(path),
    "onnx w.onnx": lambda net, path: torch.onnx.export(
        net, EXAMPLE, path, dynamic_shapes=ANY_BATCH, verbose=False
    ),
}


@pytest.mark.parametrize("saver", SAVERS)
@pytest.mark.workflow
def test_the_same_weights_give_the_same_logits(model, receipts, saver):
    images = [decode(ImageStore(receipts).read(name)).resize((32, 48), 2) for name in NAMES]
    expected = network()(torch.tensor(np.stack(images)[:, None] / np.float32(255))).detach()
    np.testing.assert_allclose(logits_of(model, receipts), expected, atol=1e-6)
    kind, weights = saver.split()
    SAVERS[saver](network(), model_folder(model, format=kind, weights=weights) / weights)
    np.testing.assert_allclose(logits_of(model, receipts), expected, atol=1e-4)


@pytest.mark.workflow
def test_hugging_face_by_name_and_by_folder(tmp_path, receipts):
    from transformers import AutoModelForImageClassification, ConvNextImageProcessorPil

    name = "microsoft/resnet-50"
    processor, theirs = (
        ConvNextImageProcessorPil.from_pretrained(name),
        AutoModelForImageClassification.from_pretrained(name),
    )
    images = [decode(ImageStore(receipts).read(each)).convert("RGB") for each in NAMES]
    with torch.no_grad():
        expected = theirs(**processor(images, return_tensors="pt")).logits
    (tmp_path / "model.yaml").write_text(f"format: huggingface\nname: {name}\n")
    for part in (processor, theirs):
        part.save_pretrained(tmp_path / "saved")
    for folder in (tmp_path, tmp_path / "saved"):
        np.testing.assert_allclose(logits_of(folder, receipts), expected, atol=1e-4)
    loaded = load_model(tmp_path).network
    assert (loaded.classes[1], len(set(loaded.classes))) == (theirs.config.id2label[1], 1000)
    assert loaded.preprocessing["image_mean"] == list(processor.image_mean)


@pytest.mark.workflow
def test_sharded_half_precision_weights_run_in_float32(tmp_path, receipts, monkeypatch):
    import huggingface_hub
    import transformers

    sizes = {"embedding_size": 8, "hidden_sizes": [8, 8], "depths": [1, 1], "num_labels": 3}
    theirs = transformers.ResNetForImageClassification(transformers.ResNetConfig(**sizes)).eval()
    processor = transformers.ConvNextImageProcessorPil(size={"shortest_edge": 32})
    theirs.bfloat16().save_pretrained(hub := tmp_path / "hub", max_shard_size=2000)
    processor.save_pretrained(hub)
    assert len(list(hub.glob("*.safetensors"))) > 1
    images = [decode(ImageStore(receipts).read(each)).convert("RGB") for each in NAMES]
    expected = theirs.float()(**processor(images, return_tensors="pt")).logits.detach()

    def download(name, file, revision):
        if not (hub / file).exists():
            raise huggingface_hub.errors.EntryNotFoundError(file)
        return hub / file

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    (folder := tmp_path / "named").mkdir()
    (folder / "model.yaml").write_text(card := "format: huggingface\nname: some/model\n")
    for each in (hub, folder):
        np.testing.assert_allclose(logits_of(each, receipts), expected, atol=1e-6)
    (folder / "model.yaml").write_text(card + "dtype: bfloat16\n")
    assert np.abs(logits_of(folder, receipts) - expected.numpy()).max() > 1e-5


@pytest.mark.workflow
def test_a_timm_model_by_name(tmp_path, receipts):
    timm, name = pytest.importorskip("timm"), "timm/resnet18.a1_in1k"
    theirs = timm.create_model(f"hf-hub:{name}", pretrained=True).eval()
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(theirs))
    images = [transform(decode(ImageStore(receipts).read(each)).convert("RGB")) for each in NAMES]
    (tmp_path / "model.yaml").write_text(f"format: huggingface\nname: {name}\n")
    expected = theirs(torch.stack(images)).detach()
    np.testing.assert_allclose(logits_of(tmp_path, receipts), expected, atol=1e-4)
    assert len(set(load_model(tmp_path).network.classes)) == 1000


def test_the_revision_follows_the_content_alone(model, tmp_path):
    revision = load_model(model).revision
    (shutil.copytree(model, tmp_path / "copy") / ".DS_Store").write_text("x")
    assert load_model(tmp_path / "copy").revision == revision
    assert load_model(model_folder(model, seed=1)).revision != revision


def test_names_in_the_card_stay_as_typed(model):
    card = "classes: [no, 007, 1.10, on, null]\ntrained_on: [007]\n"
    rest = (model / "model.yaml").read_text().partition("module:")[2]
    (model / "model.yaml").write_text(f"{card}module:{rest}")
    loaded = load_model(model)
    assert (loaded.network.classes, loaded.trained_on) == (
        ["no", "007", "1.10", "on", "null"],
        {"007"},
    )


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"target": "net.Softmaxed"}, "ends in a softmax. Add the line `outputs: probabilities`"),
        ({"outputs": "probabilities"}, "Remove that line if they are logits"),
        ({"target": "net.Sigmoids", "outputs": "probabilities"}, "sigmoid on each class"),
        ({"classes": ["a", "b", "c"]}, r"shape \(5,\) an image, but its label map has 3"),
        ({"target": "net.Absent"}, "cannot be loaded"),
        ({"weights": "../weights.pt"}, "inside the model folder"),
        ({"preprocesing": {}}, "preprocesing is not a known key"),
        ({"preprocessing": {"height": 48, "width": 32}}, "failed on a batch.*preprocessing"),
    ],
)
def test_refusals(model, receipts, changes, message):
    with pytest.raises(InputError, match=message):
        logits_of(model_folder(model, **changes), receipts)


def test_a_pickled_module_is_not_unpickled(model):
    torch.save(network(), model / "weights.pt")
    with pytest.raises(InputError, match="never unpickles"):
        load_model(model)


def test_a_program_exported_while_training_is_refused(model):
    model_folder(model, format="export", weights="w.pt2")
    SAVERS["export two.pt2"](network().train(), model / "w.pt2")
    with pytest.raises(InputError, match="training mode"):
        load_model(model)


@pytest.mark.workflow
def test_onnx_with_external_data_behind_links(model, receipts, tmp_path):
    expected = logits_of(model, receipts)
    SAVERS["onnx w.onnx"](
        network(), model_folder(model, format="onnx", weights="w.onnx") / "w.onnx"
    )
    for name in ("w.onnx", "w.onnx.data"):
        (store := tmp_path / f"store of {name}").mkdir()
        (model / name).symlink_to((model / name).rename(store / "content"))
    np.testing.assert_allclose(logits_of(model, receipts), expected, atol=1e-4)


def test_probabilities_give_the_logits_from_before_the_last_layer(model, receipts):
    logits = logits_of(model, receipts)
    model_folder(model, target="net.Softmaxed", outputs="probabilities")
    expected = torch.tensor(logits).log_softmax(1)
    np.testing.assert_allclose(logits_of(model, receipts), expected, atol=1e-5)
    model_folder(model, target="net.Squashed", classes=["no", "yes"], outputs="probabilities")
    np.testing.assert_allclose(np.diff(logits_of(model, receipts)), logits[:, :1], atol=1e-5)
