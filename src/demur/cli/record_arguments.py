"""The arguments that `decide` and `monitor` share: the policy, the records and how to read them."""

import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic import PositiveFloat, ValidationError

from demur.config_base import Fraction, Section
from demur.errors import InputError, explain
from demur.serving.bundle import Bundle
from demur.serving.decisions import Decisions
from demur.serving.reading import Columns, LabelKind

if TYPE_CHECKING:
    from demur.inputs.table import Table

POLICY_HELP = "a bundle.json, a results folder, an MLflow run's id or name, or @champion"
VALUES = ("inputs.labels", "inputs.probability_floor", "inputs.confidence_scale")
KEYS = ", ".join(["inputs.columns.<name>", *VALUES])


class Overrides(Section):
    """Only the keys that were given replace the bundle's."""

    columns: Columns
    labels: LabelKind = "auto"
    probability_floor: Fraction | None = None
    confidence_scale: PositiveFloat | None = None


def add_record_arguments(parser: ArgumentParser, records: str) -> None:
    parser.add_argument("bundle", metavar="POLICY", help=POLICY_HELP)
    parser.add_argument("records", type=Path, metavar="RECEIPTS", help=records)
    parser.add_argument(
        "overrides",
        nargs="*",
        default=[],
        metavar="key=value",
        help=f"where this file differs from the study's: {KEYS}; for images, engine.* too",
    )
    parser.add_argument(
        "--column",
        action="append",
        default=[],
        metavar="NAME=YOURS",
        help=f"your name for one of {', '.join(Columns.model_fields)}",
    )


def _value(text: str) -> str | None:
    quoted = len(text) > 1 and text[0] == text[-1] and text[0] in "'\""
    return text[1:-1] if quoted else None if text == "null" else text


def read_overrides(column_flags: Sequence[str], words: Sequence[str]) -> Overrides:
    columns: dict[str, Any] = dict(pair.partition("=")[::2] for pair in column_flags)
    given: dict[str, Any] = {"columns": columns}
    for word in words:
        key, equals, value = word.lstrip("+").partition("=")
        if equals and key.startswith("inputs.columns."):
            columns[key.removeprefix("inputs.columns.")] = _value(value)
        elif equals and key in VALUES:
            given[key.removeprefix("inputs.")] = _value(value)
        else:
            raise InputError(
                f"{word!r} is not an override that this command takes. Write key=value with one "
                f"of {KEYS}. The rest is fixed in the bundle."
            )
    try:
        return Overrides.model_validate(given)
    except ValidationError as error:
        known = ", ".join(Columns.model_fields)
        raise InputError(
            f"The overrides or --column: {explain(error)}. The columns to map are {known}."
        ) from None


def decide_records(bundle: Bundle, arguments: Namespace) -> tuple[Bundle, "Table", Decisions]:
    from demur.inputs.records import decide_file

    overrides = read_overrides(arguments.column, arguments.overrides)
    contract, given = bundle.contract, overrides.model_fields_set
    if "labels" in given:
        contract = replace(contract, reading=replace(contract.reading, labels=overrides.labels))
    if "probability_floor" in given and overrides.probability_floor != contract.probability_floor:
        print(
            f"The bundle was calibrated with the probability floor {contract.probability_floor}. "
            "Another floor changes the confidences, so the budget may not hold.",
            file=sys.stderr,
        )
        contract = replace(contract, probability_floor=overrides.probability_floor)
    bundle = replace(bundle, contract=contract)
    own = overrides.columns, overrides.confidence_scale
    return bundle, *decide_file(bundle, arguments.records, *own)
