"""One answer as a reviewer gave it, whatever kind of file it came in."""

from dataclasses import dataclass
from enum import Enum, auto

from demur.serving.reading import plain

KEYS = ("item", "image", "receipt_id", "label")
NO_ANSWER = ("unsure", "not_sure", "unclear", "unreadable", "?")
# Where the list of classes is open, this goes in front of one that is not on it.
NEW_CLASS = "new:"


class Unclear(Exception):
    """Why an answer cannot be taken as it stands, and what to do."""


class Stored(Enum):
    """How a file holds a label. A CSV does not say, and no spreadsheet has seen an `EXACT` one."""

    UNKNOWN = auto()
    EXACT = auto()
    TEXT = auto()
    NUMBER = auto()
    OTHER = auto()


@dataclass(frozen=True)
class Given:
    """Any of its ids may be absent or damaged, and a blank `label` is no answer.

    `item` holds one item, or those of a whole receipt with spaces between them. `answered_at` is
    in ISO 8601. It and `reviewer` are blank where the file does not say. Under `confirm`, a
    reviewer marks the value of a `field` as right.
    """

    place: str
    item: str
    image: str
    receipt_id: str
    label: str
    reviewer: str = ""
    answered_at: str = ""
    field: str = ""
    confirm: str = ""
    stored: Stored = Stored.UNKNOWN


def says_unsure(label: str) -> bool:
    return plain(label) in NO_ANSWER
