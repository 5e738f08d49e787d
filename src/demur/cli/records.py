"""The arguments that `decide` and `monitor` share."""

from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from pydantic import ValidationError

from demur.errors import InputError, explain
from demur.serving.bundle import Bundle
from demur.serving.decisions import Decisions

if TYPE_CHECKING:
    from demur.inputs.table import Table


def add_record_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("bundle", type=Path, help="a bundle.json")
    parser.add_argument("records", type=Path, help="a table or an .npz of predictions")
    parser.add_argument(
        "--column",
        action="append",
        default=[],
        metavar="NAME=YOURS",
        help="your name for image, receipt_id, source, label, logit_prefix or prob_prefix",
    )


def decide_records(arguments: Namespace) -> tuple[Bundle, "Table", Decisions]:
    from demur.inputs.records import decide_file
    from demur.inputs.table import Columns

    try:
        names = Columns.model_validate(dict(pair.partition("=")[::2] for pair in arguments.column))
    except ValidationError as error:
        known = ", ".join(Columns.model_fields)
        raise InputError(
            f"--column: {explain(error)}. Write NAME=YOURS with one of {known}."
        ) from None
    bundle = Bundle.load(arguments.bundle)
    return bundle, *decide_file(bundle, arguments.records, names)
