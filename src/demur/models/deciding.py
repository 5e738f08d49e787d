"""From images to decisions, with the dump stage's own decoding and preprocessing."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any

from PIL import Image

from demur.errors import InputError, listing
from demur.inputs.images import Unreadable
from demur.inputs.quality import MEASURES
from demur.inputs.record_table import RecordTable
from demur.models.inference import Inferred, Runner, content_digest
from demur.models.loading import Model, load_model
from demur.serving.bundle import Bundle
from demur.serving.checked import Fault, Rejection
from demur.serving.decisions import Decisions

Given = str | PathLike[str] | bytes | bytearray | memoryview | Image.Image
ONE_IMAGE = (str, PathLike, bytes, bytearray, memoryview, Image.Image)


@dataclass(frozen=True, eq=False, kw_only=True)
class ImageDecisions(Decisions):
    """Decisions that also hold what the model said of each image."""

    _records: RecordTable

    @cached_property
    def records(self) -> list[dict[str, Any]]:
        """One flat record an image, which `demur monitor` reads from any table format.

        An unreadable image's numbers are None.
        """
        batch, said = self._batch, self._records
        ids = {"image": batch.images, "receipt_id": batch.receipt_ids, "source": batch.sources}
        given = {name: each for name, each in ids.items() if each is not None}
        table = said.rows(slice(None))
        numbers = [*table.column_names[-len(said.model.classes) :], *MEASURES]
        records = table.select(["model_revision", "preprocessing", *numbers]).to_pylist()
        for row, rejection in self.rejections.items():
            if rejection.fault is Fault.UNREADABLE_IMAGE:
                records[row] |= dict.fromkeys(numbers)
        return [
            {name: str(each[row]) for name, each in given.items()} | record
            for row, record in enumerate(records)
        ]


def decide_inferred(
    bundle: Bundle, model: Model, inferred: Inferred, images: Any, receipt_ids: Any, sources: Any
) -> ImageDecisions:
    """The one way from what a model said of images to decisions."""
    network, quality = model.network, dict(zip(MEASURES, inferred.quality.T, strict=True))
    declared: dict[str, Any] = {
        "model_revision": model.revision,
        "preprocessing": network.preprocessing,
    }
    batch = bundle.contract.check_array(
        inferred.logits, network.classes, declared, receipt_ids, sources, images, quality=quality
    )
    for row, error in enumerate(inferred.errors):
        if error:
            batch.rejections[row] = Rejection(Fault.UNREADABLE_IMAGE, error)
    decisions = bundle.decide_checked(batch)
    parts = {each.name: getattr(decisions, each.name) for each in fields(decisions)}
    own = replace(bundle.contract, classes=network.classes, **declared)
    return ImageDecisions(**parts, _records=RecordTable(own, inferred.logits, {}, quality))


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
    if stated := bundle.contract.stated:
        raise InputError(
            "This bundle's model gives an answer and a confidence, and demur cannot run it on "
            f"pictures. Call decide_records with the keys {listing(stated.columns)}."
        )
    loaded, given = model if isinstance(model, Model) else load_model(model), _listed(images)
    places = [str(index) for index in range(len(given))]
    inferred = Runner(loaded, lambda place: _content(given[int(place)]))(places)
    return decide_inferred(bundle, loaded, inferred, [*map(_name, given)], receipt_ids, sources)
