"""A torch module, built by Hydra, with a state dict or safetensors."""

import sys
from pathlib import Path

import torch
from hydra.utils import instantiate

from demur.files import digest, file_digest
from demur.models.card import Card, file_in
from demur.models.formats import Network
from demur.models.formats.checkpoint import read_checkpoint, weights_in, without_wrappers
from demur.models.formats.running import forward_on, pick_device
from demur.models.formats.training import BATCH_STATISTICS
from demur.models.own_code import importable


def _outside_code(module: torch.nn.Module) -> str:
    """A digest of the packages outside the model folder that define any part of the module."""
    kinds = {kind for part in module.modules() for kind in type(part).__mro__}
    names = {kind.__module__.partition(".")[0] for kind in kinds}
    files = []
    # The folder's own modules have left sys.modules, and the cache knows torch and demur itself.
    for name in sorted(names & sys.modules.keys() - {"torch", "demur", *sys.stdlib_module_names}):
        package = sys.modules[name]
        if folders := getattr(package, "__path__", None):
            files += [path for folder in folders for path in sorted(Path(folder).rglob("*.py"))]
        elif file := getattr(package, "__file__", None):
            files.append(Path(file))
    return digest([file_digest(path) for path in files])[:16] if files else ""


def load(folder: Path, card: Card, device: str) -> Network:
    path, device = file_in(folder, card.weights, "weights"), pick_device(device)
    with importable(folder):
        module = instantiate(card.module, _convert_="all")
    state = weights_in(read_checkpoint(path), card.weights_key, path)
    module.load_state_dict(without_wrappers(state, module.state_dict()))
    forward, outside = forward_on(module.to(device).eval(), device), _outside_code(module)
    norms = (part for part in module.modules() if "BatchNorm" in type(part).__name__)
    warnings = [BATCH_STATISTICS] * any(getattr(n, "running_mean", 0) is None for n in norms)
    return Network.described_by(card, forward, device, outside_code=outside, warnings=warnings)
