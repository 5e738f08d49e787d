"""Labels, written as class names or as indices, to class indices."""

from collections.abc import Sequence
from typing import Literal

import numpy as np

from demur.errors import listing
from demur.inputs.dataset import categories
from demur.inputs.table import Table
from demur.serving.scores import plain
from demur.statistics.arrays import Ints

LabelKind = Literal["auto", "name", "index"]


def _index(text: str, classes: int) -> int | None:
    digits = text.removesuffix(".0")
    return int(digits) if digits.isdecimal() and len(digits) < 9 and int(digits) < classes else None


def label_indices(
    table: Table, classes: Sequence[str], kind: LabelKind, *, optional: bool = False
) -> Ints:
    """Names win over indices. With `optional`, an empty cell gives -1."""
    labels = categories(table.text("label"))
    position = {name: index for index, name in enumerate(classes)}
    given = [name for name in labels.names if name or not optional]
    by_name = all(name in position for name in given)
    by_index = all(_index(name, len(classes)) is not None for name in given)
    clash = any(_index(name, len(classes) + 1) not in (None, i) for name, i in position.items())
    use_index = kind == "index" or (kind == "auto" and not by_name and by_index and not clash)
    indices = []
    for code, name in enumerate(labels.names):
        index = _index(name, len(classes)) if use_index else position.get(name)
        if index is None and (name or not optional):
            alike = [known for known in classes if plain(known) == plain(name)]
            if not name:
                problem = "the label is empty. Label the row, or delete it if it is not an image."
            elif alike and not use_index:
                problem = (
                    f"the label {name!r} differs only in case or spelling from the class "
                    f"{alike[0]!r}. Spell it one way throughout."
                )
            elif by_index and kind == "auto":
                problem = (
                    f"the label {name!r} is no class name, and with the classes {listing(classes)} "
                    "numbers could be names or indices. Correct it, or set inputs.labels=index."
                )
            elif kind == "auto" and not clash and _mostly_indices(given, len(classes)):
                if _index(name, len(classes)) is not None:
                    continue
                problem = (
                    f"the label {name!r} is no index from 0 to {len(classes) - 1}. Correct it."
                )
            else:
                problem = (
                    f"the label {name!r} is not one of the classes {listing(classes, 12)}"
                    f"{' by index' if use_index else ''}. Correct it, or check the label map."
                )
            table.refuse(int((labels.codes == code).argmax()), problem)
        indices.append(-1 if index is None else index)
    return np.array(indices, np.intp)[labels.codes]


def _mostly_indices(names: Sequence[str], classes: int) -> bool:
    """Then the odd ones out are the mistake to point at, not the first index."""
    valid = sum(_index(name, classes) is not None for name in names)
    return len(names) / 2 <= valid < len(names)
