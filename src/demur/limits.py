"""The largest inputs that demur takes. docs/inputs.md states the same numbers."""

from demur.errors import InputError

ROWS = 50_000_000
CLASSES = 10_000
CLASS_NAME = 1000
# A logit and a probability for every class, and the user's own columns.
COLUMNS = 21_000
ROW_BYTES = 16_000_000
PIXELS = 150_000_000
PAGES = 50
SLICE_VALUES = 10_000
# A packed file may always grow to its allowance, and past that to EXPANSION times its size.
EXPANSION = 100
UNPACKED_BYTES = 100_000_000
UNPACKED_TEXT_BYTES = 200_000_000
UNPACKED_BULK_BYTES = 2_000_000_000


def check_limit(count: int, limit: int, what: str, place: object, remedy: str) -> None:
    if count > limit:
        raise InputError(f"{place}: {count:,} {what} is past the limit of {limit:,}. {remedy}")


def check_shape(rows: int, classes: int, place: object) -> None:
    check_limit(rows, ROWS, "rows", place, "Use a random sample of the receipts.")
    check_limit(classes, CLASSES, "classes", place, "Check that rows and columns are not swapped.")


def check_columns(count: int, place: object) -> None:
    check_limit(count, COLUMNS, "columns", place, "Leave out those that demur does not need.")


def most_unpacked(packed: int, allowance: int = UNPACKED_BYTES) -> int:
    return max(allowance, EXPANSION * packed)


def check_expansion(
    unpacked: int, packed: int, place: object, remedy: str, allowance: int = UNPACKED_BYTES
) -> None:
    """Refuse a small file that would fill the memory, from the sizes that it declares."""
    most = most_unpacked(packed, allowance)
    if unpacked > most:
        raise InputError(
            f"{place} would expand from {packed:,} to {unpacked:,} bytes, which is past the limit "
            f"of {most:,}. {remedy}"
        )
