"""Setting keys in the text of params.yaml, so that its comments stay."""

import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import yaml

from demur.errors import InputError
from demur.pipeline.template import template_root
from demur.steps.config import Config
from demur.steps.configure import PATH_KEYS, from_overrides

# What YAML would take for the end of a line, or refuse, even between quotes.
UNPRINTABLE = re.compile("[\x7f-\x9f\u2028\u2029\ud800-\udfff\ufeff\ufffe\uffff]")


def _written(value: Any) -> str:
    """Text is quoted unless every YAML reader takes it for text: DVC's differs from Hydra's."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_written(k)}: {_written(v)}" for k, v in value.items()) + "}"
    if isinstance(value, list):
        return f"[{', '.join(map(_written, value))}]"
    if isinstance(value, float):
        return yaml.safe_dump(int(value) if value.is_integer() else value).partition("\n")[0]
    word = isinstance(value, str) and re.fullmatch("[a-z][a-z_]+", value)
    if word and yaml.safe_load(value) == value:
        return str(value)
    return UNPRINTABLE.sub(lambda m: f"\\u{ord(m[0]):04x}", json.dumps(value, ensure_ascii=False))


def with_path(text: str, key: str, path: str) -> str:
    """`text` may be a user's own, with a comment after the old path."""
    line = rf"""(?m)^{key}: +("([^"\\\n]|\\.)*"|'[^\n]*?'|[^\n]*?)(?= +#| *$)"""
    changed = re.sub(line, lambda _: f"{key}: {_written(path)}", text, count=1)
    before, after = (yaml.load(each, yaml.BaseLoader) for each in (text, changed))
    if after != before | {key: path}:
        raise InputError(f"params.yaml does not give {key} on one line of its own. Write it so.")
    return changed


def _with_key(text: str, section: str, name: str, value: Any) -> str:
    """`text` is laid out as demur's own params.yaml is."""
    if not (block := re.search(rf"(?m)^{section}:\n(  .*\n)*", text)):
        return f"{text}\n{section}:\n  {name}: {_written(value)}\n"
    line = f"  {name}: {_written(value)}"
    if old := re.search(rf"(?m)^(  {name}: .*?)( +# .*)?$", block[0]):
        line += " " * max(1, old[0].find("#") - len(line)) + old[2].lstrip() if old[2] else ""
        lines = block[0][: old.start()] + line + block[0][old.end() :]
    else:
        lines = f"{block[0]}{line}\n"
    return text[: block.start()] + lines + text[block.end() :]


def with_overrides(text: str, overrides: Sequence[str]) -> tuple[str, Config]:
    """Also the config that they give, whose two paths are left for the caller to set."""
    given = [each.lstrip("+").removeprefix("use.") for each in overrides]
    typed = {key: value for key, _, value in (each.partition("=") for each in given)}
    if paths := [key for key in typed if key.removeprefix("inputs.") in PATH_KEYS]:
        raise InputError(f"Give {paths[0]} as --{paths[0].removeprefix('inputs.')} PATH.")
    config = from_overrides(conf := template_root() / "conf", given, Path())
    values = config.model_dump(mode="json", exclude={"inputs": {*PATH_KEYS}})
    values["inputs"]["columns"] = config.inputs.columns.model_dump(exclude_none=True)
    chosen: dict[tuple[str, str], Any] = {}
    for key, value in typed.items():
        section, name, *deeper = [*key.split("."), ""]
        if not name and (conf / section).is_dir():
            chosen["use", section] = value.strip("'\"")
        elif section not in values:
            raise InputError(f"{key} is not a config key. docs/config.md lists the keys.")
        elif not name:
            chosen |= {(section, each): values[section][each] for each in values[section]}
        else:
            # What is read from the environment, such as a password, stays out of the file.
            reference = "${" in value and deeper == [""] and isinstance(values[section][name], str)
            chosen[section, name] = value.strip("'\"") if reference else values[section][name]
    for (section, name), value in chosen.items():
        text = _with_key(text, section, name, value)
    return text, config
