"""Running any torch module on numpy batches."""

from collections.abc import Mapping
from typing import Any

import torch

from demur.models.formats import Forward
from demur.statistics.arrays import Array


def pick_device(device: str) -> str:
    if device != "auto":
        return device
    return str(torch.accelerator.current_accelerator(check_available=True) or "cpu")


def forward_on(module: Any, device: str) -> Forward:
    """The module must already be on `device` and in eval mode."""
    weight = next((p for p in module.parameters() if p.is_floating_point()), torch.empty(0))

    def forward(batch: Array) -> Array:
        # TF32 and tuned convolutions would make a GPU's logits drift from a CPU's and between runs.
        exact = torch.backends.cudnn.flags(enabled=True, deterministic=True, allow_tf32=False)
        with torch.inference_mode(), exact:
            output = module(torch.from_numpy(batch).to(device, weight.dtype))
        if isinstance(output, Mapping):
            output = output["logits"]
        if isinstance(output, tuple | list):
            output = output[0]
        logits: Array = output.float().cpu().numpy()
        return logits

    return forward
