"""What must hold of a model and its outputs over a whole set of images."""

import math
import re
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from demur.errors import InputError
from demur.inputs.image_store import file_of
from demur.models.inference import Inferred
from demur.models.loading import SAY_PROBABILITIES, Model
from demur.statistics.arrays import Array, Bools
from demur.statistics.blocks import spans
from demur.statistics.misreading import LONE_SIGMOID, SIGMOIDS, SOFTMAX, misreading


def trained_rows(rows: Any, trained_on: Collection[str], folder: Path, *, by_name: bool) -> Any:
    """Which rows the model has seen. A list that only nearly matches would let them all leak.

    Nobody knows the ids that come from content, so `by_name` a file's path or name counts too.
    """
    ids, listed = rows["receipt_id"], pa.array(sorted(trained_on), pa.string())
    trained = pc.is_in(ids, listed)
    if by_name and trained_on:
        known = {name.replace("\\", "/") for name in trained_on}
        paths = (PurePosixPath(file_of(name)) for name in rows["image"].to_pylist())
        named = [not known.isdisjoint([str(p), p.name, p.stem, p.parent.name]) for p in paths]
        trained = pc.is_in(ids, pc.unique(ids.filter(pc.or_(trained, pa.array(named)))))
    if trained_on and not pc.any(trained).as_py():

        def loosely(name: str) -> str:
            return re.split("[,;\t]", name)[0].strip('"').lstrip("0").casefold()

        alike = {loosely(name): name for name in sorted(trained_on)}
        for name in pc.unique(ids).to_pylist():
            if loosely(name) in alike:
                raise InputError(
                    f"{folder}: trained_on has {alike[loosely(name)]!r} where the manifest "
                    f"has {name!r}, and no id matches exactly. List the ids as the manifest "
                    "spells them, one a line."
                )
    return trained


def refuse_unreadable(place: Path, causes: Mapping[str, str]) -> None:
    if causes:
        lines = "".join(f"\n  {name}: {cause}" for name, cause in causes.items())
        raise InputError(
            f"{place}: {len(causes):,} of the images cannot be read. Mend them, or set "
            f"inputs.skip_unreadable=true to leave them out and have them counted.{lines}"
        )


def refuse_non_finite(found: Inferred, names: Sequence[str], place: object) -> None:
    for span in spans(found.logits):
        for row in span.start + np.flatnonzero(~np.isfinite(found.logits[span]).all(axis=1)):
            if not found.errors[row]:
                raise InputError(
                    f"{place}: the model gives non-finite logits for the image {names[row]!r}. "
                    "Check its weights, and the mean and std in model.yaml."
                )


def refuse_squashed(logits: Array, model: Model) -> None:
    """A weak model's logits can all lie in [0, 1] too, so extreme inputs are tried first."""
    problem = misreading(logits, "logit", model.network.classes, whole=True)
    if problem in (SOFTMAX, SIGMOIDS, LONE_SIGMOID) and not model.leaves_unit_range():
        each = "Remove that last layer: with a sigmoid on each class, calibration needs the logits."
        raise InputError(
            f"{model.folder}: the model's outputs always lie between 0 and 1, so it ends in a "
            f"{'softmax' if problem == SOFTMAX else 'sigmoid'}. "
            f"{each if problem == SIGMOIDS else SAY_PROBABILITIES}"
        )


def accuracy_warnings(right: Bools, receipts: int, model: Model) -> list[str]:
    """Far below means by more than chance explains, and with half as many errors again."""
    expected, accuracy = model.expected_accuracy, float(right.mean())
    if expected is None:
        return []
    chance = 3 * math.sqrt(expected * (1 - expected) / receipts)
    if expected - accuracy <= max(chance, min((1 - expected) / 2, 0.1), 0.01):
        return []
    return [
        f"The model is right on {accuracy:.1%} of these images, far below the expected_accuracy "
        f"of {expected:.1%} in its model.yaml. Check the preprocessing (size, crop, colour, mean "
        "and std) and the order of the classes against the training code."
    ]
