"""A small canvas for charts, laid out so that text stays readable on a phone and on paper.

Legends and names get lines of their own, so that nothing overlaps however long they are.
"""

import math
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from html import escape

from demur.reporting.text import shown

WIDTH, LEFT, RIGHT = 400, 52, 384
FONT, LINE = 13, 17
INK, GRID = "#1c2127", "#e3e6ea"
LETTERS_A_LINE = 46
Point = tuple[float, float]


@dataclass(frozen=True)
class Axis:
    """Values from `low` to `high`, drawn from the pixel `start` to the pixel `end`."""

    low: float
    high: float
    start: float
    end: float
    percent: bool = True

    def __call__(self, value: float) -> float:
        return self.start + (self.end - self.start) * (value - self.low) / (self.high - self.low)

    def ticks(self) -> list[tuple[float, str]]:
        """At most six round values, each with its pixel and its label."""
        least = (self.high - self.low) / 5
        power = 10 ** math.floor(math.log10(least))
        step = next(power * times for times in (1, 2, 5, 10) if power * times >= least * 0.999)
        counts = range(math.ceil(self.low / step - 1e-9), math.floor(self.high / step + 1e-9) + 1)
        values = [count * step for count in counts]
        return [(self(v), f"{100 * v:.6g}%" if self.percent else f"{v:,.6g}") for v in values]


def from_zero(values: Iterable[float], start: float, end: float, percent: bool = True) -> Axis:
    return Axis(0, 1.05 * max(values, default=0) or 0.01, start, end, percent)


def _wrapped(text: str) -> list[str]:
    """At spaces where there are any. Capitals and East Asian letters take more room."""
    lines, line, width = [], "", 0.0
    for letter in text:
        line += letter
        wide = unicodedata.east_asian_width(letter) in "WF"
        width += 2 if wide else 1.6 if letter.isupper() or letter in "mw@%" else 1
        if width > LETTERS_A_LINE:
            head, space, rest = line.rpartition(" ")
            at_space = space and len(rest) < LETTERS_A_LINE / 3
            lines.append(head + space if at_space else line)
            line = rest if at_space else ""
            width = 1.6 * len(line)
    return [*lines, line] if line else lines


class Canvas:
    """It is filled from the top down. `depth` is the first free pixel."""

    def __init__(self) -> None:
        self._parts: list[str] = []
        self.depth: float = 0

    def _add(self, tag: str, content: str = "", **attributes: object) -> None:
        values = {k: f"{v:.1f}" if isinstance(v, float) else v for k, v in attributes.items()}
        listed = " ".join(f'{name.replace("_", "-")}="{value}"' for name, value in values.items())
        self._parts.append(f"<{tag} {listed}>{content}</{tag}>")

    def text(self, at: Point, words: str, anchor: str = "start", colour: str = INK) -> None:
        self._add("text", escape(shown(words)), x=at[0], y=at[1], text_anchor=anchor, fill=colour)

    def line(self, points: Iterable[Point], colour: str, width: float = 2, dash: str = "") -> None:
        style = {"stroke_width": width, "stroke_dasharray": dash or "none"}
        self._add("polyline", "", points=_listed(points), fill="none", stroke=colour, **style)

    def area(self, points: Iterable[Point], colour: str) -> None:
        self._add("polygon", points=_listed(points), fill=colour, opacity="0.15")

    def dots(self, points: Iterable[Point], colour: str, radius: float = 3) -> None:
        for x, y in points:
            self._add("circle", cx=x, cy=y, r=radius, fill=colour)

    def paragraph(self, words: str, left: float = 0, colour: str = INK) -> None:
        """On as many lines as it takes, in one element, so that a name is found whole."""
        lines = _wrapped(shown(words))
        spans = "".join(f'<tspan x="{left}" dy="{LINE}">{escape(line)}</tspan>' for line in lines)
        self._add("text", spans, y=self.depth - 4, fill=colour)
        self.depth += LINE * len(lines)

    def legend(self, words: str, colour: str, dash: str = "") -> None:
        self.line([(0, self.depth + 9), (20, self.depth + 9)], colour, 2, dash)
        self.paragraph(words, 26)

    def reserve(self, title: str, height: float) -> tuple[float, float]:
        """The bottom and the top of a plot under this title, which names its vertical axis."""
        self.depth += 6
        self.paragraph(title)
        top = self.depth + 10
        self.depth = top + height
        return self.depth, top

    def rows(self, ticks: Sequence[tuple[float, str]]) -> None:
        for y, label in ticks:
            self.line([(LEFT, y), (RIGHT, y)], GRID, 1)
            self.text((LEFT - 6, y + 4), label, "end")

    def bottom_axis(self, axis: Axis, title: str, top: float) -> None:
        """The grid goes under all that is drawn."""
        drawn, self._parts = self._parts, []
        for x, label in axis.ticks():
            self.line([(x, top), (x, self.depth + 4)], GRID, 1)
            self.text((x, self.depth + LINE), label, "middle")
        self._parts += drawn
        self.text(((axis.start + axis.end) / 2, self.depth + 2 * LINE + 2), title, "middle")
        self.depth += 2 * LINE + 8

    def __str__(self) -> str:
        return (
            f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="-2 0 {WIDTH + 6} {self.depth:.0f}" '
            f'font-family="system-ui, Arial, sans-serif" font-size="{FONT}">\n'
            + "\n".join(self._parts)
            + "\n</svg>\n"
        )


def _listed(points: Iterable[Point]) -> str:
    return " ".join(f"{x:.1f},{y:.1f}" for x, y in points)
