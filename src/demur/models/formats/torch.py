"""A torch module, built by Hydra, with a state dict or safetensors."""

import importlib
import pickle
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import torch
from hydra.utils import instantiate
from safetensors.torch import load_file

from demur.errors import InputError
from demur.models.card import Card, file_in
from demur.models.formats import Network
from demur.models.formats.running import forward_on, pick_device


@contextmanager
def _importable(folder: Path) -> Iterator[None]:
    """Code in the folder can be a `_target_`. Two model versions may use one module name."""
    root, before, bytecode = str(folder.resolve()), set(sys.modules), sys.dont_write_bytecode
    sys.path.insert(0, root)
    sys.dont_write_bytecode = True
    importlib.invalidate_caches()
    try:
        yield
    finally:
        sys.path.remove(root)
        sys.dont_write_bytecode = bytecode
        for name in set(sys.modules) - before:
            if str(vars(sys.modules[name]).get("__file__")).startswith(root):
                del sys.modules[name]


def load(folder: Path, card: Card, device: str) -> Network:
    path, device = file_in(folder, card.weights, "weights"), pick_device(device)
    with _importable(folder):
        module = instantiate(card.module, _convert_="all")
    try:
        safe = path.suffix == ".safetensors"
        state = load_file(path) if safe else torch.load(path, "cpu", weights_only=True)
    except pickle.UnpicklingError:
        raise InputError(
            f"{path} is not a file of tensors alone, and demur never unpickles objects. "
            "Check that it was fetched whole, and saved by torch.save(model.state_dict(), path)."
        ) from None
    module.load_state_dict(state)
    return Network.described_by(card, forward_on(module.to(device).eval(), device))
