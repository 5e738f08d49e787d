"""The one form of a table that demur shows, and the documents and pages that hold tables."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from demur.files import csv_lines
from demur.reporting import text
from demur.statistics.intervals import Estimate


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

    def as_text(self) -> str:
        cells = [[text.shown(str(c)) if str(c) else "" for c in line] for line in self._lines]
        widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
        return "\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in cells)

    def as_markdown(self) -> str:
        head, *body = ([text.markdown(str(cell)) for cell in line] for line in self._lines)
        return "\n".join(f"| {' | '.join(line)} |" for line in [head, ["---"] * len(head), *body])

    def as_csv(self) -> str:
        return "".join(csv_lines(self._lines))


def figure(value: Estimate | float | None, style: str, *more: str) -> Cell:
    interval = [text.interval(value, style)] if isinstance(value, Estimate) else []
    return Cell(text.number(value, style), [*interval, *more])


def document(blocks: Iterable[str | Grid], *, as_markdown: bool) -> str:
    """Paragraphs and tables, for a terminal or as Markdown."""
    line, table = (text.markdown, Grid.as_markdown) if as_markdown else (text.shown, Grid.as_text)
    return "\n\n".join(line(b) if isinstance(b, str) else table(b) for b in blocks) + "\n"


def render_page(template: str, **values: object) -> str:
    tidy: dict[str, Any] = {"trim_blocks": True, "lstrip_blocks": True}
    loader = PackageLoader("demur.reporting", ".")
    pages = Environment(loader=loader, autoescape=True, undefined=StrictUndefined, **tidy)
    return pages.get_template(template).render(text=text, **values)
