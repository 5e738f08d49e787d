"""stress.json: the policy's figures on degraded images."""

from dataclasses import dataclass

from demur.evaluation.figures import PolicyFigures


@dataclass(frozen=True)
class Condition:
    """`confidently_wrong`: risk is credibly above the risk budget, or else the clean images'.

    `guarded` is the share of units that the guard holds, if there is one.
    """

    name: str
    mean_confidence: float
    policy: PolicyFigures
    confidently_wrong: bool
    over_capacity: bool
    guarded: float | None = None


@dataclass(frozen=True)
class Stress:
    """The first condition is the clean images. With none, `skipped` says why."""

    conditions: list[Condition]
    skipped: str
