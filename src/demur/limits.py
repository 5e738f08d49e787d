"""The largest inputs that demur takes. docs/inputs.md states the same numbers."""

from demur.errors import InputError

ROWS = 50_000_000
CLASSES = 10_000
PIXELS = 150_000_000
SLICE_VALUES = 10_000


def check_limit(count: int, limit: int, what: str, place: object, remedy: str) -> None:
    if count > limit:
        raise InputError(f"{place}: {count:,} {what} is past the limit of {limit:,}. {remedy}")


def check_shape(rows: int, classes: int, place: object) -> None:
    check_limit(rows, ROWS, "rows", place, "Use a random sample of the receipts.")
    check_limit(classes, CLASSES, "classes", place, "Check that rows and columns are not swapped.")
