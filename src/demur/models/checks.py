"""What must hold of a model and its outputs over a whole set of images."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from demur.errors import InputError
from demur.models.inference import Inferred
from demur.models.loading import Model
from demur.statistics.arrays import Array
from demur.statistics.blocks import spans


def trained_rows(ids: Any, model: Model) -> Any:
    """Which rows the model has seen. A list that only nearly matches would let them all leak."""
    trained = pc.is_in(ids, pa.array(sorted(model.trained_on), pa.string()))
    if model.trained_on and not pc.any(trained).as_py():

        def loosely(name: str) -> str:
            return re.split("[,;\t]", name)[0].strip('"').lstrip("0").casefold()

        alike = {loosely(name): name for name in sorted(model.trained_on)}
        for name in pc.unique(ids).to_pylist():
            if loosely(name) in alike:
                raise InputError(
                    f"{model.folder}: trained_on has {alike[loosely(name)]!r} where the manifest "
                    f"has {name!r}, and no id matches exactly. List the ids as the manifest "
                    "spells them, one a line."
                )
    return trained


def refuse_unreadable(place: Path, causes: Mapping[str, str]) -> None:
    if causes:
        lines = "".join(f"\n  {name}: {cause}" for name, cause in causes.items())
        raise InputError(
            f"{place}: {len(causes):,} of the manifest's images cannot be read. Mend them, or set "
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


def refuse_sigmoid(logits: Array, model: str) -> None:
    """A lone output stands as (0, z). One batch can lie in [0, 1] by chance, so all are read."""
    if not ((logits[:, 0] > 0).any() or (np.abs(logits - 0.5) > 0.5).any()):
        raise InputError(
            f"{model}: the model's one output always lies between 0 and 1, so it ends in a "
            "sigmoid. Remove that last layer: calibration needs the raw logit."
        )
