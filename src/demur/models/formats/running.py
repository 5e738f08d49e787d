"""Running any torch module on numpy batches."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from threading import Lock
from typing import Any

import torch

from demur.models.formats import Forward, absent_device
from demur.statistics.arrays import Array


def pick_device(device: str) -> str:
    if device == "cpu":
        return device
    found = torch.accelerator.current_accelerator(check_available=True)
    if device == "auto":
        return str(found or "cpu")
    if found is None:
        raise absent_device(device, "torch finds no GPU here")
    kind, _, index = device.partition(":")
    count = torch.accelerator.device_count()
    if kind not in ("gpu", found.type) or index not in ("", *map(str, range(count))):
        raise absent_device(device, f"torch finds {count} of the type {found.type}, counted from 0")
    return f"{found.type}:{index}" if index else found.type


@contextmanager
def _exact_switches() -> Iterator[None]:
    """TF32 and tuned convolutions would make a GPU's logits drift from a CPU's and between runs.

    torch has old and new switches for this, and refuses to work while they disagree. So both are
    set, and the caller's are put back.
    """
    backends: Any = torch.backends
    cudnn, mkldnn = backends.cudnn, backends.mkldnn
    parts = (backends.cuda.matmul, cudnn.conv, cudnn.rnn, mkldnn.matmul, mkldnn.conv, mkldnn.rnn)
    with ExitStack() as restore:
        for part in parts:
            restore.callback(setattr, part, "fp32_precision", part.fp32_precision)
        for name in ("benchmark", "deterministic", "allow_tf32"):
            with suppress(RuntimeError):  # the caller's switches disagree already
                restore.callback(setattr, cudnn, name, getattr(cudnn, name))
        with suppress(RuntimeError):
            restore.callback(
                torch.set_float32_matmul_precision, torch.get_float32_matmul_precision()
            )
        cudnn.benchmark, cudnn.deterministic, cudnn.allow_tf32 = False, True, False
        torch.set_float32_matmul_precision("highest")
        for part in parts:
            part.fp32_precision = "ieee"
        yield


class _FullPrecision:
    """The switches are the whole process's, so they are put back when the last thread is done."""

    def __init__(self) -> None:
        self._lock, self._threads, self._switches = Lock(), 0, ExitStack()

    def __enter__(self) -> None:
        with self._lock:
            if not self._threads:
                self._switches.enter_context(_exact_switches())
            self._threads += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._threads -= 1
            if not self._threads:
                self._switches.close()


_FULL_PRECISION = _FullPrecision()


def forward_on(module: Any, device: str) -> Forward:
    """The module must already be on `device` and in eval mode."""
    weight = next((p for p in module.parameters() if p.is_floating_point()), torch.empty(0))

    def forward(batch: Array) -> Array:
        with torch.inference_mode(), _FULL_PRECISION:
            output = module(torch.from_numpy(batch).to(device, weight.dtype))
        if isinstance(output, Mapping):
            output = output["logits"]
        if isinstance(output, tuple | list):
            output = output[0]
        logits: Array = output.float().cpu().numpy()
        return logits

    return forward
