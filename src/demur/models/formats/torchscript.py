"""A TorchScript file."""

from pathlib import Path

import torch

from demur.models.card import Card, file_in
from demur.models.formats import Network
from demur.models.formats.running import forward_on, pick_device
from demur.statistics.arrays import Array


def load(folder: Path, card: Card, device: str) -> Network:
    path, device = file_in(folder, card.weights, "weights"), pick_device(device)
    module = torch.jit.load(path, map_location=device)  # type: ignore[no-untyped-call]
    run = forward_on(module.eval(), device)

    def forward(batch: Array) -> Array:
        # The optimiser rewrites the graph after a few calls, so a resumed dump would differ.
        with torch.jit.optimized_execution(False):  # type: ignore[attr-defined]
            return run(batch)

    return Network.described_by(card, forward, device)
