"""From images to decisions, with the dump stage's own decoding and preprocessing."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any

from PIL import Image

from demur.errors import InputError
from demur.inputs.images import Unreadable
from demur.inputs.quality import MEASURES
from demur.models.inference import Inferred, Runner
from demur.models.loading import Model, load_model
from demur.models.preparing import Preparer, content_digest
from demur.serving.bundle import Bundle
from demur.serving.checked import Fault, Ids, Rejection
from demur.serving.decisions import Decisions

Given = str | PathLike[str] | bytes | bytearray | memoryview | Image.Image
ONE_IMAGE = (str, PathLike, bytes, bytearray, memoryview, Image.Image)


@dataclass(frozen=True, eq=False, kw_only=True)
class ImageDecisions(Decisions):
    """Decisions that also hold what the model said of each image."""

    _model: Model
    _inferred: Inferred
    _ids: dict[str, Ids | None]

    @cached_property
    def records(self) -> list[dict[str, Any]]:
        """One flat record an image, which `demur monitor` reads from any table format.

        An unreadable image's numbers are None.
        """
        network, inferred = self._model.network, self._inferred
        names = [*(f"logit_{name}" for name in network.classes), *MEASURES]
        declared = {
            "model_revision": self._model.revision,
            "preprocessing": json.dumps(network.preprocessing),
        }
        records = []
        for row, error in enumerate(inferred.errors):
            ids = {name: str(each[row]) for name, each in self._ids.items() if each is not None}
            values = [*inferred.logits[row].tolist(), *inferred.quality[row].tolist()]
            numbers = dict.fromkeys(names) if error else dict(zip(names, values, strict=True))
            records.append({**ids, **declared, **numbers})
        return records


def _content(image: Given) -> bytes | Image.Image:
    if not isinstance(image, str | PathLike):
        return image if isinstance(image, Image.Image) else bytes(image)
    try:
        return Path(image).read_bytes()
    except (OSError, ValueError) as error:
        raise Unreadable(getattr(error, "strerror", None) or str(error)) from None


def _name(image: Given) -> str:
    """Its path, or else a hash of its content, which keeps its spot check repeatable."""
    if isinstance(image, str | PathLike):
        return str(image)
    if not isinstance(image, Image.Image):
        return content_digest(bytes(image))
    try:
        return str(getattr(image, "filename", "")) or content_digest(image.tobytes())
    except Exception:  # decoding it will say what is wrong
        return ""


def _listed(images: Given | Iterable[Given]) -> Sequence[Given]:
    listed: list[Any] = [images] if isinstance(images, ONE_IMAGE) else list(images)
    for index, image in enumerate(listed):
        if not isinstance(image, ONE_IMAGE):
            raise InputError(
                f"images[{index}] is a {type(image).__name__}. Give a path, a file's bytes or a "
                "PIL image; PIL.Image.fromarray makes one from an array."
            )
    return listed


def decide_images(
    bundle: Bundle,
    model: Model | str | PathLike[str],
    images: Given | Iterable[Given],
    *,
    receipt_ids: Any = None,
    sources: Any = None,
) -> ImageDecisions:
    """Decide paths, files' bytes or PIL images with a model folder, or a model from `load_model`.

    An unreadable image is a reject, and so is every image if the model is not the bundle's.
    """
    loaded, given = model if isinstance(model, Model) else load_model(model), _listed(images)
    places = [str(index) for index in range(len(given))]
    prepare = Preparer(lambda place: _content(given[int(place)]), loaded.network.prepare)
    inferred = Runner(loaded, prepare)(places)
    network, names = loaded.network, [_name(image) for image in given]
    declared = {"model_revision": loaded.revision, "preprocessing": network.preprocessing}
    quality = dict(zip(MEASURES, inferred.quality.T, strict=True))
    batch = bundle.contract.check_array(
        inferred.logits, network.classes, declared, receipt_ids, sources, names, quality=quality
    )
    for row, error in enumerate(inferred.errors):
        if error:
            batch.rejections[row] = Rejection(Fault.UNREADABLE_IMAGE, error)
    decisions = bundle.decide_checked(batch)
    parts = {each.name: getattr(decisions, each.name) for each in fields(decisions)}
    ids = {"image": batch.images, "receipt_id": batch.receipt_ids, "source": batch.sources}
    return ImageDecisions(**parts, _model=loaded, _inferred=inferred, _ids=ids)
