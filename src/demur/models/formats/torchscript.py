"""A TorchScript file."""

from pathlib import Path
from typing import Any

import torch

from demur.models.card import Card, file_in
from demur.models.formats import Network
from demur.models.formats.running import forward_on, pick_device
from demur.models.formats.training import captured_in_training, training_step
from demur.statistics.arrays import Array

# Where each operation takes its rate or running mean, and its training flag.
MODAL = {
    "aten::dropout": ("p", 1, 2),
    "aten::dropout_": ("p", 1, 2),
    "aten::feature_dropout": ("p", 1, 2),
    "aten::batch_norm": ("running_mean", 3, 5),
}


def _refuse_training_trace(path: Path, module: Any) -> None:
    """A scripted module asks for its mode as it runs, but a traced one has it as a constant."""
    for node in module.inlined_graph.nodes():
        if node.kind() in MODAL:
            (name, at, flag), inputs = MODAL[node.kind()], list(node.inputs())
            value = inputs[at].toIValue()
            if name == "running_mean" and inputs[at].node().kind() != "prim::Constant":
                value = "tracked"
            given = {name: value, "train": inputs[flag].toIValue() is True}
            if step := training_step(node.kind(), given, name == "p"):
                raise captured_in_training(path, "traced", step)


def load(folder: Path, card: Card, device: str) -> Network:
    path, device = file_in(folder, card.weights, "weights"), pick_device(device)
    module = torch.jit.load(path, map_location=device)  # type: ignore[no-untyped-call]
    _refuse_training_trace(path, module)
    run = forward_on(module.eval(), device)

    def forward(batch: Array) -> Array:
        # The optimiser rewrites the graph after a few calls, so a resumed dump would differ.
        with torch.jit.optimized_execution(False):  # type: ignore[attr-defined]
            return run(batch)

    return Network.described_by(card, forward, device)
