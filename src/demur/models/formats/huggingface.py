"""A Hugging Face image classifier, with the label map and preprocessing of its own config."""

import json
import os
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from demur.errors import require_extra
from demur.files import digest, file_digest
from demur.models.card import Card
from demur.models.formats import Network
from demur.models.formats.running import forward_on, pick_device
from demur.statistics.arrays import Array

CONFIG, PROCESSOR = "config.json", "preprocessor_config.json"
WEIGHTS = ("model.safetensors", "pytorch_model.bin")


def _is_timm(config: dict[str, Any]) -> bool:
    return "pretrained_cfg" in config


def _download(name: str, revision: str | None) -> list[Path]:
    """The files that make up a model on the hub, with its weights whole or in shards."""
    from huggingface_hub import hf_hub_download
    from huggingface_hub.errors import EntryNotFoundError

    def fetch(file: str) -> Path:
        return Path(hf_hub_download(name, file, revision=revision))

    paths = [fetch(CONFIG)]
    if not _is_timm(json.loads(paths[0].read_bytes())):
        paths.append(fetch(PROCESSOR))
    for file in (each for whole in WEIGHTS for each in (whole, f"{whole}.index.json")):
        try:
            paths.append(fetch(file))
        except EntryNotFoundError:
            continue
        if file.endswith(".json"):
            shards = json.loads(paths[-1].read_bytes())["weight_map"].values()
            paths += map(fetch, sorted(set(shards)))
        return paths
    raise ValueError(f"{name} has neither {' nor '.join(WEIGHTS)}, whole or in shards")


def load(folder: Path, card: Card, device: str) -> Network:
    require_extra("huggingface", "transformers")
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    outside, device = "", pick_device(device)
    if card.name:
        paths = _download(card.name, card.revision)
        folder, outside = paths[0].parent, digest([file_digest(path) for path in paths])
    config = json.loads((folder / CONFIG).read_bytes())
    if _is_timm(config):
        require_extra("timm", "timm")
        described = config["pretrained_cfg"]
    else:
        described = json.loads((folder / PROCESSOR).read_bytes())
    from transformers import AutoModelForImageClassification
    from transformers.models.auto.image_processing_auto import AutoImageProcessor

    local: dict[str, Any] = {"local_files_only": True, "trust_remote_code": False}
    # One backend everywhere, since torchvision's resizing differs from Pillow's.
    processor = AutoImageProcessor.from_pretrained(folder, backend="pil", **local)
    model, found = AutoModelForImageClassification.from_pretrained(
        folder, dtype=card.dtype or "float32", weights_only=True, output_loading_info=True, **local
    )
    if missing := sorted(found["missing_keys"]):
        raise ValueError(f"its weights lack {missing[0]}, so it is not a trained classifier")
    names = [str(model.config.id2label[index]) for index in range(model.config.num_labels)]
    uses = Counter(names)

    def prepare(image: Image.Image) -> Array:
        return np.asarray(processor(image.convert("RGB"), return_tensors="pt")["pixel_values"][0])

    return Network(
        forward=forward_on(model.to(device).eval(), device),
        prepare=prepare,
        # ImageNet has two classes named crane.
        classes=[name if uses[name] == 1 else f"{name} ({i})" for i, name in enumerate(names)],
        preprocessing=described,
        device_type=device.partition(":")[0],
        outside_hash=outside,
    )
