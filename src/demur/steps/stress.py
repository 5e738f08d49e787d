"""The stress step: the operating limit of the bundle on degraded images."""

from dataclasses import dataclass
from pathlib import Path

from demur.evaluation.figures import PolicyFigures, policy_figures
from demur.files import read_json, write_json
from demur.inputs.dataset import Dataset, map_logits
from demur.serving.bundle import Bundle
from demur.statistics.intervals import ALPHA, holm
from demur.steps.applying import apply_bundle
from demur.steps.conditions import Degraded


@dataclass(frozen=True)
class Condition:
    """`confidently_wrong`: risk is credibly above the risk budget, or else the clean images'."""

    name: str
    mean_confidence: float
    policy: PolicyFigures
    confidently_wrong: bool
    over_capacity: bool


@dataclass(frozen=True)
class Stress:
    """The first condition is the clean images. With none, `skipped` says why."""

    conditions: list[Condition]
    skipped: str


def stress(bundle: Bundle, data: Dataset, degraded: Path, out: Path) -> None:
    made = read_json(degraded / "conditions.json", Degraded)
    if made.skipped:
        write_json(out, Stress([], made.skipped))
        return
    rows, budget = data.rows.take(made.rows), bundle.budget
    copies = [map_logits(degraded / f"{index}.npy") for index in range(len(made.conditions))]
    applied = [
        apply_bundle(bundle, Dataset(logits, rows, data.signature))
        for logits in (data.logits[made.rows], *copies)
    ]
    clean, *risks = (outcomes.tally(bundle.unit).risk for _, outcomes in applied)
    limit = budget.max_risk if bundle.budget_met else None
    p_values = [r.p_above_share(clean) if limit is None else r.p_above(limit) for r in risks]
    conditions = []
    for name, (decisions, outcomes), p_value in zip(
        ["clean", *made.conditions], applied, [1.0, *holm(p_values)], strict=True
    ):
        policy, capacity = policy_figures(outcomes, bundle.unit), budget.reviews_per_100
        over = capacity is not None and policy.reviews_per_100.low > capacity
        confidence = float(decisions.confidence.mean())
        conditions.append(Condition(name, confidence, policy, p_value <= ALPHA, over))
    write_json(out, Stress(conditions, ""))
