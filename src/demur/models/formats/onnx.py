"""An ONNX file, whose first input is the image and whose first output is the logits."""

import re
import shutil
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from demur.errors import InputError, require_extra
from demur.files import visible_files
from demur.models.card import Card, file_in
from demur.models.formats import Network, absent_device
from demur.models.preprocessing import Preprocessing
from demur.statistics.arrays import Array

CPU, CUDA = "CPUExecutionProvider", "CUDAExecutionProvider"
DTYPES = {"tensor(float16)": "float16", "tensor(double)": "float64", "tensor(uint8)": "uint8"}


def open_session(path: Path, device: str) -> Any:
    require_extra("onnx", "onnxruntime")
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    available = CUDA in onnxruntime.get_available_providers()
    asked = re.fullmatch(r"(?:gpu|cuda)(?::(\d+))?", device)
    if device not in ("auto", "cpu") and not (asked and available):
        raise absent_device(device, "this ONNX Runtime has no such device (it needs the GPU build)")
    providers: list[Any] = [CPU]
    if available and device != "cpu":
        # TF32 and tuned convolutions would make the logits drift from a CPU's and between runs.
        options = {"use_tf32": 0, "cudnn_conv_algo_search": "HEURISTIC"}
        providers.insert(0, (CUDA, {"device_id": int(asked[1] or 0) if asked else 0, **options}))
    session = onnxruntime.InferenceSession(path, providers=providers)
    # Left alone, ONNX Runtime moves to the CPU with a mere warning.
    session.disable_fallback()
    if asked and CUDA not in session.get_providers():
        raise absent_device(device, "ONNX Runtime could not start on it")
    return session


def takes_channels_last(shape: list[Any]) -> bool:
    return len(shape) == 4 and shape[3] in (1, 3) and shape[1] not in (1, 3)


def _check_input(path: Path, image: Any, steps: Preprocessing) -> None:
    remedy, plain = None, steps.pixels == "bytes" and {*steps.mean} == {0} and {*steps.std} == {1}
    if takes_channels_last(image.shape) and steps.layout != "channels_last":
        remedy = "set `layout: channels_last`"
    elif DTYPES.get(image.type) == "uint8" and not plain:
        remedy = "set `pixels: bytes` and leave out mean and std"
    if remedy:
        raise InputError(
            f"{path} takes a {image.type} of shape {image.shape}. Under preprocessing in "
            f"model.yaml, {remedy}."
        )


def load(folder: Path, card: Card, device: str) -> Network:
    path = readable = file_in(folder, card.weights, "weights")
    with TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        # ONNX Runtime refuses external data behind a link, which is how DVC can check files out.
        if any((folder / name).is_symlink() for name in visible_files(folder)):
            readable = shutil.copytree(folder, Path(scratch) / "model") / path.relative_to(folder)
        session = open_session(readable, device)
    used, image = "cuda" if CUDA in session.get_providers() else "cpu", session.get_inputs()[0]
    assert card.preprocessing  # the card has checked this
    _check_input(path, image, card.preprocessing)
    dtype = DTYPES.get(image.type, "float32")

    def forward(batch: Array) -> Array:
        logits: Array = session.run(None, {image.name: batch.astype(dtype, copy=False)})[0]
        return logits

    return Network.described_by(card, forward, used, image.shape[0])
