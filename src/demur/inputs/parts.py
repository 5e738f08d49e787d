"""Folders that are named after a part of a data set, such as train_set or dev."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Collection, Hashable, Sequence
from functools import lru_cache

from demur.statistics.splitting import SIDE_SPELLINGS, TRAINING

TRAIN = TRAINING[0]
# `eval` is validation to some and test to others, so it is no side.
KINDS = {
    **dict.fromkeys((*TRAINING, "trainval"), TRAIN),
    **SIDE_SPELLINGS,
    "dev": "validation",
    **dict.fromkeys(("testing", "holdout"), "test"),
    **dict.fromkeys(("eval", "evaluation"), "eval"),
}
ENDING = re.compile(r"(set|data|split|images)\Z")


@lru_cache(maxsize=1024)
def kind_of(name: str) -> str | None:
    """Train, one of demur's splits, or eval, by a word in a folder's name."""
    if "=" in name and not name.startswith("split="):  # as in receipt_id=train-41
        return None
    words = {ENDING.sub("", word) for word in re.findall(r"[^\W\d_]+", name.casefold())}
    return next((kind for word, kind in KINDS.items() if word in words), None)


def _way(image: str) -> list[str]:
    steps = image.split("/")[:-1]
    return ["/".join(steps[: at + 1]) for at in range(len(steps))]


def in_training_folder(
    images: Sequence[str], labels: Sequence[Hashable], with_metadata: Collection[str] = ()
) -> list[bool]:
    """At any depth. A folder of train tickets holds one label, and has no test beside it."""
    held: dict[str, set[Hashable]] = defaultdict(set)
    for image, label in zip(images, labels, strict=True):
        for folder in _way(image):
            held[folder].add(label)
    kinds = {folder: kind_of(posixpath.basename(folder)) for folder in held}
    divided = {posixpath.dirname(f) for f, kind in kinds.items() if kind not in (None, TRAIN)}

    def is_class(folder: str) -> bool:
        parent, name = posixpath.split(folder)
        named = {str(label).casefold() for label in held[folder]} == {name.casefold()}
        alone = parent not in divided and folder not in with_metadata
        return named or (len(held[folder]) == 1 and alone)

    training = {folder for folder, kind in kinds.items() if kind == TRAIN and not is_class(folder)}
    return [not training.isdisjoint(_way(image)) for image in images]
