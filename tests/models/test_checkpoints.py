"""From what a training loop leaves behind to a model that runs."""

import argparse
import re
import shlex
import subprocess
import sys

import numpy as np
import pytest
import torch
import yaml
from PIL import Image

from demur import InputError
from demur.demo.paper import CLASSES
from demur.models import load_model
from demur.pipeline.init import init
from tests.models.folders import logits_of, model_folder, network
from tests.samples import demur_says

NET = """
from torch import nn
from layers import block

class Net(nn.Module):
    def __init__(self, num_classes=10, width=4):
        super().__init__()
        self.body, self.head = block(width), nn.Linear(width, num_classes)

    def forward(self, images):
        return self.head(self.body(images).mean((2, 3)))
"""
LAYERS = "from torch import nn\nblock = lambda width: nn.Conv2d(1, width, 3)\n"


def behind(prefix, state):
    return {prefix + name: tensor for name, tensor in state.items()}


SAVINGS = {
    "state_dict": lambda state: {"epoch": 3, "state_dict": state, "optimizer": {"state": {}}},
    "model_state_dict": lambda state: {"loss": torch.ones(1), "model_state_dict": state},
    "any one key": lambda state: {"epoch": 3, "net_g": state},
    "data parallel": lambda state: behind("module.", state),
    "compiled and parallel": lambda state: {"model": behind("module._orig_mod.", state)},
    "lightning": lambda state: {
        "state_dict": behind("model.", state) | {"criterion.weight": torch.ones(5)}
    },
}


@pytest.mark.parametrize("name", SAVINGS)
def test_checkpoints_load_as_their_weights(model, receipts, name):
    expected = logits_of(model, receipts)
    torch.save(SAVINGS[name](network().state_dict()), model / "weights.pt")
    np.testing.assert_array_equal(logits_of(model, receipts), expected)


def test_weights_are_never_guessed_or_dropped(model, receipts):
    expected, state = logits_of(model_folder(model, seed=1), receipts), network().state_dict()
    torch.save(behind("body.", state) | {"head.weight": torch.ones(5)}, model / "weights.pt")
    with pytest.raises(InputError, match="cannot be loaded"):
        load_model(model)
    torch.save({"student": state, "teacher": network(1).state_dict()}, model / "two.pt")
    with pytest.raises(InputError, match=r"'student', 'teacher'.*weights_key"):
        load_model(model_folder(model, weights="two.pt"))
    model_folder(model, weights="two.pt", weights_key="teacher")
    np.testing.assert_array_equal(logits_of(model, receipts), expected)


@pytest.mark.workflow
def test_the_line_that_converts_a_pickled_checkpoint_works(model, receipts):
    expected = logits_of(model, receipts)
    torch.save({"args": argparse.Namespace(), "model": network()}, model / "weights.pt")
    with pytest.raises(InputError, match="never unpickles") as refusal:
        load_model(model)
    _, *words = shlex.split(str(refusal.value).splitlines()[-1])
    subprocess.run([sys.executable, *words], check=True)
    model_folder(model, weights="weights-weights.pt")
    np.testing.assert_array_equal(logits_of(model, receipts), expected)


@pytest.fixture
def training(tmp_path):
    (folder := tmp_path / "training/runs").mkdir(parents=True)
    (folder.parent / "net.py").write_text(NET)
    (folder.parent / "layers.py").write_text(LAYERS)
    (folder.parent / "train.py").write_text("raise SystemExit('training must not start')")
    (folder.parent / "config.json").write_text('{"lr": 0.1}')
    parts = {"body": torch.nn.Conv2d(1, 4, 3), "head": torch.nn.Linear(4, len(CLASSES))}
    state = behind("module.", torch.nn.ModuleDict(parts).state_dict())
    indices = {name: index for index, name in reversed([*enumerate(CLASSES)])}
    for name in ("best.pt", "last.pt"):
        torch.save({"epoch": 9, "state_dict": state, "class_to_idx": indices}, folder / name)
    return folder.parent


@pytest.mark.parametrize("given", ["runs/best.pt", "."])
def test_init_drafts_all_that_can_be_known(training, receipts, tmp_path, given):
    *_, said = init(project := tmp_path / "study", training / given, receipts)
    folder = project / yaml.safe_load((project / "params.yaml").read_text())["model"]
    assert folder == (training if given == "." else project / "model")
    lines = (folder / "model.yaml").read_text().splitlines()
    asked = {key: int(number) for number, key in re.findall(r"line (\d+): (\w+)", said)}
    assert list(asked) == ["height", "width", "mean", "std"]
    with pytest.raises(InputError, match=f"height .line {asked['height']}.*Fill"):
        load_model(folder)
    for number, value in zip(asked.values(), ("48", "32", "[0]", "[1]"), strict=True):
        lines[number - 1] = lines[number - 1].replace("???", value)
    (folder / "model.yaml").write_text("\n".join(lines))
    assert load_model(folder).network.classes == list(CLASSES)
    assert logits_of(folder, receipts).shape == (7, 5)


def test_init_makes_nothing_from_a_file_that_it_cannot_read(tmp_path, receipts):
    torch.save(network(), tmp_path / "whole.pt")
    (tmp_path / "cut.pt").write_bytes((tmp_path / "whole.pt").read_bytes()[:900])
    for name, message in (("whole.pt", "python -c"), ("cut.pt", "cannot be read as a model")):
        with pytest.raises(InputError, match=message):
            init(tmp_path / "study", tmp_path / name, receipts)
    assert not (tmp_path / "study").exists()


def test_init_leaves_a_model_folder_alone(model, receipts, tmp_path):
    revision = load_model(model).revision
    (said,) = init(tmp_path / "study", model, receipts)
    assert "outside its folder" in said
    assert load_model(model).revision == revision


@pytest.mark.workflow
def test_init_tells_saved_graphs_by_their_content(tmp_path, receipts):
    example = (torch.zeros(2, 1, 48, 32),)
    torch.export.save(torch.export.export(network(), example), tmp_path / "export.pt2")
    torch.jit.trace(network(), example).save(tmp_path / "torchscript.pt")
    for path, height in (("export.pt2", 48), ("torchscript.pt", "???")):
        init(project := tmp_path / path.partition(".")[0], tmp_path / path, receipts)
        card = yaml.safe_load(text := (project / "model/model.yaml").read_text())
        steps = card["preprocessing"]
        assert (card["format"], steps["height"], steps["colour"]) == (project.name, height, "grey")
        assert "5 outputs" in text


@pytest.mark.parametrize(
    ("fault", "named"),
    [("no such class", "bakery"), ("a stray picture", "stray.jpg"), ("a column", "label")],
)
def test_init_refuses_a_layout_whether_or_not_the_classes_are_known(
    training, tmp_path, fault, named
):
    for number, name in enumerate(["cafe", "fuel"]):
        (tmp_path / "data" / name).mkdir(parents=True)
        Image.new("L", (9, 9), number).save(tmp_path / "data" / name / "1.jpg")
    weights = training / "runs/best.pt"
    if fault == "no such class":
        (tmp_path / "data/cafe").rename(tmp_path / "data/bakery")
    else:
        torch.save(torch.load(weights)["state_dict"], weights)
        if fault == "a stray picture":
            Image.new("L", (9, 9), 99).save(tmp_path / "data/stray.jpg")
        else:
            (tmp_path / "data/manifest.csv").write_text("image,receipt_id\ncafe/1.jpg,1\n")
    said = demur_says("init", tmp_path / "s", "--model", weights, "--receipts", tmp_path / "data")
    assert (said.status, (tmp_path / "s").exists()) == (2, False)
    assert named in said.err
