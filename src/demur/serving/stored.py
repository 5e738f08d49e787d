"""The envelope of bundle.json: its checksum, its format version and its earlier formats."""

import json
from collections.abc import Callable, Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any, cast

from demur.errors import InputError
from demur.files import digest, write_json

Content = dict[str, Any]
REMEDY = "Copy it again from the run that made it."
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


@lru_cache(maxsize=1)  # an audit reads the same bytes in several steps
def _checksum(text: str | bytes) -> str:
    # Tools such as jq write 1.0 as 1, which is no edit.
    content = json.loads(text, parse_int=float)
    return digest({key: value for key, value in content.items() if key != "checksum"})


def write_content(path: Path, parts: Content) -> None:
    content = {"format_version": FORMAT_VERSION, **parts}
    write_json(path, {**content, "checksum": _checksum(json.dumps(content))})


def read_content(path: Path) -> Content:
    """The bundle's parts as plain data, in the present format."""
    try:
        content = json.loads(text := path.read_bytes())
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}. Give the path of a bundle.json.") from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is damaged: not valid JSON ({error}). {REMEDY}") from None
    version = content.get("format_version") if isinstance(content, dict) else None
    if type(version) is not int or version < 1:
        raise InputError(f"{path} is not a bundle: it has no valid format_version. {REMEDY}")
    if version > FORMAT_VERSION:
        raise InputError(
            f"{path} has the newer format_version {version}, and this demur reads up to "
            f"{FORMAT_VERSION}. Upgrade demur."
        )
    if content.pop("checksum", None) != _checksum(text):
        raise InputError(
            f"{path} was edited or damaged: its checksum does not match. An edited bundle "
            f"has no guarantee, so change the config and run again instead. {REMEDY}"
        )
    del content["format_version"]
    for step in range(version, FORMAT_VERSION):
        content = STEPS[step](content)
    return cast(Content, content)
