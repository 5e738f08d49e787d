"""The risk-coverage curve and the areas under it. Ties are never split."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from demur.statistics.arrays import Array, Bools, Floats, Ints, as_outcomes


@dataclass(frozen=True)
class CurvePoint:
    threshold: float
    coverage: float
    selective_risk: float
    accepted: int


@dataclass(frozen=True)
class Curve:
    """One entry for each distinct confidence, from the highest down."""

    threshold: Floats
    accepted: Ints
    wrong: Array

    @property
    def aurc(self) -> float:
        """Each unit contributes the selective risk at its own confidence."""
        risk = self.wrong / self.accepted * np.diff(self.accepted, prepend=0)
        return float(risk.sum() / self.accepted[-1])

    @property
    def augrc(self) -> float:
        """The area under the share of all units accepted and wrong (Traub et al., 2024)."""
        area = np.trapezoid(np.r_[0, self.wrong], np.r_[0, self.accepted])
        return float(area / float(self.accepted[-1]) ** 2)

    def evenly(self, most: int) -> Ints:
        """At most `most` positions on the curve, evenly spread in coverage."""
        counts = -(-np.arange(1, most + 1) * self.accepted[-1] // most)
        return np.unique(np.searchsorted(self.accepted, counts))

    def points(self, most: int = 200) -> list[CurvePoint]:
        at, units = self.evenly(most), int(self.accepted[-1])
        columns = (self.threshold[at].tolist(), self.accepted[at].tolist(), self.wrong[at].tolist())
        return [CurvePoint(t, n / units, e / n, n) for t, n, e in zip(*columns, strict=True)]


def risk_coverage(confidence: Floats, wrong: Bools) -> Curve:
    # Non-negative floats order as their bits do, and their sign bit is free. Shifting the outcome
    # into the key lets a plain sort, several times as fast as an argsort, carry it along.
    keys = confidence.view(np.uint64) << np.uint64(1)
    keys |= wrong
    keys.sort()
    errors = np.cumsum(keys.astype(np.uint8)[::-1] & 1, dtype=np.intp)
    keys >>= np.uint64(1)
    ordered = keys.view(np.float64)[::-1]
    last = np.flatnonzero(np.append(ordered[1:] != ordered[:-1], len(ordered) > 0))
    return Curve(ordered[last], last + 1, errors[last])


def aurc(confidence: Any, correct: Any) -> float:
    """The area under the risk-coverage curve. Lower is better."""
    scores, right = as_outcomes(confidence, correct)
    return risk_coverage(scores, ~right).aurc


def aurc_influence(curve: Curve, confidence: Floats, wrong: Bools) -> Floats:
    """Each unit's share of the AURC's sampling error, to first order."""
    accepted, risk = curve.accepted[::-1], (curve.wrong / curve.accepted)[::-1]
    weight = -np.diff(accepted, append=0) / accepted
    at = np.empty(len(confidence), np.intp)  # each unit's place on the curve, from the lowest up
    at[np.argsort(confidence)] = np.repeat(np.arange(len(accepted)), -np.diff(accepted, append=0))
    own = risk[at] - curve.aurc
    influence: Floats = own + wrong * np.cumsum(weight)[at] - np.cumsum(weight * risk)[at]
    return influence / len(confidence)
