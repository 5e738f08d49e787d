"""An ONNX file, whose first input is the image and whose first output is the logits."""

import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

from demur.errors import require_extra
from demur.files import visible_files
from demur.models.card import Card, file_in
from demur.models.formats import Network
from demur.statistics.arrays import Array


def load(folder: Path, card: Card, device: str) -> Network:
    require_extra("onnx", "onnxruntime")
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    providers = ["CPUExecutionProvider"]
    available = "CUDAExecutionProvider" in onnxruntime.get_available_providers()
    if device.startswith("cuda") or (device == "auto" and available):
        providers.insert(0, "CUDAExecutionProvider")
    path = file_in(folder, card.weights, "weights")
    with TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        # ONNX Runtime refuses external data behind a link, which is how DVC can check files out.
        if any((folder / name).is_symlink() for name in visible_files(folder)):
            path = shutil.copytree(folder, Path(scratch) / "model") / path.relative_to(folder)
        session = onnxruntime.InferenceSession(path, providers=providers)
    used = "cuda" if "CUDAExecutionProvider" in session.get_providers() else "cpu"
    image = session.get_inputs()[0]
    dtype = "float16" if image.type == "tensor(float16)" else "float32"

    def forward(batch: Array) -> Array:
        logits: Array = session.run(None, {image.name: batch.astype(dtype, copy=False)})[0]
        return logits

    return Network.described_by(card, forward, used, image.shape[0])
