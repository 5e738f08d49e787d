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
from demur.statistics.misreading import SOFTMAX, are_probabilities, misreading
from demur.statistics.softmax import with_complement

SAY_PROBABILITIES = (
    "Add the line `outputs: probabilities` to model.yaml, or remove that last layer."
)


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
    gives_probabilities: bool = False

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
        lone = classes == 2 and output.shape in ((len(images),), (len(images), 1))
        if not lone and output.shape != (len(images), classes):
            raise InputError(
                f"{self.folder}: the model gives outputs of shape {output.shape[1:]} an image, but "
                f"its label map has {classes} classes. List one class an output, in their order."
            )
        if self.gives_probabilities:
            return self._from_probabilities(output.reshape(len(images), -1))
        if lone:
            return with_zero_column(output)
        if misreading(output, "logit") == SOFTMAX:
            raise InputError(
                f"{self.folder}: the model's outputs are non-negative and sum to 1, so it ends in "
                f"a softmax. {SAY_PROBABILITIES}"
            )
        return output

    def _from_probabilities(self, output: Array) -> Array:
        """A probability that was rounded to 0 gets the least that float32 could have shown."""
        lone, number = output.shape[1] == 1, np.finfo(np.float32)
        both = with_complement(output) if lone else output
        if (odd := np.isfinite(both).all(axis=1) & ~are_probabilities(both)).any():
            raise InputError(
                f"{self.folder}: model.yaml says `outputs: probabilities`, but an image's outputs "
                f"run from {output[odd][0].min():g} and sum to {output[odd][0].sum():g}. Remove "
                "that line if they are logits. A sigmoid on each class must be taken off the model."
            )
        least = np.array([number.epsneg / 2, number.tiny]) if lone else number.tiny
        return np.log(np.maximum(both, least), dtype=np.float32)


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
    trained_on, squashed = trained_receipts(path, card), card.outputs == "probabilities"
    return Model(path, revision, trained_on, network, card.expected_accuracy, squashed)


def require_revision(folder: Path, revision: str) -> None:
    """Nothing of the folder is run for this, unless it names weights that lie on a hub."""
    on_hub = read_card(folder).name
    found = load_model(folder, "cpu").revision if on_hub else _revision(folder_digest(folder), "")
    if found != revision:
        raise InputError(
            f"{folder} holds the model revision {found}, but the policy was made for {revision}."
        )
