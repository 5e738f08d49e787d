"""One module a model format. Each has `load(folder, card, device) -> Network`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from PIL import Image

from demur.errors import InputError
from demur.models.card import Card
from demur.statistics.arrays import Array

Forward = Callable[[Array], Array]


def absent_device(device: str, found: str) -> InputError:
    return InputError(
        f"engine.device is {device!r}, but {found}. Set it to cpu, or to auto for a GPU when "
        "there is one."
    )


@dataclass(frozen=True)
class Network:
    """`forward` takes a stack of `prepare`d images, exactly `fixed_batch` of them if that is set.

    `outside_hash` covers weights that do not lie in the model folder, and `outside_code` the
    Python code that does not.
    """

    forward: Forward
    prepare: Callable[[Image.Image], Array]
    classes: list[str]
    preprocessing: dict[str, Any]
    device_type: str
    fixed_batch: int | None = None
    outside_hash: str = ""
    outside_code: str = ""
    warnings: Sequence[str] = ()

    @classmethod
    def described_by(
        cls, card: Card, forward: Forward, device: str, batch: object = None, **more: Any
    ) -> "Network":
        assert card.classes and card.preprocessing  # the card has checked this
        fixed = batch if isinstance(batch, int) else None
        described, kind = card.preprocessing.declared, device.partition(":")[0]
        return cls(forward, card.preprocessing, card.classes, described, kind, fixed, **more)
