"""A champion and a challenger on the same receipts, paired by receipt."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from demur.errors import InputError
from demur.inputs.dataset import categories, codes
from demur.inputs.table import flags
from demur.policy.costs import class_costs
from demur.policy.fusing import surest_rows
from demur.serving.bundle import Bundle
from demur.statistics.arrays import Floats, Ints, recode, sum_by
from demur.statistics.intervals import ALPHA, holm
from demur.statistics.outcomes import Outcomes
from demur.statistics.paired import Difference, cost_ratio, difference, linearise
from demur.statistics.splitting import linked
from demur.statistics.units import Grouping

Verdict = Literal["better", "worse", "cannot tell"]


@dataclass(frozen=True)
class Contender:
    name: str
    bundle: Bundle
    predictions: Any

    @classmethod
    def load(cls, folder: Path, name: str) -> "Contender":
        try:
            with pq.ParquetFile(folder / "predictions.parquet") as file:
                predictions = file.read()
        except (OSError, pa.ArrowException):
            raise InputError(
                f"{folder} has no readable predictions.parquet. Give the results folder of a "
                "finished run, an audit's folder, or an MLflow run id."
            ) from None
        return cls(name, Bundle.load(folder / "bundle.json"), predictions)

    def rows(self, split: str) -> Any:
        return self.predictions.filter(pc.equal(self.predictions["split"], split))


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
    """A receipt that the challenger wrongly accepts and the champion did not."""

    receipt_id: str
    label: str
    predicted: str
    confidence: float
    was: Literal["right", "reviewed"]


@dataclass(frozen=True)
class Comparison:
    """`verdict` is None when the two were held to different budgets or units."""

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
    notes: list[str]

    @property
    def fails(self) -> bool:
        return self.verdict == "worse" or not self.challenger.bundle.budget_met


def _overlap(a: Any, b: Any, split: str, notes: list[str]) -> tuple[Any, Any]:
    """The receipts that both hold with the same labels, in one order."""
    both = pa.concat_tables([a, b])
    receipt, label, first = (
        codes(both["receipt_id"]),
        codes(both["label"]),
        np.arange(len(both)) < len(a),
    )
    cell = recode(receipt * (label.max() + 1) + label)
    differs = sum_by(receipt, (sum_by(cell, np.where(first, 1, -1)) != 0)[cell]) > 0
    in_a, in_b = sum_by(receipt, first) > 0, sum_by(receipt, ~first) > 0
    shared, changed = int((in_a & in_b).sum()), int((in_a & in_b & differs).sum())
    if shared == changed:
        raise InputError(
            f"The two runs share no {split} receipts with the same labels, so they cannot be "
            "compared. Run both on the same receipts with the same split config."
        )
    if changed > shared / 4:
        raise InputError(
            f"{changed:,} of the {shared:,} receipt ids that the runs share have other labels or "
            "images, so they are probably not the same receipts. Run both on the same data."
        )
    if differs.any():
        notes.append(
            f"The {split} sets differ, so they are compared on their overlap of "
            f"{shared - changed:,} receipts. Left out: {int((in_a & ~in_b).sum()):,} only in the "
            f"champion's, {int((in_b & ~in_a).sum()):,} only in the challenger's and {changed:,} "
            "whose labels or number of images changed."
        )
    keep = ~differs[receipt]
    order = [(name, "ascending") for name in ("receipt_id", "label", "image")]
    return a.filter(keep[first]).sort_by(order), b.filter(keep[~first]).sort_by(order)


def _grouping(a: Any, b: Any) -> Grouping:
    """Receipts that either run grouped together stay together."""
    own = codes(a["group"])
    return Grouping(codes(a["receipt_id"]), recode(linked(own, codes(b["group"]))[own]))


def _one_answer(rows: Any, grouping: Grouping) -> Any:
    """Give all the photos of an unfused receipt the class of its surest one."""
    surest = surest_rows(np.asarray(rows["confidence"]), grouping.receipt)
    return rows.drop_columns("predicted").append_column("predicted", rows["predicted"].take(surest))


@dataclass(frozen=True)
class _Side:
    """`costs` has each row's, if the two runs have the same ones."""

    unit: str
    outcomes: Outcomes
    rows: Any
    costs: Floats | None
    dearest: float

    @classmethod
    def of(cls, bundle: Bundle, other: Bundle, rows: Any, grouping: Grouping) -> "_Side":
        own, costs = bundle.policy, None
        if other.policy.screening.fusion and not own.screening.fusion and bundle.unit == "receipt":
            rows = _one_answer(rows, grouping)
        if own.costs and own.costs == other.policy.costs:
            predicted = categories(rows["predicted"])
            costs = class_costs(own.costs, predicted.names)[predicted.codes]
        wrong = flags(pc.not_equal(rows["label"], rows["predicted"]))
        outcomes = Outcomes(wrong, flags(rows["accepted"]), grouping)
        return cls(bundle.unit, outcomes, rows, costs, max([1.0, *(own.costs or {}).values()]))

    def figures(self, rows: Ints, counting: str | None = None) -> dict[str, Any]:
        confidence, nll = (np.asarray(self.rows[name])[rows] for name in ("confidence", "nll"))
        part, counting = self.outcomes.take(rows), counting or self.unit
        found = linearise(part, confidence, nll, unit=self.unit, counting=counting)
        if self.costs is None:
            return found
        return {"cost_per_100": cost_ratio(part, self.costs[rows], self.dearest, counting), **found}


def _option_notes(old: Bundle, new: Bundle) -> Iterator[str]:
    fused = [bool(each.policy.screening.fusion) for each in (old, new)]
    if fused[0] != fused[1] and old.unit == new.unit:
        unfused = "challenger" if fused[0] else "champion"
        yield (
            "Only one run fuses photos, so both are judged by one answer a receipt: the "
            f"{unfused} by its surest photo's. Its own report counts a receipt as wrong if any "
            "photo is, and so shows a higher risk."
        )
    if old.policy.costs != new.policy.costs:
        yield (
            "The runs have different costs, so cost is not compared. A policy with costs accepts "
            "more cheap errors to avoid dear ones, which can raise its selective risk."
        )


def _verdict(change: Difference | None, p_value: float) -> Verdict:
    if change is None or p_value > ALPHA:
        return "cannot tell"
    return "better" if change.change < 0 else "worse"


def _slices(a: _Side, b: _Side) -> Iterator[SliceChange]:
    for column in ("source", "label"):
        values = categories(b.rows[column])
        for value, rows in values.groups() if len(values.names) > 1 else ():
            old, new = a.figures(rows, "image"), b.figures(rows, "image")
            receipts = len(np.unique(a.outcomes.grouping.receipt[rows]))
            yield SliceChange(column, value, receipts, {k: difference(old[k], new[k]) for k in old})


def _regressions(a: _Side, b: _Side) -> list[Regression]:
    grouping = a.outcomes.grouping
    was_missed = grouping.any(a.outcomes.wrong & a.outcomes.accepted)[grouping.receipt]
    was_held = grouping.any(~a.outcomes.accepted)[grouping.receipt]
    rows = b.rows.append_column("was", pa.array(np.where(was_held, "reviewed", "right")))
    rows = rows.filter(b.outcomes.wrong & b.outcomes.accepted & ~was_missed)
    worst: dict[str, Regression] = {}
    for row in (
        rows.sort_by([("confidence", "descending")])
        .select([*Regression.__annotations__])
        .to_pylist()
    ):
        worst.setdefault(row["receipt_id"], Regression(**row))
    return list(worst.values())


def compare(champion: Contender, challenger: Contender) -> Comparison:
    notes, split = [], "test"
    if not (len(champion.rows(split)) and len(challenger.rows(split))):
        split = "validation"
        notes.append(
            "A run left its test split unscored, so they are compared on validation, where their "
            "thresholds were chosen. Score the one you pick on the test split."
        )
    old_rows, new_rows = _overlap(champion.rows(split), challenger.rows(split), split, notes)
    old, new, grouping = champion.bundle, challenger.bundle, _grouping(old_rows, new_rows)
    a, b = _Side.of(old, new, old_rows, grouping), _Side.of(new, old, new_rows, grouping)
    notes += _option_notes(old, new)
    before, after = (side.figures(np.arange(len(old_rows))) for side in (a, b))
    figures = {name: difference(before[name], after[name]) for name in before}
    deciding = "reviews_per_100" if new.budget.reviews_per_100 is None else "selective_risk"
    deciding = "cost_per_100" if "cost_per_100" in figures else deciding
    comparable, change = (old.budget, old.unit) == (new.budget, new.unit), figures[deciding]
    slices = list(_slices(a, b))
    if comparable:
        changes = [each.figures[deciding] for each in slices]
        adjusted = holm([each.p_value if each else 1.0 for each in changes])
        verdicts = map(_verdict, changes, adjusted)
        slices = [replace(each, verdict=v) for each, v in zip(slices, verdicts, strict=True)]
    return Comparison(
        champion=champion,
        challenger=challenger,
        split=split,
        receipts=len(grouping.cluster_of_receipt),
        figures=figures,
        alone={k: (before[k] and before[k].value, after[k] and after[k].value) for k in before},
        deciding=deciding,
        verdict=_verdict(change, change.p_value if change else 1.0) if comparable else None,
        slices=slices,
        regressions=_regressions(a, b),
        notes=notes,
    )
