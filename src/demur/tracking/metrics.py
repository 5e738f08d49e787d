"""A run's metrics under keys that MLflow takes and that line up between runs."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from demur.config_base import flatten
from demur.evaluation.figures import PolicyFigures
from demur.evaluation.findings import Findings
from demur.evaluation.rank import one_answer_risk
from demur.files import digest
from demur.statistics.intervals import Estimate
from demur.tracking.view import ANY_PHOTO, BY_IMAGE, HEADLINE, ONE_ANSWER

MOST_SLICES = 30
Point = tuple[str, float, int]


def key_part(name: str) -> str:
    """A user's name as part of a key. A hash keeps names apart once they are made safe."""
    safe = re.sub(r"[^A-Za-z0-9_-]+", "_", name)[:60]
    return safe if safe and safe == name else f"{safe}-{digest(name)[:6]}"


def _policy(prefix: str, policy: PolicyFigures) -> Iterator[Point]:
    for name in ("selective_risk", "coverage", "reviews_per_100", "accuracy"):
        if estimate := getattr(policy, name):
            yield f"{prefix}.{name}", estimate.value, 0
    yield f"{prefix}.accepted", policy.accepted, 0


def _curves(found: Findings) -> Iterator[Point]:
    """Histories overlay in the UI, so each curve's x-axis is made its step."""
    after = found.scored.after
    curves = {
        "risk_by_coverage_percent": {
            round(100 * p.coverage): p.selective_risk for p in after.curve
        },
        "accuracy_by_confidence_percent": {
            round(100 * b.confidence): b.accuracy for b in after.fixed_bins
        },
        "risk_by_capacity": {
            int(level.capacity): level.selective_risk.value
            for level in found.plan.capacity
            if level.selective_risk and level.capacity.is_integer()
        },
    }
    for name, points in curves.items():
        split = "validation" if name == "risk_by_capacity" else found.audit.scored
        yield from ((f"curves/{split}.{name}", value, step) for step, value in points.items())


def own_risk(found: Findings, split: str) -> dict[str, float | None]:
    """Under the name of the way in which this run counts it."""
    policy, own = found.bundle.policy, found.audit.splits[split].policy
    risk = own.selective_risk.value if own.selective_risk else None
    if policy.unit == "image":
        return {BY_IMAGE: risk}
    return {
        ONE_ANSWER if policy.screening.fusion or own.images == own.receipts else ANY_PHOTO: risk
    }


def points(metrics: Mapping[str, Any], found: Findings) -> Iterator[Point]:
    """Headline keys are those of metrics.json. The rest sit behind a slash, in groups."""
    yield from ((key, float(v), 0) for key, v in flatten(metrics).items() if v is not None)
    yield "staff_for", found.plan.staff_for, 0
    yield from _curves(found)
    scored = found.audit.scored
    for name, (group, scale) in HEADLINE.items():
        if estimate := getattr(found.scored.policy, name):
            yield f"{group}/{scored}", scale * estimate.value, 0
    for name, estimate in vars(found.scored.policy).items():
        if isinstance(estimate, Estimate):
            yield f"with_intervals/{scored}.{name}.low", estimate.low, 0
            yield f"with_intervals/{scored}.{name}.high", estimate.high, 0
    for side, split in found.audit.splits.items():
        if ANY_PHOTO in (risks := own_risk(found, side)):
            risks[ONE_ANSWER] = one_answer_risk(found, side)
        for name, risk in risks.items():
            if risk is not None:
                yield f"{side}.{name}", round(100 * risk, 4), 0
        if cost := split.cost_per_100:
            yield f"{side}.cost_per_100", cost.value, 0
            yield f"with_intervals/{side}.cost_per_100.low", cost.low, 0
            yield f"with_intervals/{side}.cost_per_100.high", cost.high, 0
    for condition in found.stress.conditions[1:]:
        name = condition.name.replace("%", "").replace(" ", "_")
        yield from _policy(f"with_degraded/{scored}.{name}", condition.policy)
    for column in {part.column for part in found.audit.slices}:
        parts = [part for part in found.audit.slices if part.column == column]
        for part in sorted(parts, key=lambda part: -part.policy.images)[:MOST_SLICES]:
            yield from _policy(
                f"within_{key_part(column)}/{scored}.{key_part(part.value)}", part.policy
            )
