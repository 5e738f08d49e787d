"""One answer as a reviewer gave it, whatever kind of file it came in."""

from dataclasses import dataclass

KEYS = ("item", "image", "receipt_id", "label")


@dataclass(frozen=True)
class Given:
    """Any of its ids may be absent or damaged, and a blank `label` is no answer.

    `item` holds one item, or those of a whole receipt with spaces between them. `answered_at` is
    in ISO 8601. It and `reviewer` are blank where the file does not say.
    """

    place: str
    item: str
    image: str
    receipt_id: str
    label: str
    reviewer: str = ""
    answered_at: str = ""
