"""Bundles of earlier formats, brought up to the present one a step at a time."""

from collections.abc import Callable, Mapping
from typing import Any

Content = dict[str, Any]
# Format 1 was flat, and `Bundle` still answers to these names, in this order.
FLAT_FIELDS = {
    "model_revision": "contract.model_revision",
    "classes": "contract.classes",
    "preprocessing": "contract.preprocessing",
    "required_fields": "contract.required_fields",
    "lone_score": "contract.lone_score",
    "probability_floor": "contract.probability_floor",
    "temperature": "calibrator.temperature",
    "sources": "calibrator.sources",
    "unseen_source": "policy.screening.sources.unseen",
    "threshold": "policy.threshold",
    "unit": "policy.screening.unit",
    "budget": "policy.budget",
    "budget_met": "policy.budget_met",
    "guarantee": "policy.guarantee",
    "spot_check_share": "policy.spot_checks.share",
    "spot_check_salt": "policy.spot_checks.salt",
    "validation": "baseline",
}


def with_flat_fields(content: Content, flat: Mapping[str, Any]) -> Content:
    """Put each flat field in its place in the parts. An unknown one is left for the reader."""
    placed = {FLAT_FIELDS.get(name, name): value for name, value in flat.items()}
    if isinstance(sources := flat.get("sources"), Mapping):
        placed["policy.screening.sources.seen"] = list(sources) or None
    for place, value in placed.items():
        *parents, name = place.split(".")
        holder = content
        for parent in parents:
            holder = holder.setdefault(parent, {})
        holder[name] = value
    return content


# Each step takes the content of the format that it is keyed by, and gives that of the next.
STEPS: dict[int, Callable[[Content], Content]] = {1: lambda flat: with_flat_fields({}, flat)}
FORMAT_VERSION = max(STEPS) + 1
