"""A challenger beside the champion, on the receipts that they share."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import pyarrow as pa

from demur.evaluation import gate
from demur.evaluation.figures import PolicyFigures
from demur.evaluation.findings import Findings
from demur.evaluation.naming import check_label_map
from demur.evaluation.pairing import Incomparable, Side, pair
from demur.inputs.dataset import categories
from demur.statistics.intervals import ALPHA, Share, holm
from demur.statistics.paired import Difference, difference, growth_needed

MOST_GROWTH = 1000


@dataclass(frozen=True)
class SliceChange:
    """`verdict` is on the deciding figure, Holm-adjusted over all slices, and only advisory."""

    column: str
    value: str
    receipts: int
    figures: dict[str, Difference | None]
    verdict: gate.Verdict = "cannot tell"


@dataclass(frozen=True)
class Regression:
    """A unit that the challenger wrongly accepts and the champion did not.

    With a `field`, the label and the answer are its values. A judged row may have no label.
    """

    image: str
    receipt_id: str
    label: str | None
    predicted: str
    confidence: float
    was: Literal["right", "reviewed"]
    field: str | None = None


@dataclass(frozen=True)
class DegradedChange:
    """`worse` is on the share of units that are wrongly accepted, and only advisory."""

    name: str
    champion: PolicyFigures
    challenger: PolicyFigures
    worse: bool


@dataclass(frozen=True)
class Comparison:
    """`alone` has each figure of the two runs, also where its change is undefined."""

    champion: Findings
    challenger: Findings
    split: str
    receipts: int
    figures: dict[str, Difference | None]
    alone: dict[str, tuple[float | None, float | None]]
    judgement: gate.Judgement
    slices: list[SliceChange]
    regressions: list[Regression]
    degraded: list[DegradedChange]
    notes: list[str]

    @property
    def more_receipts(self) -> int | None:
        """That would settle "cannot tell" if the change stayed as it is; None if none would."""
        change, margin = self.judgement.change, self.judgement.margin
        if not change:
            return None
        growth = min(growth_needed(change, line) for line in (0.0, margin or 0.0))
        return int(float(f"{self.receipts * (growth - 1):.2g}")) if growth < MOST_GROWTH else None


def _slices(a: Side, b: Side) -> Iterator[SliceChange]:
    for column in ("source", "field" if "field" in b.rows.column_names else "label"):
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
        was_missed = grouping.any(was_missed)[grouping.receipt]
        was_held = grouping.any(was_held)[grouping.receipt]
    rows = b.rows.append_column("was", pa.array(np.where(was_held, "reviewed", "right")))
    rows = rows.filter(b.outcomes.wrong & b.outcomes.accepted & ~was_missed)
    names = [name for name in Regression.__annotations__ if name in rows.column_names]
    worst: dict[object, Regression] = {}
    for row in rows.sort_by([("confidence", "descending")]).select(names).to_pylist():
        unit = row["receipt_id"] if b.unit == "receipt" else (row["image"], row.get("field"))
        worst.setdefault(unit, Regression(**row))
    return list(worst.values())


def wrong_accepts(policy: PolicyFigures, unit: str) -> Share:
    """Among all units. To be safe, a receipt's images count as wholly dependent."""
    units = policy.images if unit == "image" else policy.receipts
    return Share(policy.wrongly_accepted, units, units / policy.receipts)


def _degraded(champion: Findings, challenger: Findings) -> list[DegradedChange]:
    """The runs keep only totals of these, so the test is Fisher's, unpaired and Holm-adjusted."""
    unit = challenger.bundle.policy.unit
    old = {each.name: each.policy for each in champion.stress.conditions[1:]}
    new = {each.name: each.policy for each in challenger.stress.conditions[1:]}
    names = [name for name in new if name in old and champion.bundle.policy.unit == unit]
    shares = [(wrong_accepts(old[name], unit), wrong_accepts(new[name], unit)) for name in names]
    p_values = [after.p_above_share(before) for before, after in shares]
    return [
        DegradedChange(name, old[name], new[name], p_value <= ALPHA)
        for name, p_value in zip(names, holm(p_values), strict=True)
    ]


def compare(champion: Findings, challenger: Findings, terms: gate.Terms) -> Comparison:
    check_label_map([champion, challenger], terms.label_map)
    paired = pair([champion, challenger], terms.label_map)
    (a, b), policies = paired.sides, (champion.bundle.policy, challenger.bundle.policy)
    before, after = a.figures(), b.figures()
    figures = {name: difference(before[name], after[name]) for name in before}
    judgement = gate.judge(*policies, paired.basis, figures, terms.margin)
    slices = list(_slices(a, b)) if judgement.verdict else []
    changes = [each.figures[judgement.deciding] for each in slices]
    advice = map(gate.verdict_on, changes, holm([c.p_value if c else 1.0 for c in changes]))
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
        judgement=judgement,
        slices=[replace(each, verdict=v) for each, v in zip(slices, advice, strict=True)],
        regressions=_regressions(a, b),
        degraded=_degraded(champion, challenger),
        notes=paired.notes,
    )


@dataclass(frozen=True)
class Challenge:
    """`outcome` is the comparison with the champion, why there is none, or None without one."""

    challenger: Findings
    outcome: Comparison | Incomparable | None
    ruling: gate.Ruling


def challenge(
    find_champion: Callable[[], Findings | None], challenger: Findings, terms: gate.Terms
) -> Challenge:
    """`find_champion` may raise Incomparable, for a champion whose results are gone."""
    outcome: Comparison | Incomparable | None = None
    try:
        if (champion := find_champion()) and not gate.fitness(champion).missed:
            outcome = compare(champion, challenger, terms)
    except Incomparable as cause:
        outcome = cause
    judgement = outcome.judgement if isinstance(outcome, Comparison) else None
    ruling = gate.ruling(gate.fitness(challenger), judgement, terms, vacant=outcome is None)
    return Challenge(challenger, outcome, ruling)
