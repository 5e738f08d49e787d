"""What the parts of a bundle share: how they mark a remark, and their digest."""

from dataclasses import fields, is_dataclass
from typing import Any

from demur.files import digest

# As a field's metadata: it describes the part, and changes no answer and no decision.
REMARK = {"remark": True}


def _deciding(value: Any) -> Any:
    if is_dataclass(value):
        kept = (each for each in fields(value) if each.metadata != REMARK)
        # Fields left at their default are skipped, so a later option keeps earlier digests.
        given = {f.name: v for f in kept if (v := getattr(value, f.name)) != f.default}
        return {name: _deciding(each) for name, each in given.items()}
    if isinstance(value, dict):
        return {str(key): _deciding(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [_deciding(each) for each in value]
    if isinstance(value, float):
        # Thresholds crowd below 1, where it is their distance from 1 that tells them apart.
        return f"1 - {1 - value:.4g}" if 0.5 < value < 1 else f"{value:.4g}"
    return value


def deciding_digest(*parts: object) -> str:
    """Of all that shapes decisions, rounded so that another processor's last bits do not count."""
    return digest(_deciding(parts))[:16]
