"""Runs lined up on the receipts that they all hold, and counted in one way."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from demur.evaluation.contender import Contender, Incomparable, outcomes_of
from demur.inputs.dataset import categories, codes
from demur.policy.costs import class_costs
from demur.policy.fusing import surest_rows
from demur.serving.bundle import Bundle
from demur.statistics.arrays import Floats, Ints, recode, sum_by
from demur.statistics.outcomes import Outcomes
from demur.statistics.paired import Linearised, cost_ratio, linearise
from demur.statistics.splitting import linked
from demur.statistics.units import Grouping


def _overlap(tables: Sequence[Any], split: str, notes: list[str]) -> list[Any]:
    """The receipts that all hold with the same labels, in one order."""
    every = pa.concat_tables(table.select(["receipt_id", "label"]) for table in tables)
    receipt, label = codes(every["receipt_id"]), codes(every["label"])
    run = np.repeat(np.arange(len(tables)), [len(table) for table in tables])
    cell = recode(receipt * (label.max() + 1) + label)
    counts = np.array([sum_by(cell, run == index) for index in range(len(tables))])
    differs = sum_by(receipt, (counts != counts[0]).any(axis=0)[cell]) > 0
    in_all = np.all([sum_by(receipt, run == index) > 0 for index in range(len(tables))], axis=0)
    shared, changed = int(in_all.sum()), int((in_all & differs).sum())
    if shared == changed:
        raise Incomparable(
            f"The runs share no {split} receipts with the same labels, so they cannot be "
            "compared. Run them on the same receipts with the same split config."
        )
    if changed > shared / 4:
        raise Incomparable(
            f"{changed:,} of the {shared:,} receipt ids that the runs share have other labels or "
            "images, so they are probably not the same receipts. Run them on the same data."
        )
    if differs.any():
        notes.append(
            f"The {split} sets differ, so they are compared on their overlap of "
            f"{shared - changed:,} receipts. That leaves out {len(in_all) - shared:,} that not "
            f"every run has, and {changed:,} whose labels or number of images changed."
        )
    order = [(name, "ascending") for name in ("receipt_id", "label", "image")]
    keep = ~differs[receipt]
    return [table.filter(keep[run == index]).sort_by(order) for index, table in enumerate(tables)]


def _grouping(tables: Sequence[Any]) -> Grouping:
    """Receipts that any run grouped together stay together."""
    cluster = codes(tables[0]["group"])
    for table in tables[1:]:
        cluster = recode(linked(cluster, codes(table["group"]))[cluster])
    return Grouping(codes(tables[0]["receipt_id"]), cluster)


def _one_answer(rows: Any, grouping: Grouping) -> Any:
    """Give all the photos of an unfused receipt the class of its surest one."""
    surest = surest_rows(np.asarray(rows["confidence"]), grouping.receipt)
    return rows.drop_columns("predicted").append_column("predicted", rows["predicted"].take(surest))


@dataclass(frozen=True)
class Side:
    """One run on the shared receipts. `costs` has each row's, if all runs have the same ones."""

    unit: str
    outcomes: Outcomes
    rows: Any
    costs: Floats | None
    dearest: float

    @classmethod
    def of(cls, bundle: Bundle, every: Sequence[Bundle], rows: Any, grouping: Grouping) -> "Side":
        own, costs = bundle.policy, None
        any_fused = any(each.policy.screening.fusion for each in every)
        if any_fused and not own.screening.fusion and bundle.policy.unit == "receipt":
            rows = _one_answer(rows, grouping)
        if own.costs and all(each.policy.costs == own.costs for each in every):
            predicted = categories(rows["predicted"])
            costs = class_costs(own.costs, predicted.names)[predicted.codes]
        dearest = max([1.0, *(own.costs or {}).values()])
        return cls(bundle.policy.unit, outcomes_of(rows, grouping), rows, costs, dearest)

    def figures(
        self, rows: Ints | None = None, counting: str | None = None
    ) -> dict[str, Linearised | None]:
        rows = np.arange(len(self.rows)) if rows is None else rows
        confidence, nll = (np.asarray(self.rows[name])[rows] for name in ("confidence", "nll"))
        part, counting = self.outcomes.take(rows), counting or self.unit
        found = linearise(part, confidence, nll, unit=self.unit, counting=counting)
        if self.costs is None:
            return found
        return {"cost_per_100": cost_ratio(part, self.costs[rows], self.dearest, counting), **found}


def _count_differently(bundles: Sequence[Bundle]) -> bool:
    fused = {bool(each.policy.screening.fusion) for each in bundles if each.unit == "receipt"}
    return len(fused) > 1


def _option_notes(bundles: Sequence[Bundle]) -> Iterator[str]:
    if _count_differently(bundles):
        yield (
            "Not every run fuses photos, so all are judged by one answer a receipt: an unfused run "
            "by its surest photo's. Its own report counts a receipt as wrong if any photo is, and "
            "so shows a higher risk. The same error budget is therefore a stricter one for it."
        )
    if any(each.policy.costs != bundles[0].policy.costs for each in bundles):
        yield (
            "The runs have different costs, so cost is not compared. A policy with costs accepts "
            "more cheap errors to avoid dear ones, which can raise its selective risk."
        )


@dataclass(frozen=True)
class Pairing:
    """`deciding` is the figure that settles which run is better, if they are `comparable`."""

    split: str
    receipts: int
    sides: list[Side]
    deciding: str
    comparable: bool
    notes: list[str]


def pair(runs: Sequence[Contender]) -> Pairing:
    notes, split, bundles = [], "test", [run.bundle for run in runs]
    if not all(len(run.rows(split)) for run in runs):
        split = "validation"
        notes.append(
            "A run left its test split unscored, so they are compared on validation, where their "
            "thresholds were chosen. Score the one you pick on the test split."
        )
    tables = _overlap([run.rows(split) for run in runs], split, notes)
    grouping, last = _grouping(tables), bundles[-1]
    sides = [Side.of(b, bundles, rows, grouping) for b, rows in zip(bundles, tables, strict=True)]
    deciding = "selective_risk" if sides[-1].costs is None else "cost_per_100"
    comparable = all((each.budget, each.unit) == (last.budget, last.unit) for each in bundles)
    met = any(each.budget_met for each in bundles if each.budget == last.budget)
    if last.budget.risk_sets_threshold(met):
        deciding, comparable = "reviews_per_100", comparable and not _count_differently(bundles)
    return Pairing(
        split=split,
        receipts=len(grouping.cluster_of_receipt),
        sides=sides,
        deciding=deciding,
        comparable=comparable,
        notes=[*notes, *_option_notes(bundles)],
    )
