"""The weights in a checkpoint, as training loops save them. Nothing is ever unpickled."""

import pickle
import re
import shlex
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file

from demur.errors import InputError, listing

USUAL_KEYS = ("state_dict", "model_state_dict", "model", "model_state", "net", "weights")
# What a training wrapper holds beside the network, such as the class weights of its loss.
NOT_THE_NETWORK = re.compile(r"[^.]*(loss|criterion|metric|n_averaged)", re.IGNORECASE)
State = dict[str, torch.Tensor]


def _conversion(path: Path) -> str:
    code = (
        "import sys, torch; c = torch.load(sys.argv[1], 'cpu', weights_only=False); "
        f"c = next((c[k] for k in {USUAL_KEYS[:3]} if isinstance(c, dict) and k in c), c); "
        "torch.save(c if isinstance(c, dict) else c.state_dict(), sys.argv[2])"
    )
    paths = shlex.join([path.as_posix(), path.with_name(f"{path.stem}-weights.pt").as_posix()])
    return f'python -c "{code}" {paths}'


def read_checkpoint(path: Path) -> Any:
    try:
        if path.suffix == ".safetensors":
            return load_file(path)
        return torch.load(path, "cpu", weights_only=True)
    except pickle.UnpicklingError:
        raise InputError(
            f"{path} is not a file of tensors alone, and demur never unpickles objects. If it is "
            "whole and you trust it, convert it with this line, run where the model's code is, "
            f"and use the new file:\n  {_conversion(path)}"
        ) from None


def _is_state(value: Any) -> bool:
    if not (isinstance(value, Mapping) and all(isinstance(key, str) for key in value)):
        return False
    tensors = [each for key, each in value.items() if not key.endswith("_extra_state")]
    return bool(tensors) and all(isinstance(each, torch.Tensor) for each in tensors)


def sets_of_weights(checkpoint: Any) -> list[str]:
    """The keys that the model's weights may be under: the usual one, or else all that hold any."""
    held = checkpoint if isinstance(checkpoint, Mapping) else {}
    keys = [key for key, value in held.items() if _is_state(value)]
    return [key for key in USUAL_KEYS if key in keys][:1] or keys


def weights_in(checkpoint: Any, key: str | None, path: Path) -> State:
    """`key` is the user's choice, where a checkpoint holds several sets of weights."""
    held, keys = checkpoint if isinstance(checkpoint, Mapping) else {}, sets_of_weights(checkpoint)
    if key is None and len(keys) > 1:
        raise InputError(
            f"{path} holds weights under {listing(keys)}. Name one as weights_key in model.yaml."
        )
    key = key or next(iter(keys), None)
    state = held.get(key) if key else held
    if not _is_state(state):
        raise InputError(
            f"{path} holds {listing(held) or f'a {type(checkpoint).__name__}'}, but no weights"
            f"{f' under {key!r}' if key else ''}. Save model.state_dict() with torch.save."
        )
    return dict(state or {})


def without_wrappers(state: State, wanted: Collection[str]) -> State:
    """Drop what DataParallel, torch.compile or Lightning put in front of every name."""
    if set(state) == set(wanted):
        return state
    inner = {
        name.replace("_orig_mod.", ""): tensor
        for name, tensor in state.items()
        if name in wanted or not NOT_THE_NETWORK.match(name)
    }
    while inner.keys().isdisjoint(wanted):
        heads = {name.partition(".")[0] for name in inner}
        if len(heads) != 1 or not all("." in name for name in inner):
            return state
        inner = {name.partition(".")[2]: tensor for name, tensor in inner.items()}
    return inner
