"""Runs lined up on the receipts that they all hold, with one set of labels, counted in one way."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from demur.errors import InputError, listing
from demur.evaluation.findings import Findings
from demur.evaluation.gate import Basis, Obstacle, basis, count_differently
from demur.evaluation.naming import (
    FEWEST_OF_A_CLASS,
    MOST_OF_A_CLASS,
    LabelMap,
    Naming,
    with_columns,
)
from demur.evaluation.values import judge_values
from demur.inputs.dataset import categories, codes
from demur.inputs.table import flags
from demur.policy.costs import class_costs
from demur.policy.policy import Policy
from demur.policy.wrong import NONE_OF_THESE, are_wrong, compared_as, one_answer
from demur.statistics.arrays import Bools, Floats, Ints, recode, sum_by
from demur.statistics.categories import Categories
from demur.statistics.outcomes import Outcomes
from demur.statistics.paired import Linearised, cost_ratio, linearise
from demur.statistics.scaled import Answers
from demur.statistics.splitting import linked
from demur.statistics.stated import losses_of_being_right
from demur.statistics.units import Grouping, running_totals

# Corrections touch few receipts. Beyond this share, the labels mean something else.
MOST_RELABELLED = 0.25


class Incomparable(InputError):
    """Runs cannot be set side by side, though nothing is wrong with the request."""


def _has_fields(rows: Any) -> bool:
    return "field" in rows.column_names


def _wrong(rows: Any) -> Bools:
    """Of rows of predictions, where a field's value has been judged already."""
    if _has_fields(rows):
        return ~flags(rows["correct"])
    both = codes(pa.chunked_array([*rows["predicted"].chunks, *rows["label"].chunks]))
    return are_wrong(*np.split(both, 2))


def _shared_fields(
    runs: Sequence[Findings], tables: list[Any], naming: Naming, notes: list[str]
) -> tuple[list[Any], bool]:
    """The rows of the fields that every run has, and whether shared receipts have no others."""
    common = set.intersection(*map(naming.classes, runs))
    if not common:
        raise Incomparable(
            "The runs share no field, so they cannot be compared. If fields were renamed, say so "
            "with --label-map OLD=NEW."
        )
    receipts, said = pc.unique(tables[0]["receipt_id"]), []
    for rows in tables[1:]:
        receipts = receipts.filter(pc.is_in(receipts, rows["receipt_id"]))
    for run, rows in zip(runs, tables, strict=True):
        own = pc.unique(rows["field"].filter(pc.is_in(rows["receipt_id"], receipts))).to_pylist()
        if extra := sorted({*own} - common - {*naming.dropped}):
            said.append(f"{run.name} has {listing(extra)}, which not every run has as a field.")
    if said or naming.dropped:
        notes += [
            *said,
            f"The figures are on the fields {listing(sorted(common), 20)} alone. A run that has "
            "others chose its threshold with them, and spends reviews on them.",
        ]
    kept = pa.array(sorted(common))
    return [rows.filter(pc.is_in(rows["field"], kept)) for rows in tables], not said


def _within(outer: Ints, inner: Ints) -> Ints:
    return recode(outer * (inner.max() + 1) + inner)


def _loose_codes(column: Any) -> Ints:
    texts = categories(column.fill_null(""))
    return Categories.of([compared_as(each, "loose") for each in texts.names]).codes[texts.codes]


def _alike_first(part: Ints, run: Ints, keys: Sequence[Ints]) -> Ints:
    """A place that one row of every run shares, by the first of the `keys` to give one, or -1."""
    place, runs = np.full(len(part), -1), int(run.max()) + 1
    for key in keys:
        if len(rows := np.flatnonzero(place < 0)):
            cell = _within(part[rows], key[rows])
            (turn,) = running_totals(_within(cell, run[rows]), np.ones(len(rows)))
            slot = _within(cell, turn.astype(np.intp))
            place[rows] = np.where(sum_by(slot)[slot] == runs, place.max() + 1 + slot, -1)
    return place


def _overlap(tables: Sequence[Any], split: str, notes: list[str]) -> list[Any]:
    """The receipts that all hold with as many images, in one order. Labels play no part in that."""
    fields = ["field"] * _has_fields(tables[0])
    names = ["receipt_id", "label", "image", "predicted", *fields]
    every = pa.concat_tables(table.select(names) for table in tables)
    receipt, label = codes(every["receipt_id"]), codes(every["label"].fill_null(""))
    run = np.repeat(np.arange(len(tables)), [len(table) for table in tables])

    def uneven(whole: Ints, cell: Ints) -> Bools:
        """For each row, whether its whole has a cell of which the runs hold different numbers."""
        counts = np.array([sum_by(cell, run == index) for index in range(len(tables))])
        return np.asarray(sum_by(whole, (counts != counts[0]).any(axis=0)[cell]) > 0)[whole]

    part = _within(receipt, codes(every["field"])) if fields else receipt
    if (left_out := uneven(receipt, part)).all():
        raise Incomparable(
            f"The runs share no {split} receipts{' with the same fields' * len(fields)}, so they "
            "cannot be compared. Run them on the same receipts with the same split config."
        )
    if left_out.any():
        shared = len(np.unique(receipt[~left_out]))
        notes.append(
            f"The {split} sets differ, so they are compared on their overlap of {shared:,} "
            f"receipts. That leaves out {receipt.max() + 1 - shared:,} that a run lacks, or has "
            f"with {'other fields' if fields else 'another number of images'}."
        )
    # Images may be renamed, so labels line up a receipt's rows, unless they changed too.
    place = np.where(changed := uneven(part, _within(part, label)), -1, label)
    if changed.any():
        # Then the images' names do, unless they differ or may only count the rows of a file.
        numbered = flags(pc.utf8_is_digit(every["image"])) & bool(fields)
        nameless = changed & (uneven(part, _within(part, codes(every["image"]))) | numbered)
        keys = [_loose_codes(every["label"]), *[_loose_codes(every["predicted"])] * len(fields)]
        place = np.where(nameless, _alike_first(part, run, keys), place)
    order = [(name, "ascending") for name in ("receipt_id", *fields, "_place", "image")]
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


def _moved(columns: Sequence[Any], changed: Bools) -> list[str]:
    """What to say if the labels that changed are mostly all those of some classes or fields."""
    moved = set()
    for named in map(categories, columns):
        counts, totals = sum_by(named.codes, changed), sum_by(named.codes)
        most = (counts > MOST_OF_A_CLASS * totals) & (counts >= FEWEST_OF_A_CLASS)
        moved |= {*compress(named.names, most)}
    beside = ~flags(pc.is_in(columns[-1], pa.array(sorted(moved), columns[-1].type)))
    if moved and changed[beside].sum() <= MOST_RELABELLED * beside.sum() and beside.any():
        return [f"Most labels of {listing(sorted(moved))} differ between the runs."]
    return []


def _named_where_known(tables: list[Any], naming: Naming) -> list[Any]:
    """NONE_OF_THESE gives way to the class that another run has gained for the same image."""
    gained = pa.array(naming.dropped, pa.string())
    for labels in [each["label"] for each in tables] if len(gained) else ():
        known = pc.is_in(labels, gained.cast(labels.type))
        nameless = (pc.and_(known, pc.equal(each["label"], NONE_OF_THESE)) for each in tables)
        tables = [
            with_columns(each, label=pc.if_else(rows, labels, each["label"]))
            for each, rows in zip(tables, nameless, strict=True)
        ]
    return tables


def _relabelling_note(runs: Sequence[Findings], relabelled: int, of: int, fields: bool) -> str:
    if relabelled > MOST_RELABELLED * of:
        raise Incomparable(
            f"{relabelled:,} of the {of:,} {'fields' if fields else 'receipt ids'} that the runs "
            "share have other labels, so they are probably not the same receipts. Run them on the "
            f"same data{', or put them on common classes with --label-map' * (not fields)}."
        )
    return (
        f"The labels of {relabelled:,} {'fields' if fields else 'receipts'} differ between the "
        f"runs. Every run is judged by those of {runs[-1].name}."
    )


def _one_set_of_labels(
    runs: Sequence[Findings], tables: list[Any], grouping: Grouping, naming: Naming
) -> tuple[list[Any], list[str], bool]:
    """The rows under the last run's labels, what to say, and whether the classes are the same."""
    if said := [*naming.changes(runs, tables)]:
        return tables, said, False
    tables = _named_where_known(tables, naming)
    labels = tables[-1]["label"]
    changed = np.any([flags(pc.not_equal(each["label"], labels)) for each in tables], axis=0)
    receipts, relabelled = len(grouping.cluster_of_receipt), int(grouping.any(changed).sum())
    if not relabelled:
        return tables, [], True
    if said := _moved([each["label"] for each in tables], changed):
        return tables, said, False
    note = _relabelling_note(runs, relabelled, receipts, fields=False)
    # A run keeps the NLL of its own label alone.
    unknown = pa.array(np.where(changed, np.nan, 0))
    tables = [with_columns(each, label=labels, nll=pc.add(each["nll"], unknown)) for each in tables]
    return tables, [note], True


def _one_rule(
    runs: Sequence[Findings], tables: list[Any]
) -> tuple[list[Any], list[str], bool, str | None]:
    """As `_one_set_of_labels`, for fields. Last comes the rule, if the runs had different ones."""
    judged = judge_values(runs, tables)
    if said := _moved([tables[-1]["field"]], judged.relabelled):
        return tables, said, False, None
    if changed := int(judged.relabelled.sum()):
        said = [_relabelling_note(runs, changed, len(judged.relabelled), fields=True)]
    return judged.tables, said, True, judged.rule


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
        if as_one:
            own = categories(rows["predicted"])
            one = one_answer(Answers(own.codes, np.asarray(rows["confidence"])), grouping.receipt)
            rows = with_columns(rows, predicted=pa.array(own.names).take(one))
        outcomes, priced = Outcomes(_wrong(rows), flags(rows["accepted"]), grouping), None
        if costs:
            named = categories(rows["field" if _has_fields(rows) else "predicted"])
            priced = class_costs(costs, named.names)[named.codes]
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


def _like_losses(runs: Sequence[Findings], tables: list[Any]) -> list[Any]:
    """An NLL is compared where every run has one. Beside one confidence, it is of being right."""
    if any(run.bundle.contract.stated for run in runs):
        losses = [losses_of_being_right(np.asarray(t["confidence"]), ~_wrong(t)) for t in tables]
    else:
        unknown = 0 * np.sum([np.asarray(rows["nll"]) for rows in tables], axis=0)
        losses = [np.asarray(rows["nll"]) + unknown for rows in tables]
    return [with_columns(t, nll=pa.array(nll)) for t, nll in zip(tables, losses, strict=True)]


def _reads_fields(runs: Sequence[Findings]) -> bool:
    kinds = {run.bundle.contract.has_fields: run.name for run in runs}
    if len(kinds) > 1:
        raise Incomparable(
            f"{kinds[True]} reads the values of fields, and {kinds[False]} names a class, so they "
            "cannot be compared. If they answer the same question, give both studies the column "
            "`field`, or neither."
        )
    return True in kinds


@dataclass(frozen=True)
class Pairing:
    split: str
    receipts: int
    sides: list[Side]
    basis: Basis
    notes: list[str]


def pair(runs: Sequence[Findings], label_map: LabelMap) -> Pairing:
    """The last run is the challenger: its costs and its labels count for all."""
    notes, split, fields, naming = [], "test", _reads_fields(runs), Naming.of(runs, label_map)
    if any(run.measured.split != split for run in runs):
        split = "validation"
        notes.append(
            "A run left its test split unscored, so they are compared on validation, where their "
            "thresholds were chosen. Score the one you pick on the test split."
        )
    tables, shared = [naming.rows(run, split) for run in runs], True
    if fields:
        tables, shared = _shared_fields(runs, tables, naming, notes)
    grouping = _grouping(tables := _overlap(tables, split, notes))
    if fields:
        tables, on_labels, alike, rule = _one_rule(runs, tables)
    else:
        tables, on_labels, alike = _one_set_of_labels(runs, tables, grouping, naming)
        rule = "names that differ only in case or spacing are one class" if naming.joins else None
    if rule:
        on_labels.append(
            f"The runs' own reports count right answers in different ways. Here, for all, {rule}."
        )
    on = basis(policies := [*map(naming.policy, runs)], rules_differ=bool(rule))
    if not (shared and alike):
        on = replace(on, obstacles=[*on.obstacles, Obstacle.FIELDS if fields else Obstacle.CLASSES])
    if any(run.measured.to_relabel for run in runs):
        on = replace(on, obstacles=[*on.obstacles, Obstacle.RELABELLING])
    any_fused = any(each.screening.fusion for each in policies)
    sides = [
        Side.of(each.unit, rows, grouping, on.costs, any_fused and each.unit == "receipt")
        for each, rows in zip(policies, _like_losses(runs, tables), strict=True)
    ]
    notes += [*on_labels, *_option_notes(policies, on)]
    return Pairing(split, len(grouping.cluster_of_receipt), sides, on, notes)
