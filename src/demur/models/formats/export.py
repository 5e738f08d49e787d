"""A program saved by torch.export."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
from torch.export.passes import move_to_device_pass

from demur.models.card import Card, file_in
from demur.models.formats import Network
from demur.models.formats.running import forward_on, pick_device
from demur.models.formats.training import BATCH_STATISTICS, captured_in_training, training_step


def _operations(program: Any) -> Iterator[tuple[Any, dict[str, Any]]]:
    """Each operation with its arguments by name, also within blocks such as `no_grad`."""
    graphs = (m.graph for m in program.graph_module.modules() if hasattr(m, "graph"))
    for node in (node for graph in graphs for node in graph.nodes):
        if schema := getattr(node.target, "_schema", None):
            given = {a.name: a.default_value for a in schema.arguments if a.has_default_value()}
            given |= zip((a.name for a in schema.arguments), node.args, strict=False)
            yield node, given | dict(node.kwargs)


def _uses_batch_statistics(node: Any, given: dict[str, Any]) -> bool:
    """Instance norm is lowered to a batch norm on a batch of one."""
    if "batch_norm" not in str(node.target) or not given.get("training"):
        return False
    return str(given["input"].meta["val"].shape[0]) != "1"


def input_shape(program: Any) -> tuple[Any, ...]:
    image = program.graph_signature.user_inputs[0]
    return tuple(next(n for n in program.graph.nodes if n.name == image).meta["val"].shape)


def load(folder: Path, card: Card, device: str) -> Network:
    path, device = file_in(folder, card.weights, "weights"), pick_device(device)
    program = torch.export.load(path)
    operations = list(_operations(program))
    for node, given in operations:
        used = bool(node.users) or node.target._schema.is_mutable
        random = used and torch.Tag.nondeterministic_seeded in node.target.tags
        if step := training_step(str(node.target), given, random):
            raise captured_in_training(path, "exported", step)
    warnings = [BATCH_STATISTICS] * any(_uses_batch_statistics(*each) for each in operations)
    batch, module = input_shape(program)[0], move_to_device_pass(program, device).module()
    return Network.described_by(card, forward_on(module, device), device, batch, warnings=warnings)
