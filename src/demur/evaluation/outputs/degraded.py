"""What the degrade step hands to the stress step."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Degraded:
    """Condition i has its logits in i.npy and its measures in i.quality.npy.

    Both are for the `rows` of the scored split.
    """

    conditions: list[str]
    rows: list[int]
    skipped: str
