"""Keeping users' text as they typed it, where YAML or Hydra would read a number or a flag."""

import re
from collections.abc import Iterator, Mapping
from typing import Any, get_args

import yaml
from omegaconf import OmegaConf
from pydantic import BaseModel

from demur.errors import InputError
from demur.steps.config import Config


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
            if name != str(seen) and not isinstance(seen, str):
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
