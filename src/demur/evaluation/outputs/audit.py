"""audit.json: the policy's figures on each split, its slices and its worst mistakes."""

from dataclasses import dataclass, field

from demur.evaluation.effects import (
    Changes,
    ClassFigures,
    Confusion,
)
from demur.evaluation.figures import (
    ConfidenceAudit,
    PolicyFigures,
)
from demur.evaluation.slices import Slice
from demur.statistics.intervals import Estimate


@dataclass(frozen=True)
class SplitAudit:
    """`held` counts the units under each hold. A figure of an option that is off is None."""

    policy: PolicyFigures
    before: ConfidenceAudit
    after: ConfidenceAudit
    cost_per_100: Estimate | None = None
    changes: Changes | None = None
    held: dict[str, int] = field(default_factory=dict)


@dataclass(frozen=True)
class Mistake:
    image: str
    receipt_id: str
    source: str
    label: str
    predicted: str
    confidence: float


@dataclass(frozen=True)
class ConfidentMistakes:
    """Images accepted and wrong above `level`: all counted, the worst listed."""

    level: float
    count: int
    worst: list[Mistake]


@dataclass(frozen=True)
class Audit:
    """`scored` names the split behind the slices and mistakes. `test_set` is its fingerprint.

    `confusions` counts its accepted answers: one a receipt if fused, and otherwise one an image.
    """

    format_version: int
    scored: str
    test_set: str | None
    splits: dict[str, SplitAudit]
    slices: list[Slice]
    mistakes: ConfidentMistakes
    unseen_sources: list[str]
    confusions: list[Confusion] = field(default_factory=list)
    classes: list[ClassFigures] = field(default_factory=list)
