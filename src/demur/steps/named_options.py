"""The options that hold users' names of classes and sources, read as they were typed.

YAML would read the class `No` as false and `010` as 8, and Hydra's grammar refuses `café`.
"""

import re
from typing import Any

import yaml

from demur.errors import InputError

MAPPINGS, LISTS = ("costs", "class_max_risk"), ("review_sources",)
NAMED_KEYS = tuple(f"policy.{key}" for key in MAPPINGS)
NULLS = ("", "~", "null", "Null", "NULL")
OVERRIDE = re.compile(rf"\+*policy\.({'|'.join(MAPPINGS + LISTS)})(?:\.(.+?))?=(.*)", re.DOTALL)
# On a command line it is usual to write {amount:20}, which YAML takes for one name.
TIGHT_COLON = re.compile(r":(?=[^\s,:{}'\"]+\s*[,}])")


def _number(text: Any) -> Any:
    try:
        return float(text)
    except (ValueError, TypeError):
        return text


def _value(key: str, typed: Any) -> Any:
    """From what YAML's base loader read, in which every scalar is text."""
    if typed is None or typed in NULLS:
        return [] if key in LISTS else None
    if key in LISTS:
        return [typed] if isinstance(typed, str) else typed
    if not isinstance(typed, dict):
        raise InputError(
            f"policy.{key} is {typed!r}. Give a number for each class, as in "
            f"{{amount: {20 if key == 'costs' else 0.01}}}."
        )
    return {name: _number(number) for name, number in typed.items()}


def from_yaml(text: str) -> dict[str, Any]:
    """Those of the options that params.yaml sets, unless by an interpolation."""
    content = yaml.load(text, yaml.BaseLoader)
    policy = content.get("policy") if isinstance(content, dict) else None
    given = policy if isinstance(policy, dict) else {}
    return {
        key: _value(key, given[key])
        for key in MAPPINGS + LISTS
        if key in given and "${" not in str(given[key]) and given[key] != "???"
    }


def from_arguments(overrides: list[str]) -> tuple[dict[str, Any], list[str]]:
    """Those of the options that are among the overrides, and the other overrides."""
    named: dict[str, Any] = {}
    for key, name, text in (
        found.groups() for found in map(OVERRIDE.fullmatch, overrides) if found
    ):
        if name and key in MAPPINGS:
            named[key] = (named.get(key) or {}) | {name: _number(text)}
        else:
            spaced = TIGHT_COLON.sub(": ", text) if key in MAPPINGS else text
            named[key] = _value(key, yaml.load(spaced, yaml.BaseLoader))
    return named, [each for each in overrides if not OVERRIDE.fullmatch(each)]
