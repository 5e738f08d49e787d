"""Settings as a user types them: in params.yaml, and on the command line."""

import json
import re
from collections.abc import Mapping

from demur.evaluation.outputs import Settings
from demur.reporting.text import shown

PLAIN_NAME = re.compile(r"(?!(y|n|yes|no|on|off|true|false|null)$)[a-z_]\w*", re.I | re.A)


def _as_yaml(value: object) -> str:
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{_as_yaml(k)}: {_as_yaml(v)}" for k, v in value.items()) + "}"
    if isinstance(value, list):
        return f"[{', '.join(map(_as_yaml, value))}]"
    if isinstance(value, float):
        return f"{value:.10f}".rstrip("0").removesuffix(".")  # YAML reads 1e-05 as text
    if isinstance(value, str) and PLAIN_NAME.fullmatch(value):
        return value
    return json.dumps(value, ensure_ascii=isinstance(value, str) and shown(value) != value)


def setting(key: str, value: object) -> str:
    """As it stands in params.yaml, such as "`guard: 0.015` under policy"."""
    section, name = key.split(".")
    return f"`{name}: {_as_yaml(value)}` under {section}"


def as_block(settings: Settings) -> str:
    """Lines for params.yaml."""
    sections: dict[str, list[str]] = {}
    for key, value in settings.items():
        section, name = key.split(".")
        sections.setdefault(section, [f"{section}:"]).append(f"  {name}: {_as_yaml(value)}")
    return "\n".join(line for lines in sections.values() for line in lines)


def as_overrides(settings: Settings) -> list[str]:
    return [f"{key.removeprefix('use.')}={_as_yaml(value)}" for key, value in settings.items()]
