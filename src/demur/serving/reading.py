"""How columns and classes are named: the rules by which a study and its live records are read."""

import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict

from demur.statistics.arrays import as_text
from demur.statistics.misreading import Kind

# One separator follows the prefix. Further marks belong to the class, as in logit_-1.
SCORE_COLUMN = re.compile(r"(logit|prob)(?:(?:\s+[_-]\s+|[_-]\s*|\s+)(.+))?", re.I | re.DOTALL)
# The fields that hold all of a row's scores in one list or mapping, in order of preference.
PACKED: dict[str, Kind] = {"logits": "logit", "probabilities": "prob"}
KINDS: tuple[Kind, ...] = ("logit", "prob")
LabelKind = Literal["auto", "name", "index"]
QUALITY_PREFIX = "quality_"
FIELDS = ("image", "receipt_id", "label", "source", "split")
# These are demur's only in a table that has no scores.
STATED = ("predicted", "confidence", "field", "correct")
DECLARED = ("model_revision", "preprocessing", "classes")


def is_score(name: str) -> bool:
    return name in PACKED or bool(SCORE_COLUMN.fullmatch(name))


@lru_cache(maxsize=4096)  # the same few names come on every row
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


def column_key(name: str) -> str:
    """Leading underscores go, since they mark demur's own columns."""
    return plain(name).strip("_")


class Columns(BaseModel):
    """The user's own names for demur's columns."""

    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True)

    image: str | None = None
    receipt_id: str | None = None
    label: str | None = None
    source: str | None = None
    split: str | None = None
    logit_prefix: str | None = None
    prob_prefix: str | None = None
    predicted: str | None = None
    confidence: str | None = None
    field: str | None = None
    correct: str | None = None

    @cached_property
    def renames(self) -> dict[str, str]:
        names = (*FIELDS, *STATED)
        return {column_key(own): name for name in names if (own := getattr(self, name))}

    def standard(self, name: str) -> str:
        """demur's name for a column. A score column keeps the spelling of its class."""
        name, key = name.strip(), column_key(name)
        if key in self.renames:
            return self.renames[key]
        if key in (*FIELDS, *DECLARED, *self.renames.values()) or key.startswith(QUALITY_PREFIX):
            # A column that only happens to have a name that the user has given to another.
            return f"other_{key}" if key in self.renames.values() else key
        prefixes = {"logit": self.logit_prefix or "", "prob": self.prob_prefix or ""}
        for kind, prefix in sorted(prefixes.items(), key=lambda each: -len(each[1])):
            if prefix and name.casefold().startswith(prefix.casefold()):
                rest = name[len(prefix) :]
                joined = prefix[-1].isalnum() and SCORE_COLUMN.fullmatch(kind + rest)
                name = kind + rest if joined or not rest else f"{kind}_{rest}"
                break
        if score := SCORE_COLUMN.fullmatch(name):
            return f"{score[1].lower()}_{score[2]}" if score[2] else score[1].lower()
        return key


@dataclass(frozen=True)
class Reading:
    """`labels` is "auto" unless a number could be a class's name as well as another's index.

    `shadowed` are the mapped fields for which the study also had a column of demur's name, such as
    a `label` that held the prediction.
    """

    columns: Columns = Columns()  # noqa: RUF009 (it is frozen)
    labels: LabelKind = "auto"
    shadowed: tuple[str, ...] = ()

    def columns_for(self, header: Iterable[str], asked: Columns | None = None) -> Columns:
        """What is `asked`, else the study's names where the header has them, else demur's."""
        keys = {column_key(name) for name in header}
        given = asked.model_dump(exclude_unset=True) if asked else {}
        keys -= {column_key(own) for own in given.values() if own}
        dropped = []
        for own, name in self.columns.renames.items():
            # In demur's own records, `image` is the image even if the study's was the receipt.
            standard = own in (*FIELDS, *STATED) and name in keys and name not in self.shadowed
            # A label that may be the prediction is never taken for the truth.
            if (own not in keys or standard) and not (name == "label" and name in self.shadowed):
                dropped.append(name)
        return Columns.model_validate(self.columns.model_dump() | dict.fromkeys(dropped) | given)

    def standardised(self, record: Mapping[str, Any]) -> dict[str, Any]:
        """The record under demur's names."""
        return {name: record[key] for name, key in _renaming(tuple(record), self)}

    def frame_classes(self, columns: Iterable[Any]) -> tuple[Kind, list[str] | None]:
        """A data frame's columns name its classes, unless they only count from 0."""
        names = list(columns)
        if names == list(range(len(names))):
            return "logit", None
        found = [SCORE_COLUMN.fullmatch(self.columns.standard(str(name))) for name in names]
        for kind in KINDS:
            if len(named := [m[2] or "" for m in found if m and m[1] == kind]) == len(names):
                return kind, named
        return "logit", [as_text(name) for name in names]


@lru_cache(maxsize=256)
def _renaming(keys: tuple[Any, ...], reading: Reading) -> list[tuple[str, Any]]:
    """Where two keys read as one name, the one that is spelt so comes last and wins."""
    columns = reading.columns_for(map(str, keys))
    pairs = [(columns.standard(str(key)), key) for key in keys]
    return sorted(pairs, key=lambda pair: pair[0] == pair[1])


def respellings(names: Iterable[str], known: Iterable[str] = ()) -> dict[str, str]:
    """The names that differ only in case or spacing from a known or an earlier one, to that."""
    known = list(known)
    usual, exact = {plain(name): name for name in reversed(known)}, set(known)
    spelt = {name: usual.setdefault(plain(name), name) for name in names if name not in exact}
    return {name: spelling for name, spelling in spelt.items() if spelling != name}
