"""Which text a spreadsheet takes for something else, and how a sheet shows such a value."""

import re

from demur.files import spreadsheet_cell
from demur.policy.wrong import EMPTY

MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
MONTH = f"(?:{'|'.join(MONTHS)})(?:uary|ruary|ch|il|e|y|ust|tember|t|ober|ember)?"
# Numbers, dates and times in any form, truth values, and the marks of a formula that failed.
TYPED = re.compile(rf"(?=.*\d)(?:[\W\d]|{MONTH}|[ap]m|(?<=\d)[et])++|true|false", re.IGNORECASE)
FAILED = re.compile(r"#[A-Z][A-Z/0]+[?!]|#N/A|###+|Err:\d{3}")
SHORT_NUMBER = re.compile(r"0|[1-9][0-9]{0,10}")


def unguarded(cell: str) -> str:
    """Without the apostrophe that keeps a spreadsheet from reading the rest as more than text."""
    rest = cell.lstrip("'")
    fragile = TYPED.fullmatch(rest) or FAILED.fullmatch(rest) or spreadsheet_cell(rest) != rest
    return cell.removeprefix("'") if fragile else cell


def guarded(value: str) -> str:
    """A reviewer must see 007 as it was read, and tell an empty value from one that is hidden."""
    needless = SHORT_NUMBER.fullmatch(value) or unguarded(f"'{value}") != value
    return (value or EMPTY) if needless else f"'{value}"
