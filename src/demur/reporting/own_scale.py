"""Thresholds and levels on the scale in which a model states its confidence."""

import math
from dataclasses import dataclass
from decimal import ROUND_FLOOR, ROUND_HALF_EVEN, Decimal
from functools import cached_property

import numpy as np

from demur.calibration.beta import ConfidenceMap
from demur.calibration.calibrator import ConfidenceCalibrator
from demur.evaluation.findings import Findings
from demur.evaluation.levels import FEW_LEVELS, Level, raw_threshold
from demur.reporting.grid import Cell, Grid, Row, figure
from demur.reporting.text import Words, shown, threshold_decimals, threshold_text
from demur.statistics.arrays import Floats

MOST_SOURCES = 5
# A threshold with no more digits than this is a confidence as the model wrote it.
WRITTEN_DIGITS = 6


def _safe(threshold: float, levels: Floats, fewest: int, rounding: str) -> Decimal:
    """With the fewest decimals that leave every one of the `levels` on its side."""
    exact = Decimal(repr(threshold))
    for decimals in range(fewest, 17):
        for way in (rounding, ROUND_FLOOR):
            short = exact.quantize(Decimal(10) ** -decimals, way)
            if ((levels >= float(short)) == (levels >= threshold)).all():
                return short
    return exact


@dataclass(frozen=True)
class Thresholds:
    """A model with scores has no scale of its own, and so no `maps`.

    The key None has the map of the sources without their own. Where the `levels` are
    `complete`, the model gave no other confidence.
    """

    maps: dict[str | None, ConfidenceMap]
    levels: list[Level]
    complete: bool = False

    @classmethod
    def of(cls, found: Findings) -> "Thresholds":
        if not isinstance(calibrator := found.bundle.calibrator, ConfidenceCalibrator):
            return cls({}, [])
        own = {name: each.map for name, each in calibrator.sources.items() if each.map}
        levels = found.audit.levels
        complete = sum(level.count for level in levels) == found.scored.policy.images
        return cls(dict([*own.items(), (None, calibrator.map)]), levels, complete)

    @cached_property
    def _written(self) -> Floats:
        return np.array([level.confidence for level in self.levels])

    @cached_property
    def chances(self) -> Floats:
        """Of the levels, with a row for each of the `maps`."""
        maps = self.maps.values()
        return np.array([each.chances(np.minimum(self._written / each.scale, 1)) for each in maps])

    def calibrated(self, threshold: float) -> str:
        if not self.levels or math.isinf(threshold):
            return threshold_text(threshold)
        return f"{_safe(threshold, self.chances, threshold_decimals(threshold), ROUND_HALF_EVEN):f}"

    def raw(self, threshold: float, source: str | None = None) -> Decimal:
        """Rounded down, so that the answer which the threshold stands on is still accepted."""
        fitted = self.maps.get(source, self.maps[None])
        raw = raw_threshold(fitted, threshold, self.levels)
        if len((exact := Decimal(repr(raw)).normalize()).as_tuple().digits) <= WRITTEN_DIGITS:
            return exact
        # Confidences crowd at the ends, where it is the distance from the end that counts.
        distance = max(min(raw, fitted.scale - raw), 1e-12)
        digits = 2 if self.complete else WRITTEN_DIGITS
        fewest = max(digits - math.ceil(math.log10(distance)), 0)
        return _safe(raw, self._written, fewest, ROUND_FLOOR).normalize()

    def own(self, threshold: float, source: str | None = None) -> str:
        raw = self.raw(threshold, source)
        return f"{raw:f}" if raw.is_finite() else threshold_text(math.inf)

    def by_source(self, threshold: float) -> list[str]:
        """Such as "88 for 'phone'" and "90 for any other source", or only "90"."""
        named = [name for name in self.maps if name is not None and threshold <= 1]
        parts = [f"{self.own(threshold, n)} for '{shown(n)}'" for n in named[:MOST_SOURCES]]
        if more := named[MOST_SOURCES:]:
            parts.append(f"tables/thresholds.csv has {len(more):,} more")
        return [*parts, self.own(threshold) + " for any other source" * bool(named)]

    def cells(self, threshold: float) -> list[Cell | str]:
        """Under `headings`."""
        if not self.maps:
            return [threshold_text(threshold)]
        own = self.by_source(threshold)
        return [self.calibrated(threshold), Cell("", own) if own[1:] else own[0]]

    @property
    def headings(self) -> list[str]:
        return ["calibrated threshold", "on the model's scale"] if self.maps else ["threshold"]

    def both(self, threshold: float) -> str:
        if not self.maps or math.isinf(threshold):
            return threshold_text(threshold)
        own = ", ".join(self.by_source(threshold)) + "," * (len(self.maps) > 1)
        return f"{own} on the model's own scale ({self.calibrated(threshold)} calibrated)"


def level_table(found: Findings) -> Grid | None:
    """Where a few levels hold most of the answers."""
    scale, rows = Thresholds.of(found), found.scored.policy.images
    if len(scale.levels) > FEW_LEVELS or (held := sum(e.count for e in scale.levels)) < rows / 2:
        return None
    shared, lines = len(scale.maps) == 1, []
    for level, chance in zip(scale.levels, scale.chances[-1], strict=True):
        share = Cell(f"{level.count / rows:.1%}", [f"{level.count:,}"])
        cells = [share, figure(level.accuracy, ".1%"), *[f"{chance:.1%}"] * shared]
        name = f"{Decimal(repr(level.confidence)).normalize():f}"
        lines.append(Row(name, [*cells, f"{level.coverage:.0%}"]))
    if held < rows:
        rest = Cell(f"{1 - held / rows:.1%}", [f"{rows - held:,}"])
        lines.append(Row("any other", [rest, *[""] * (2 + shared)]))
    share_of = f"share of {Words.of(found.bundle.contract).row}s"
    return Grid(["confidence", share_of, "right", *["calibrated"] * shared, "accepted"], lines)
