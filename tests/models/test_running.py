"""A model must be run as it was validated, or the user must hear of it."""

import io
import json
from concurrent.futures import ThreadPoolExecutor
from threading import Event

import numpy as np
import onnx
import pandas as pd
import pytest
import torch
import yaml
from onnx import TensorProto, helper, numpy_helper
from PIL import Image
from torch import nn

from demur import InputError
from demur.inputs.quality import MEASURES
from demur.models import decide_images, load_model
from demur.models.card import read_card
from demur.models.checks import accuracy_warnings
from demur.models.formats.running import forward_on, pick_device
from demur.models.preprocessing import Preprocessing
from demur.pipeline.init import init
from tests.models.folders import dumped, model_folder
from tests.samples import bundle_of, demur_says, read_json

NOISE = np.random.default_rng(0).integers(256, size=(301, 203, 3), dtype=np.uint8)
WEIGHTS = np.random.default_rng(1).standard_normal((6 * 4 * 3, 5)).astype("f4")


@pytest.mark.parametrize("pixels", [NOISE, NOISE.swapaxes(0, 1)])
def test_resize_then_crop(pixels):
    image, tall = Image.fromarray(pixels), len(pixels) == 301
    scaled = np.asarray(image.resize((256, 379) if tall else (379, 256), Image.BILINEAR))
    expected = scaled[78:302, 16:240] if tall else scaled[16:240, 78:302]
    steps = Preprocessing(height=224, width=224, resize="crop", shorter_side=256)
    np.testing.assert_allclose(255 * steps(image).transpose(1, 2, 0), expected, atol=1.001)


def test_later_keys_leave_what_records_declare_as_it_was():
    assert list(Preprocessing(height=1, width=1).declared) == [
        *("height", "width", "colour", "resize", "interpolation", "mean", "std")
    ]
    assert Preprocessing(height=1, width=1, pixels="bytes").declared["pixels"] == "bytes"


@pytest.fixture
def keras_style(tmp_path):
    """An ONNX file that takes bytes with the channels last, and keeps its weights beside it."""
    nodes = [
        helper.make_node("Cast", ["image"], ["pixels"], to=TensorProto.FLOAT),
        helper.make_node("Flatten", ["pixels"], ["flat"]),
        helper.make_node("MatMul", ["flat", "weights"], ["logits"]),
    ]
    image = helper.make_tensor_value_info("image", TensorProto.UINT8, ["n", 6, 4, 3])
    logits = helper.make_tensor_value_info("logits", TensorProto.FLOAT, ["n", 5])
    weights = numpy_helper.from_array(WEIGHTS, "weights")
    graph = helper.make_graph(nodes, "net", [image], [logits], [weights])
    made = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=9)
    helper.set_model_props(made, {"names": str(dict(enumerate(["No", "010", *"cde"])))})
    onnx.save(made, tmp_path / "w.onnx", save_as_external_data=True, location="tensors.bin")
    return tmp_path / "w.onnx"


def test_onnx_with_bytes_and_channels_last_runs_from_its_draft(keras_style, receipts, tmp_path):
    init(tmp_path / "study", keras_style, receipts)
    model = load_model(folder := tmp_path / "study/model")
    assert model.network.classes == ["No", "010", *"cde"]
    logits = model.logits([model.network.prepare(Image.fromarray(NOISE[:6, :4]))])
    np.testing.assert_allclose(logits[0], NOISE[:6, :4].ravel() @ WEIGHTS, atol=0.01)
    card = (folder / "model.yaml").read_text()
    for line in ("layout: channels_last", "pixels: bytes"):
        (folder / "model.yaml").write_text(card.replace(line, ""))
        with pytest.raises(InputError, match=f"set `{line}`"):
            load_model(folder)


@pytest.mark.parametrize("device", ["gpu", "cuda", "cuda:1", "mps", "cpu0"])
def test_a_device_that_is_not_there_is_an_error(model, keras_style, device):
    if pick_device("auto") != "cpu":
        pytest.skip("there is a GPU")
    for changes in ({}, {"format": "onnx", "weights": keras_style.name}):
        with pytest.raises(InputError, match=f"engine.device is '{device}'"):
            load_model(model_folder(keras_style.parent, **changes), device)


def test_reduced_precision_is_off_while_the_model_runs_and_then_restored():
    def switches():
        return torch.backends.cuda.matmul.allow_tf32, torch.backends.cudnn.allow_tf32

    class Spy(nn.Module):
        def forward(self, _):
            return torch.tensor(switches())

    torch.set_float32_matmul_precision("high")
    try:
        assert forward_on(Spy(), "cpu")(np.zeros(1, "f4")).tolist() == [0, 0]
        assert switches() == (True, True)
    finally:
        torch.set_float32_matmul_precision("highest")


def test_a_thread_that_ends_leaves_full_precision_on_for_another():
    first_in, second_in, first_out = Event(), Event(), Event()

    class Overlapping(nn.Module):
        def forward(self, is_second):
            (second_in if is_second else first_in).set()
            assert (first_out if is_second else second_in).wait(60)
            return torch.tensor([torch.backends.cudnn.allow_tf32])

    forward = forward_on(Overlapping(), "cpu")
    with ThreadPoolExecutor(2) as pool:
        first = pool.submit(forward, np.zeros(1, "f4"))
        first.add_done_callback(lambda _: first_out.set())
        first_in.wait(60)
        assert pool.submit(forward, np.ones(1, "f4")).result().tolist() == [0]
    assert torch.backends.cudnn.allow_tf32


class Frozen(nn.Module):
    def __init__(self, layer):
        super().__init__()
        self.layer = layer

    def forward(self, images):
        with torch.no_grad():
            return self.layer(images)


class Attention(nn.Module):
    def forward(self, x):
        return nn.functional.scaled_dot_product_attention(x, x, x, dropout_p=0.2 * self.training)


@pytest.mark.parametrize(
    ("layer", "differs", "lowered"),
    [
        (nn.Dropout(0.3), True, False),
        (nn.Dropout(0.0), False, False),
        (nn.Dropout2d(0.3), True, True),
        (Frozen(nn.Dropout(0.3)), True, False),
        (Attention(), True, False),
        (nn.BatchNorm2d(1), True, True),
        (nn.BatchNorm2d(1, track_running_stats=False), False, False),
        (nn.InstanceNorm2d(1), False, True),
        (nn.InstanceNorm2d(1, track_running_stats=True), True, False),
    ],
    ids=lambda value: type(value).__name__ if isinstance(value, nn.Module) else None,
)
@pytest.mark.workflow
def test_an_export_is_refused_exactly_when_training_mode_changes_it(model, layer, differs, lowered):
    model_folder(model, format="export", weights="w.pt2")
    for training in (True, False):
        program = torch.export.export(layer.train(training), (torch.zeros(2, 1, 4, 4),))
        torch.export.save(program.run_decompositions() if lowered else program, model / "w.pt2")
        if training and differs:
            with pytest.raises(InputError, match="training mode"):
                load_model(model)
        else:
            by_batch = isinstance(layer, nn.BatchNorm2d) and not layer.track_running_stats
            assert bool(load_model(model).network.warnings) == by_batch


@pytest.mark.parametrize("layer", [nn.Dropout(0.3), nn.BatchNorm2d(1)])
def test_a_trace_made_while_training_is_refused(model, layer):
    model_folder(model, format="torchscript", weights="w.ts")
    example = torch.zeros(2, 1, 4, 4)
    torch.jit.trace(layer.eval(), example).save(model / "w.ts")
    load_model(model)
    torch.jit.trace(layer.train(), example, check_trace=False).save(model / "w.ts")
    with pytest.raises(InputError, match="traced in training mode"):
        load_model(model)


def test_a_sigmoid_on_each_class_is_refused_but_small_logits_are_not(model, receipts, tmp_path):
    with pytest.raises(InputError, match="ends in a sigmoid"):
        dumped(model_folder(model, target="net.Sigmoids"), receipts, tmp_path / "out")
    logits = dumped(model_folder(model, target="net.Timid"), receipts, tmp_path / "out").scores
    assert 0 < logits.min() < logits.max() < 1


def test_a_dump_far_below_the_expected_accuracy_gets_a_warning(model, receipts, tmp_path, capsys):
    dumped(model_folder(model, expected_accuracy=0.95), receipts, tmp_path / "out")
    warnings = read_json(tmp_path / "out/provenance.json")["warnings"]
    assert "expected_accuracy of 95.0%" in warnings[0]
    assert warnings[0] in capsys.readouterr().err
    for right, count, warned in ((0.94, 10**5, False), (0.9, 50, False), (0.9, 1000, True)):
        found = accuracy_warnings(np.arange(count) < right * count, count, load_model(model))
        assert bool(found) == warned


def test_a_manifests_own_quality_column_stays_apart(model, loose, tmp_path):
    manifest = pd.read_csv(loose / "manifest.csv").assign(**{MEASURES[0]: 7, "quality_ink": 1.5})
    manifest.to_csv(loose / "manifest.csv", index=False)
    data = dumped(model, loose, tmp_path / "out")
    assert (list(data.quality), data.rows[f"own_{MEASURES[0]}"][0].as_py()) == ([*MEASURES], "7")


def test_class_names_among_a_modules_arguments_stay_as_typed(model):
    card = yaml.safe_load((model / "model.yaml").read_text())
    rest = yaml.safe_dump({key: card[key] for key in ("preprocessing", "weights")})
    start = f"{rest}classes: [No, 010]\nmodule:\n  _target_: net.Net\n  bias: no\n"
    (model / "model.yaml").write_text(f"{start}  names: [No, 010]\n")
    assert list(read_card(model).module.values())[1:] == [False, ["No", "010"]]
    (model / "model.yaml").write_text(f"{start}  background: 010\n")
    with pytest.raises(InputError, match="reads 010 as 8"):
        read_card(model)


def test_paths_bytes_and_pictures_give_the_same_records(model, loose, tmp_path):
    loaded, path = load_model(model), loose / "synthetic-00000-0.jpg"
    declared = {"model_revision": loaded.revision, "preprocessing": loaded.network.preprocessing}
    bundle = bundle_of(classes=loaded.network.classes, threshold=0.0, **declared)
    images = [path, path.read_bytes(), Image.open(io.BytesIO(path.read_bytes())), b"broken"]
    decisions = decide_images(bundle, loaded, images, receipt_ids=[*"abcd"], sources=[*"wxyz"])
    assert [each.decision for each in decisions] == ["accept"] * 3 + ["reject"]
    np.testing.assert_allclose(decisions.confidence[:3], decisions.confidence[0], atol=1e-6)
    assert len(decide_images(bundle, loaded, path.read_bytes())) == 1
    assert {*MEASURES, "source"} <= decisions.records[0].keys()
    bundle.save(tmp_path / "bundle.json")
    (tmp_path / "r.jsonl").write_text("\n".join(map(json.dumps, decisions.records)))
    pd.DataFrame(decisions.records).to_parquet(tmp_path / "r.parquet")
    for name in ("r.jsonl", "r.parquet"):
        rows = demur_says("decide", tmp_path / "bundle.json", tmp_path / name).rows
        assert [row["decision"] for row in rows] == [each.decision for each in decisions]
        assert [float(row["confidence"]) for row in rows[:3]] == decisions.confidence[:3].tolist()
    with pytest.raises(InputError, match="fromarray"):
        decide_images(bundle, loaded, [NOISE])
