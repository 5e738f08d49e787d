"""Tables as data, so that one template can lay each out for a screen, a phone or paper."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

from jinja2 import Environment, PackageLoader, StrictUndefined

from demur.reporting import text
from demur.statistics.intervals import Estimate


@dataclass(frozen=True)
class Cell:
    """`below` is set smaller, under the value. `style` is a CSS class."""

    value: str
    below: Sequence[str] = ()
    style: str = ""


@dataclass(frozen=True)
class Row:
    name: str
    cells: Sequence[Cell | str]
    tags: Sequence[str] = ()
    style: str = ""


@dataclass(frozen=True)
class Table:
    """The first heading is over the rows' names. Rows past the limit are left to `file`."""

    headings: Sequence[str]
    rows: Sequence[Row]
    file: str = ""


def figure(value: Estimate | float | None, style: str, *more: str) -> Cell:
    interval = [text.interval(value, style)] if isinstance(value, Estimate) else []
    return Cell(text.number(value, style), [*interval, *more])


@cache
def _templates() -> Environment:
    return Environment(
        loader=PackageLoader("demur.reporting", "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )


def render_page(template: str, **values: object) -> str:
    return _templates().get_template(template).render(text=text, **values)
