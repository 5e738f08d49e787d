"""Runs lined up on the receipts that they all hold, with one set of labels, counted in one way."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from demur.errors import InputError, listing
from demur.evaluation.findings import Findings
from demur.evaluation.gate import Basis, Obstacle, basis, count_differently
from demur.inputs.dataset import categories, codes
from demur.inputs.table import flags
from demur.policy.costs import class_costs
from demur.policy.policy import Policy
from demur.policy.wrong import NONE_OF_THESE, are_wrong, one_answer
from demur.statistics.arrays import Bools, Floats, Ints, recode, sum_by
from demur.statistics.outcomes import Outcomes
from demur.statistics.paired import Linearised, cost_ratio, linearise
from demur.statistics.scaled import Answers
from demur.statistics.splitting import linked
from demur.statistics.units import Grouping

LabelMap = Mapping[str, str]
# Corrections touch few receipts. Beyond these shares, the labels mean something else.
MOST_RELABELLED, MOST_OF_A_CLASS, FEWEST_OF_A_CLASS = 0.25, 0.5, 10


class Incomparable(InputError):
    """Runs cannot be set side by side, though nothing is wrong with the request."""


def check_label_map(runs: Sequence[Findings], label_map: LabelMap) -> None:
    known = sorted({name for run in runs for name in run.bundle.contract.classes})
    known += sorted(
        {n for run in runs for n in categories(run.predictions["label"]).names} - {*known}
    )
    if unknown := [name for name in label_map if name not in known]:
        raise InputError(
            f"--label-map names {listing(unknown)}, but the runs' classes are {listing(known, 20)}."
        )


def mapped_classes(run: Findings, label_map: LabelMap) -> set[str]:
    return {label_map.get(name, name) for name in run.bundle.contract.classes} - {NONE_OF_THESE}


def mapped_policy(run: Findings, label_map: LabelMap) -> Policy:
    """Classes that the map joins get their highest cost and their lowest limit."""

    def renamed(values: dict[str, float] | None, highest: bool) -> dict[str, float] | None:
        last_wins = sorted((values or {}).items(), key=lambda item: item[1], reverse=not highest)
        return {label_map.get(name, name): value for name, value in last_wins} or None

    policy = run.bundle.policy
    budget = replace(policy.budget, class_max_risk=renamed(policy.budget.class_max_risk, False))
    return replace(policy, budget=budget, costs=renamed(policy.costs, True))


def _with(rows: Any, **columns: Any) -> Any:
    for name, values in columns.items():
        rows = rows.set_column(rows.column_names.index(name), name, values)
    return rows


def _mapped_rows(rows: Any, label_map: LabelMap) -> Any:
    """A class that not every model has keeps its name, or two such would count as one."""
    label_map = {old: new for old, new in label_map.items() if new != NONE_OF_THESE}

    def renamed(column: Any) -> Any:
        found = categories(column)
        return pa.array([label_map.get(name, name) for name in found.names]).take(found.codes)

    if not label_map:
        return rows
    return _with(rows, label=renamed(rows["label"]), predicted=renamed(rows["predicted"]))


def _overlap(tables: Sequence[Any], split: str, notes: list[str]) -> list[Any]:
    """The receipts that all hold with as many images, in one order. Labels play no part in that."""
    every = pa.concat_tables(table.select(["receipt_id", "label"]) for table in tables)
    receipt, label = codes(every["receipt_id"]), codes(every["label"])
    run = np.repeat(np.arange(len(tables)), [len(table) for table in tables])

    def uneven(cell: Ints) -> Bools:
        """For each row, whether the runs have different numbers of rows in its cell."""
        counts = np.array([sum_by(cell, run == index) for index in range(len(tables))])
        return np.asarray((counts != counts[0]).any(axis=0)[cell])

    if (left_out := uneven(receipt)).all():
        raise Incomparable(
            f"The runs share no {split} receipts, so they cannot be compared. Run them on the "
            "same receipts with the same split config."
        )
    if left_out.any():
        shared = len(np.unique(receipt[~left_out]))
        notes.append(
            f"The {split} sets differ, so they are compared on their overlap of {shared:,} "
            f"receipts. That leaves out {receipt.max() + 1 - shared:,} that a run lacks, or has "
            "with another number of images."
        )
    # Images may be renamed, so labels line up a receipt's rows, unless they changed too.
    relabelled = (sum_by(receipt, uneven(recode(receipt * (label.max() + 1) + label))) > 0)[receipt]
    place = np.where(relabelled, -1, label)
    order = [(name, "ascending") for name in ("receipt_id", "_place", "image")]
    return [
        table.append_column("_place", pa.array(place[run == index]))
        .filter(~left_out[run == index])
        .sort_by(order)
        for index, table in enumerate(tables)
    ]


def _grouping(tables: Sequence[Any]) -> Grouping:
    """Receipts that any run grouped together stay together."""
    cluster = codes(tables[0]["group"])
    for table in tables[1:]:
        cluster = recode(linked(cluster, codes(table["group"]))[cluster])
    return Grouping(codes(tables[0]["receipt_id"]), cluster)


def _class_changes(runs: Sequence[Findings], label_map: LabelMap) -> Iterator[str]:
    classes = [mapped_classes(run, label_map) for run in runs]
    for run, own in zip(runs, classes, strict=True):
        if extra := sorted(own - set.intersection(*classes)):
            yield f"{run.name} has {listing(extra)}, which not every run has as a class."


def _moved_classes(tables: Sequence[Any], changed: Bools) -> list[str]:
    """The classes of which most images, in any run, have another label in another run."""
    moved = set()
    for labels in (categories(table["label"]) for table in tables):
        counts, totals = sum_by(labels.codes, changed), sum_by(labels.codes)
        most = (counts > MOST_OF_A_CLASS * totals) & (counts >= FEWEST_OF_A_CLASS)
        moved |= {*compress(labels.names, most)}
    return sorted(moved)


def _named_where_known(tables: list[Any], label_map: LabelMap) -> list[Any]:
    """NONE_OF_THESE gives way to the class that another run has gained for the same image."""
    gained = pa.array([old for old, new in label_map.items() if new == NONE_OF_THESE], pa.string())
    for labels in [each["label"] for each in tables] if len(gained) else ():
        known = pc.is_in(labels, gained.cast(labels.type))
        nameless = (pc.and_(known, pc.equal(each["label"], NONE_OF_THESE)) for each in tables)
        tables = [
            _with(each, label=pc.if_else(rows, labels, each["label"]))
            for each, rows in zip(tables, nameless, strict=True)
        ]
    return tables


def _one_set_of_labels(
    runs: Sequence[Findings], tables: list[Any], grouping: Grouping, label_map: LabelMap
) -> tuple[list[Any], list[str], bool]:
    """The rows under the last run's labels, what to say, and whether the classes are the same."""
    if said := [*_class_changes(runs, label_map)]:
        return tables, said, False
    tables = _named_where_known(tables, label_map)
    labels = tables[-1]["label"]
    changed = np.any([flags(pc.not_equal(each["label"], labels)) for each in tables], axis=0)
    receipts, relabelled = len(grouping.cluster_of_receipt), int(grouping.any(changed).sum())
    if not relabelled:
        return tables, [], True
    moved = _moved_classes(tables, changed)
    beside = ~flags(pc.is_in(labels, pa.array(moved, labels.type)))
    if moved and changed[beside].sum() <= MOST_RELABELLED * beside.sum() and beside.any():
        return tables, [f"Most labels of {listing(moved)} differ between the runs."], False
    if relabelled > MOST_RELABELLED * receipts:
        raise Incomparable(
            f"{relabelled:,} of the {receipts:,} receipt ids that the runs share have other "
            "labels, so they are probably not the same receipts. Run them on the same data, or "
            "put them on common classes with --label-map."
        )
    # A run keeps the NLL of its own label alone.
    unknown = pa.array(np.where(changed, np.nan, 0))
    tables = [_with(each, label=labels, nll=pc.add(each["nll"], unknown)) for each in tables]
    note = (
        f"The labels of {relabelled:,} receipts differ between the runs. Every run is judged by "
        f"those of {runs[-1].name}."
    )
    return tables, [note], True


@dataclass(frozen=True)
class Side:
    """One run on the shared receipts. `costs` has each row's, where the runs are priced."""

    unit: str
    outcomes: Outcomes
    rows: Any
    costs: Floats | None
    dearest: float

    @classmethod
    def of(
        cls, unit: str, rows: Any, grouping: Grouping, costs: dict[str, float] | None, as_one: bool
    ) -> "Side":
        """`as_one` gives all the photos of a receipt one answer, as fusing would."""
        both = categories(pa.chunked_array([*rows["predicted"].chunks, *rows["label"].chunks]))
        predicted, labels = np.split(both.codes, 2)
        if as_one:
            answers = Answers(predicted, np.asarray(rows["confidence"]))
            predicted = one_answer(answers, grouping.receipt)
            rows = _with(rows, predicted=pa.array(both.names).take(predicted))
        outcomes = Outcomes(are_wrong(predicted, labels), flags(rows["accepted"]), grouping)
        priced = class_costs(costs, both.names)[predicted] if costs else None
        return cls(unit, outcomes, rows, priced, max([1.0, *(costs or {}).values()]))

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


def _option_notes(policies: Sequence[Policy], on: Basis) -> Iterator[str]:
    if count_differently(policies):
        yield (
            "Not every run fuses photos, so all are judged by one answer a receipt: an unfused run "
            "by its surest photo's. Its own report counts a receipt as wrong if any photo is, and "
            "so shows a higher risk. The same error budget is therefore a stricter one for it."
        )
    if on.costs and not all(each.costs for each in policies):
        yield (
            "Not every run has costs, so all are priced alike, and judged on cost. A policy with "
            "costs accepts more cheap errors to avoid dear ones, which can raise its error rate."
        )


@dataclass(frozen=True)
class Pairing:
    split: str
    receipts: int
    sides: list[Side]
    basis: Basis
    notes: list[str]


def pair(runs: Sequence[Findings], label_map: LabelMap) -> Pairing:
    """The last run is the challenger: its costs and its labels count for all."""
    notes, split = [], "test"
    if any(run.measured.split != split for run in runs):
        split = "validation"
        notes.append(
            "A run left its test split unscored, so they are compared on validation, where their "
            "thresholds were chosen. Score the one you pick on the test split."
        )
    tables = _overlap([_mapped_rows(run.rows(split), label_map) for run in runs], split, notes)
    grouping = _grouping(tables)
    tables, on_labels, same_classes = _one_set_of_labels(runs, tables, grouping, label_map)
    on = basis(policies := [mapped_policy(run, label_map) for run in runs])
    if not same_classes:
        on = replace(on, obstacles=[*on.obstacles, Obstacle.CLASSES])
    if any(run.measured.to_relabel for run in runs):
        on = replace(on, obstacles=[*on.obstacles, Obstacle.RELABELLING])
    # An NLL is compared where every run has one.
    unknown = pa.array(0 * np.sum([np.asarray(rows["nll"]) for rows in tables], axis=0))
    tables = [_with(rows, nll=pc.add(rows["nll"], unknown)) for rows in tables]
    any_fused = any(each.screening.fusion for each in policies)
    sides = [
        Side.of(each.unit, rows, grouping, on.costs, any_fused and each.unit == "receipt")
        for each, rows in zip(policies, tables, strict=True)
    ]
    notes += [*on_labels, *_option_notes(policies, on)]
    return Pairing(split, len(grouping.cluster_of_receipt), sides, on, notes)
