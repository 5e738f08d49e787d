"""A Hugging Face image classifier, with the label map and preprocessing of its own config."""

import json
import os
from collections import Counter
from pathlib import Path
from typing import Any

from PIL import Image

from demur.errors import require_extra
from demur.files import digest, file_digest
from demur.models.card import Card
from demur.models.formats import Network
from demur.models.formats.running import forward_on, pick_device
from demur.statistics.arrays import Array

FILES = ("config.json", "preprocessor_config.json", "model.safetensors")


def load(folder: Path, card: Card, device: str) -> Network:
    require_extra("huggingface", "transformers")
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    from huggingface_hub import hf_hub_download
    from transformers import AutoModelForImageClassification
    from transformers.models.auto.image_processing_auto import AutoImageProcessor

    outside, device = "", pick_device(device)
    if card.name:
        paths = [Path(hf_hub_download(card.name, name, revision=card.revision)) for name in FILES]
        folder, outside = paths[0].parent, digest([file_digest(path) for path in paths])
    local: dict[str, Any] = {"local_files_only": True, "trust_remote_code": False}
    # One backend everywhere, since torchvision's resizing differs from Pillow's.
    processor = AutoImageProcessor.from_pretrained(folder, backend="pil", **local)
    model, found = AutoModelForImageClassification.from_pretrained(
        folder, weights_only=True, output_loading_info=True, **local
    )
    if missing := sorted(found["missing_keys"]):
        raise ValueError(f"its weights lack {missing[0]}, so it is not a trained classifier")
    names = [str(model.config.id2label[index]) for index in range(model.config.num_labels)]
    uses = Counter(names)

    def prepare(image: Image.Image) -> Array:
        pixels: Array = processor(image.convert("RGB"), return_tensors="np")["pixel_values"][0]
        return pixels

    return Network(
        forward=forward_on(model.to(device).eval(), device),
        prepare=prepare,
        # ImageNet has two classes named crane.
        classes=[name if uses[name] == 1 else f"{name} ({i})" for i, name in enumerate(names)],
        preprocessing=json.loads((folder / FILES[1]).read_bytes()),
        device=device,
        outside_hash=outside,
    )
