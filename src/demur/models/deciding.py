"""From image files to decisions, with the dump stage's own decoding and preprocessing."""

from collections.abc import Iterable
from os import PathLike
from pathlib import Path
from typing import Any

from demur.inputs.images import Unreadable
from demur.inputs.quality import MEASURES
from demur.models.inference import Runner
from demur.models.loading import Model, load_model
from demur.serving.batch import Fault, Rejection
from demur.serving.bundle import Bundle
from demur.serving.decisions import Decisions


def _read(name: str) -> bytes:
    try:
        return Path(name).read_bytes()
    except OSError as error:
        raise Unreadable(error.strerror) from None


def decide_images(
    bundle: Bundle,
    model: Model | str | PathLike[str],
    images: Iterable[str | PathLike[str]],
    *,
    receipt_ids: Any = None,
    sources: Any = None,
) -> Decisions:
    """Decide image files with a model folder, or with a model kept from `load_model`.

    An unreadable image is a reject, and so is every image if the model is not the bundle's.
    """
    loaded = model if isinstance(model, Model) else load_model(model)
    names = [str(images)] if isinstance(images, str | PathLike) else [str(i) for i in images]
    inferred, network = Runner(loaded, _read)(names), loaded.network
    declared = {"model_revision": loaded.revision, "preprocessing": network.preprocessing}
    quality = dict(zip(MEASURES, inferred.quality.T, strict=True))
    batch = bundle.contract.check_array(
        inferred.logits, network.classes, declared, receipt_ids, sources, names, quality=quality
    )
    for row, error in enumerate(inferred.errors):
        if error:
            batch.rejections[row] = Rejection(Fault.UNREADABLE_IMAGE, error)
    return bundle.decide_checked(batch)
