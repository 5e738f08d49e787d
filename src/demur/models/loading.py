"""A model folder, loaded and held to its label map."""

import importlib
from collections.abc import Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

import numpy as np
from PIL import Image

from demur.errors import InputError, require_extra
from demur.files import digest, folder_digest
from demur.models.card import read_card, trained_receipts
from demur.models.formats import Network
from demur.statistics.arrays import Array, with_zero_column
from demur.statistics.misreading import SOFTMAX, misreading


def cause_of(error: BaseException) -> str:
    while error.__cause__:
        error = error.__cause__
    return f"{type(error).__name__}: {' '.join(str(error).split()):.600}"


@dataclass(frozen=True)
class Model:
    """A frozen model. `revision` is a hash of its folder's content."""

    folder: Path
    revision: str
    trained_on: set[str]
    network: Network
    expected_accuracy: float | None = None

    def logits(self, images: Sequence[Array] | Array, batch_size: int | None = None) -> Array:
        """Float32 logits of shape (len(images), classes). Short batches are padded with copies."""
        size = self.network.fixed_batch or batch_size or len(images)
        padded = [*images, *[images[-1]] * (-len(images) % size)]
        parts = [self._forward(padded[at : at + size]) for at in range(0, len(padded), size)]
        return np.concatenate(parts)[: len(images)]

    def leaves_unit_range(self) -> bool:
        """Whether some extreme input gives an output outside [0, 1], as no sigmoid would."""
        image = self.network.prepare(Image.linear_gradient("L"))
        noise = np.random.default_rng(0).standard_normal(image.shape, np.float32)
        outputs = self.logits([scale * each for scale in (-100, 100) for each in (image, noise)])
        return bool((outputs < 0).any() or (outputs > 1).any())

    def _forward(self, images: Sequence[Array]) -> Array:
        classes = len(self.network.classes)
        try:
            output = np.asarray(self.network.forward(np.stack(images)), np.float32)
        except Exception as error:  # the user's code can raise anything
            raise InputError(
                f"{self.folder}: the model failed on a batch of shape "
                f"{(len(images), *images[0].shape)} ({cause_of(error)}). "
                "Check the preprocessing in model.yaml and engine.batch_size. The model must "
                "return a tensor or a mapping with `logits`, and import nothing when called."
            ) from None
        if classes == 2 and output.shape in ((len(images),), (len(images), 1)):
            return with_zero_column(output)
        if output.shape != (len(images), classes):
            raise InputError(
                f"{self.folder}: the model gives outputs of shape {output.shape[1:]} an image, but "
                f"its label map has {classes} classes. List one class an output, in their order."
            )
        if misreading(output, "logit") == SOFTMAX:
            raise InputError(
                f"{self.folder}: the model's outputs are non-negative and sum to 1, so it ends in "
                "a softmax. Remove that last layer: calibration needs the raw logits."
            )
        return output


def _revision(content: str, outside: str) -> str:
    return digest([content, outside])[:16]


def load_model(folder: str | PathLike[str], device: str = "auto") -> Model:
    """Load a model folder. It can run code, so trust it as you would code."""
    path = Path(folder)
    card, content = read_card(path), folder_digest(path)
    if card.format != "onnx":
        require_extra("workflow", "torch", "safetensors")
    try:
        loader = importlib.import_module(f"demur.models.formats.{card.format}")
        network: Network = loader.load(path, card, device)
    except InputError:
        raise
    except Exception as error:  # the user's code can raise anything
        raise InputError(
            f"{path} cannot be loaded in the format {card.format} ({cause_of(error)}). "
            "Check that model.yaml describes these weights."
        ) from None
    revision = _revision(content, network.outside_hash)
    return Model(path, revision, trained_receipts(path, card), network, card.expected_accuracy)


def require_revision(folder: Path, revision: str) -> None:
    """Nothing of the folder is run for this, unless it names weights that lie on a hub."""
    on_hub = read_card(folder).name
    found = load_model(folder, "cpu").revision if on_hub else _revision(folder_digest(folder), "")
    if found != revision:
        raise InputError(
            f"{folder} holds the model revision {found}, but the policy was made for {revision}."
        )
