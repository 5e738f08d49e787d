"""What demur raises and warns with."""

from collections.abc import Iterable
from importlib.util import find_spec
from itertools import islice

from pydantic import ValidationError


class InputError(ValueError):
    """Bad input. The message gives the place, the value and the remedy."""


class DemurWarning(UserWarning):
    """A result was produced, but it is not what the caller probably hoped for."""


def to_install(extra: str) -> str:
    command = f'pip install -c constraints.txt ".[{extra}]"'  # cmd.exe knows no single quotes
    return f"demur's extra `{extra}`. In a clone of demur, run: {command}"


def require_extra(extra: str, *modules: str) -> None:
    """Stop with the name of the extra that provides `modules` if one is not installed."""
    for module in modules:
        if find_spec(module) is None:
            raise InputError(f"This needs {module}, which comes with {to_install(extra)}")


def listing(values: Iterable[object], most: int = 8) -> str:
    """The first few values, quoted, for a message."""
    shown = [repr(str(value)) for value in islice(values, most + 1)]
    return ", ".join(shown[:most]) + (", ..." if len(shown) > most else "")


def explain(error: ValidationError) -> str:
    """Pydantic's findings as one line that names each key and its value."""
    findings = []
    for found in error.errors():
        # A tag such as <map> says which kind of a part was read, and is no key.
        key = ".".join(part for part in map(str, found["loc"]) if part[:1] + part[-1:] != "<>")
        message = found["msg"].removeprefix("Value error, ")
        if found["type"] == "missing":
            findings.append(f"{key} is missing")
        elif found["type"] in ("extra_forbidden", "unexpected_keyword_argument"):
            findings.append(f"{key} is not a known key")
        elif found["type"] == "string_type" and isinstance(found["input"], bool):
            findings.append(f"{key} reads as {found['input']}: put it in quotes to keep it as text")
        elif isinstance(found["input"], dict):
            findings.append(f"{key}: {message}" if key else message)
        else:
            findings.append(f"{key} is {found['input']!r:.80}: {message}")
    return "; ".join(findings)
