"""A program saved by torch.export."""

from pathlib import Path

import torch
from torch.export.passes import move_to_device_pass

from demur.errors import InputError
from demur.models.card import Card, file_in
from demur.models.formats import Network
from demur.models.formats.running import forward_on, pick_device


def _trains(node: torch.fx.Node) -> bool:
    schema = getattr(node.target, "_schema", None)
    given = dict(zip((a.name for a in schema.arguments), node.args, strict=False)) if schema else {}
    return bool(given.get("training") or (given.get("train") and given.get("p")))


def load(folder: Path, card: Card, device: str) -> Network:
    path, device = file_in(folder, card.weights, "weights"), pick_device(device)
    program = torch.export.load(path)
    if any(map(_trains, program.graph.nodes)):
        raise InputError(
            f"{path} was exported in training mode, which cannot be undone. "
            "Call model.eval() and export it again."
        )
    image = program.graph_signature.user_inputs[0]
    batch = next(node for node in program.graph.nodes if node.name == image).meta["val"].shape[0]
    module = move_to_device_pass(program, device).module()
    return Network.described_by(card, forward_on(module, device), device, batch)
