"""Users' names and text in the config, kept as they were typed.

YAML would read the class `No` as false and `010` as 8, and Hydra's grammar refuses `café`.
"""

import re
from collections.abc import Iterator, Mapping
from typing import Any, get_args

import yaml
from omegaconf import OmegaConf
from pydantic import BaseModel

from demur.errors import InputError
from demur.steps.config import Config

# Each mapping's key, with what to write there.
MAPPINGS = {
    "policy.costs": "a number for each class, as in {amount: 20}",
    "policy.class_max_risk": "a number for each class, as in {amount: 0.01}",
    "inputs.label_map": "a class or null for each label, as in {date: other, pharmacy: null}",
}
LISTS = ("policy.review_sources",)
NAMED_KEYS = tuple(MAPPINGS)
NULLS = ("", "~", "null", "Null", "NULL")
OVERRIDE = re.compile(rf"\+*({'|'.join([*MAPPINGS, *LISTS])})(?:\.(.+?))?=(.*)", re.DOTALL)
# On a command line it is usual to write {amount:20}, which YAML takes for one name.
TIGHT_COLON = re.compile(r":(?=[^\s,:{}'\"]+\s*[,}])")


def _entry(key: str, text: Any) -> Any:
    if key == "inputs.label_map":
        return None if text in NULLS else text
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
        raise InputError(f"{key} is {typed!r}. Give {MAPPINGS[key]}.")
    return {name: _entry(key, text) for name, text in sorted(typed.items())}


def named_in_yaml(text: str) -> dict[str, Any]:
    """Those of the options that params.yaml sets, unless by an interpolation."""
    content, named = yaml.load(text, yaml.BaseLoader), {}
    for key in (*MAPPINGS, *LISTS):
        section, name = key.split(".")
        given = content.get(section) if isinstance(content, dict) else None
        typed = given.get(name, "???") if isinstance(given, dict) else "???"
        if typed != "???" and "${" not in str(typed):
            named[key] = _value(key, typed)
    return named


def named_in_overrides(overrides: list[str]) -> tuple[dict[str, Any], list[str]]:
    """Those of the options that are among the overrides, and the other overrides."""
    named: dict[str, Any] = {}
    for key, name, text in (
        found.groups() for found in map(OVERRIDE.fullmatch, overrides) if found
    ):
        if name and key in MAPPINGS:
            named[key] = (named.get(key) or {}) | {name: _entry(key, text)}
        else:
            spaced = TIGHT_COLON.sub(": ", text) if key in MAPPINGS else text
            named[key] = _value(key, yaml.load(spaced, yaml.BaseLoader))
    return named, [each for each in overrides if not OVERRIDE.fullmatch(each)]


def _takes_text(key: str) -> bool:
    kind: Any = Config
    for part in key.split("."):
        fields = kind.model_fields if isinstance(kind, type) and issubclass(kind, BaseModel) else {}
        kind = fields[part].annotation if part in fields else None
    return kind is str or set(get_args(kind)) == {str, type(None)}


def quoted(override: str) -> str:
    """The override, with its value in Hydra's quotes if its key takes text."""
    key, _, value = override.partition("=")
    if not _takes_text(key) or value == "null" or re.fullmatch(r"""(['"]).*\1|.*\$\{.*""", value):
        return override
    escaped = re.sub(r"(\\*)('|$)", lambda m: m[1] * 2 + (m[2] and "\\'"), value)
    return f"{key}='{escaped}'"


def _changed(typed: Any, read: Any, used: Any, key: str) -> Iterator[tuple[str, str, str]]:
    """Each place where the config uses as text something other than what was typed."""
    if isinstance(typed, Mapping) and isinstance(read, Mapping) and isinstance(used, Mapping):
        for (name, text), (seen, value) in zip(typed.items(), read.items(), strict=False):
            # `dvc exp run` drops the quotes around a name, and no run ever misread a label.
            if name != str(seen) and not isinstance(seen, str) and key != ".inputs.label_map":
                yield f"a name under {key[1:]}", name, str(seen)
            yield from _changed(text, value, used.get(name), f"{key}.{name}")
    elif isinstance(typed, list) and isinstance(read, list) and isinstance(used, list | tuple):
        for each in zip(typed, read, used, strict=False):
            yield from _changed(*each, key)
    elif isinstance(read, int | float) and used == str(read) != typed:
        yield key[1:], typed, used


def require_quotes(text: str, config: Config, place: object, under: str = "") -> None:
    """Asking is safer than mending: a salt that now read otherwise would move every receipt.

    `text` is YAML that went into `config`, below the dotted key `under`.
    """
    if not isinstance(typed := yaml.load(text, yaml.BaseLoader), dict):
        return
    read = OmegaConf.to_container(OmegaConf.create(text))
    used: Any = config.model_dump()
    for part in filter(None, under.split(".")):
        used = used.get(part, {})
    for key, written, taken in _changed(typed, read, used, f".{under}" if under else ""):
        raise InputError(
            f"{place}: {key} is written {written}, which YAML reads as {taken}. Put it in quotes: "
            f"'{written}' for the text as typed, or '{taken}' for what earlier runs used."
        )
