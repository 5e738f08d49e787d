"""A champion and a challenger on the same receipts, paired by receipt."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import pyarrow as pa

from demur.errors import InputError
from demur.evaluation.contender import Contender as Contender
from demur.evaluation.figures import PolicyFigures
from demur.evaluation.pairing import Side, pair
from demur.inputs.dataset import categories
from demur.statistics.intervals import ALPHA, Share, holm
from demur.statistics.paired import Difference, difference, growth_needed

Verdict = Literal["better", "worse", "cannot tell"]
LARGEST_RISK_MARGIN = 0.2
MOST_GROWTH = 1000


@dataclass(frozen=True)
class SliceChange:
    """`verdict` is on the deciding figure, Holm-adjusted over all slices, and only advisory."""

    column: str
    value: str
    receipts: int
    figures: dict[str, Difference | None]
    verdict: Verdict = "cannot tell"


@dataclass(frozen=True)
class Regression:
    """A unit that the challenger wrongly accepts and the champion did not."""

    image: str
    receipt_id: str
    label: str
    predicted: str
    confidence: float
    was: Literal["right", "reviewed"]


@dataclass(frozen=True)
class DegradedChange:
    """`worse` is on the share of units that are wrongly accepted, and only advisory."""

    name: str
    champion: PolicyFigures
    challenger: PolicyFigures
    worse: bool


@dataclass(frozen=True)
class Comparison:
    """`verdict` is None when the two were held to different budgets or units.

    `margin` is how much worse the challenger may be, on the scale of the deciding figure.
    """

    champion: Contender
    challenger: Contender
    split: str
    receipts: int
    figures: dict[str, Difference | None]
    alone: dict[str, tuple[float | None, float | None]]
    deciding: str
    verdict: Verdict | None
    slices: list[SliceChange]
    regressions: list[Regression]
    degraded: list[DegradedChange]
    margin: float | None
    notes: list[str]

    @property
    def change(self) -> Difference | None:
        return self.figures[self.deciding] if self.verdict else None

    @property
    def within_margin(self) -> bool:
        return bool(self.change and self.margin is not None and self.change.high <= self.margin)

    @property
    def adds_hold(self) -> bool:
        """A hold is paid for on the test split, but is meant for receipts that it may not have."""
        old, new = (run.bundle.policy.screening for run in (self.champion, self.challenger))
        return (
            bool(new.guard and not old.guard)
            or new.sources.holds_unseen > old.sources.holds_unseen
            or not {*new.sources.reviewed} <= {*old.sources.reviewed}
        )

    @property
    def fails(self) -> bool:
        return (self.verdict == "worse" and not self.within_margin) or not self.challenger.sound

    @property
    def more_receipts(self) -> int | None:
        """That would settle "cannot tell" if the change stayed as it is; None if none would."""
        if not self.change:
            return None
        lines = (0.0,) if self.margin is None else (0.0, self.margin)
        growth = min(growth_needed(self.change, line) for line in lines)
        return int(float(f"{self.receipts * (growth - 1):.2g}")) if growth < MOST_GROWTH else None


def _verdict(change: Difference | None, p_value: float) -> Verdict:
    if change is None or p_value > ALPHA:
        return "cannot tell"
    return "better" if change.change < 0 else "worse"


def _slices(a: Side, b: Side) -> Iterator[SliceChange]:
    for column in ("source", "label"):
        values = categories(b.rows[column])
        for value, rows in values.groups() if len(values.names) > 1 else ():
            old, new = a.figures(rows, "image"), b.figures(rows, "image")
            receipts = len(np.unique(a.outcomes.grouping.receipt[rows]))
            yield SliceChange(column, value, receipts, {k: difference(old[k], new[k]) for k in old})


def _regressions(a: Side, b: Side) -> list[Regression]:
    """In the challenger's unit. A receipt is shown by its most confident wrong image."""
    was_missed, was_held = a.outcomes.wrong & a.outcomes.accepted, ~a.outcomes.accepted
    if b.unit == "receipt":
        grouping = a.outcomes.grouping
        was_missed, was_held = (
            grouping.any(each)[grouping.receipt] for each in (was_missed, was_held)
        )
    rows = b.rows.append_column("was", pa.array(np.where(was_held, "reviewed", "right")))
    rows = rows.filter(b.outcomes.wrong & b.outcomes.accepted & ~was_missed)
    rows = rows.sort_by([("confidence", "descending")]).select([*Regression.__annotations__])
    worst: dict[str, Regression] = {}
    for row in rows.to_pylist():
        worst.setdefault(row["receipt_id" if b.unit == "receipt" else "image"], Regression(**row))
    return list(worst.values())


def wrong_accepts(policy: PolicyFigures, unit: str) -> Share:
    """Among all units. To be safe, a receipt's images count as wholly dependent."""
    units = policy.images if unit == "image" else policy.receipts
    return Share(policy.wrongly_accepted, units, units / policy.receipts)


def _degraded(champion: Contender, challenger: Contender) -> list[DegradedChange]:
    """The runs keep only totals of these, so the test is Fisher's, unpaired and Holm-adjusted."""
    unit, old, new = challenger.bundle.policy.unit, champion.degraded, challenger.degraded
    names = [name for name in new if name in old and champion.bundle.policy.unit == unit]
    p_values = [
        wrong_accepts(new[n], unit).p_above_share(wrong_accepts(old[n], unit)) for n in names
    ]
    return [
        DegradedChange(name, old[name], new[name], p_value <= ALPHA)
        for name, p_value in zip(names, holm(p_values), strict=True)
    ]


def compare(champion: Contender, challenger: Contender, margin: float | None = None) -> Comparison:
    paired = pair([champion, challenger])
    (a, b), deciding = paired.sides, paired.deciding
    if deciding == "selective_risk" and margin is not None and margin > LARGEST_RISK_MARGIN:
        raise InputError(
            f"A margin of {margin:g} would allow {100 * margin:g} points more risk. Give a share "
            f"of at most {LARGEST_RISK_MARGIN:g}, such as 0.005 for half a point."
        )
    before, after = a.figures(), b.figures()
    figures = {name: difference(before[name], after[name]) for name in before}
    slices, change, verdict = list(_slices(a, b)), figures[deciding], None
    if paired.comparable:
        changes = [each.figures[deciding] for each in slices]
        verdicts = map(_verdict, changes, holm([each.p_value if each else 1.0 for each in changes]))
        slices = [replace(each, verdict=v) for each, v in zip(slices, verdicts, strict=True)]
        verdict = _verdict(change, change.p_value if change else 1.0)
    alone = {
        name: (old.value if old else None, new.value if (new := after[name]) else None)
        for name, old in before.items()
    }
    return Comparison(
        champion=champion,
        challenger=challenger,
        split=paired.split,
        receipts=paired.receipts,
        figures=figures,
        alone=alone,
        deciding=deciding,
        verdict=verdict,
        slices=slices,
        regressions=_regressions(a, b),
        degraded=_degraded(champion, challenger),
        margin=margin,
        notes=paired.notes,
    )
