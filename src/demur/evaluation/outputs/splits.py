"""splits/summary.json: how many receipts and images each split has."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Count:
    receipts: int
    images: int


@dataclass(frozen=True)
class SplitSummary:
    """`trained_on` counts what was left out because the model has seen it."""

    sides: dict[str, Count]
    trained_on: Count
    group: str
    notes: list[str]
