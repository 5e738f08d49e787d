"""How score columns and classes are named, alike for auditing and for serving."""

import re
import unicodedata
from collections.abc import Sequence
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from demur.statistics.misreading import Kind

# One separator follows the prefix. Further marks belong to the class, as in logit_-1.
SCORE_COLUMN = re.compile(r"(logit|prob)(?:(?:\s+[_-]\s+|[_-]\s*|\s+)(.+))?", re.I | re.DOTALL)
# The fields that hold all of a row's scores in one list or mapping, in order of preference.
PACKED: "dict[str, Kind]" = {"logits": "logit", "probabilities": "prob"}
KINDS: "tuple[Kind, ...]" = ("logit", "prob")


def is_score(name: str) -> bool:
    return name in PACKED or bool(SCORE_COLUMN.fullmatch(name))


def plain(name: str) -> str:
    """A column or class name without regard to case, spaces, hyphens and underscores."""
    return re.sub(r"[\s_-]+", "_", unicodedata.normalize("NFKC", name).strip()).casefold()


def bare(name: str) -> str:
    """`plain`, for a name that a doubled separator has left underscores in front of."""
    return plain(name.lstrip("_"))


def match_classes(given: Sequence[str], classes: Sequence[str]) -> list[int] | None:
    """Where each of `classes` stands in `given`, or None if they are not the same classes."""
    for spell in (str, plain, bare):
        position = {spell(name): index for index, name in enumerate(given)}
        wanted = [spell(name) for name in classes]
        if len(given) == len(position) == len(wanted) and set(wanted) == set(position):
            return [position[name] for name in wanted]
    return None
