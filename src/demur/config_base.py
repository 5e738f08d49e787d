"""What every section of the config shares."""

from collections.abc import Container, Mapping
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field

Fraction = Annotated[float, Field(gt=0, lt=1)]
Number = Annotated[float, Field(strict=True)]


class Section(BaseModel):
    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        coerce_numbers_to_str=True,
        allow_inf_nan=False,
        defer_build=True,
    )


def flatten(
    values: Mapping[str, Any], prefix: str = "", whole: Container[str] = ()
) -> dict[str, Any]:
    """Nested keys joined with dots. The keys in `whole` hold users' names, and are not opened."""
    flat = {}
    for key, value in values.items():
        if isinstance(value, Mapping) and f"{prefix}{key}" not in whole:
            flat.update(flatten(value, f"{prefix}{key}.", whole))
        else:
            flat[f"{prefix}{key}"] = value
    return flat
