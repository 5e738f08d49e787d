"""The envelope of bundle.json: its format version and its checksum."""

import json
from functools import lru_cache
from pathlib import Path
from typing import cast

from demur.errors import InputError
from demur.files import digest, write_json
from demur.serving.migrations import FORMAT_VERSION, STEPS, Content

REMEDY = "Copy it again from the run that made it."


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
