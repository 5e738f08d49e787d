"""The one form of a table that demur shows, and the documents and pages that hold tables."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from textwrap import wrap
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from demur.files import csv_lines
from demur.reporting import text
from demur.statistics.intervals import Estimate

GAP = "  "


def _wrapped(line: str, width: int | None) -> list[str]:
    return wrap(line, width, break_on_hyphens=False) if width and len(line) > width else [line]


@dataclass(frozen=True)
class Cell:
    """On a page, `below` is set smaller under the value, and `style` is a CSS class."""

    value: str
    below: Sequence[str] = ()
    style: str = ""

    def __str__(self) -> str:
        return self.value


@dataclass(frozen=True)
class Row:
    """`tags` and `style` show on a page alone."""

    name: object
    cells: Sequence[object]
    tags: Sequence[str] = ()
    style: str = ""


@dataclass(frozen=True)
class Grid:
    """The first heading is over the rows' names. A page leaves rows past its limit to `file`."""

    headings: Sequence[str]
    rows: Sequence[Row]
    file: str = ""
    left_out: int = 0  # rows that only `file` has
    across: str = ""  # in a matrix, the heading over all the columns

    @classmethod
    def of(cls, headings: Sequence[str], lines: Iterable[Iterable[object]]) -> "Grid":
        return cls(headings, [Row(name, cells) for name, *cells in lines])

    @classmethod
    def of_records(cls, records: Sequence[Mapping[str, object]]) -> "Grid":
        return cls.of([*records[0]] if records else [], (each.values() for each in records))

    @property
    def _lines(self) -> list[Sequence[object]]:
        body = ([row.name, *row.cells] for row in self.rows)
        return [*filter(None, [self.headings]), *body]

    def as_text(self, width: int | None = None) -> str:
        """To fit `width`, the widest columns give way, and their cells take several lines."""
        cells = [[text.shown(str(c)) if str(c) else "" for c in line] for line in self._lines]
        widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
        while width and sum(widths) + len(GAP) * (len(widths) - 1) > width:
            widths[widths.index(max(widths))] -= 1
        lines = (
            line for row in cells for line in zip_longest(*map(_wrapped, row, widths), fillvalue="")
        )
        return "\n".join(GAP.join(map(str.ljust, line, widths)).rstrip() for line in lines)

    def as_markdown(self) -> str:
        head, *body = ([text.markdown(str(cell)) for cell in line] for line in self._lines)
        return "\n".join(f"| {' | '.join(line)} |" for line in [head, ["---"] * len(head), *body])

    def as_csv(self) -> str:
        return "".join(csv_lines(self._lines))


def figure(value: Estimate | float | None, style: str, *more: str) -> Cell:
    interval = [text.interval(value, style)] if isinstance(value, Estimate) else []
    return Cell(text.number(value, style), [*interval, *more])


# A list is a paragraph whose sentences each start a line in a terminal.
Block = str | list[str] | Grid


def document(blocks: Iterable[Block], *, as_markdown: bool, width: int | None = None) -> str:
    """Paragraphs and tables, as Markdown or for a terminal, which may be `width` wide."""

    def written(block: Block) -> str:
        if isinstance(block, Grid):
            return block.as_markdown() if as_markdown else block.as_text(width)
        lines = [block] if isinstance(block, str) else block
        if as_markdown:
            return "\n\n".join(map(text.markdown, lines))
        return "\n".join(part for line in lines for part in _wrapped(text.shown(line), width))

    return "\n\n".join(map(written, blocks)) + "\n"


def render_page(template: str, **values: object) -> str:
    tidy: dict[str, Any] = {"trim_blocks": True, "lstrip_blocks": True}
    loader = PackageLoader("demur.reporting", ".")
    pages = Environment(loader=loader, autoescape=True, undefined=StrictUndefined, **tidy)
    return pages.get_template(template).render(text=text, **values)
