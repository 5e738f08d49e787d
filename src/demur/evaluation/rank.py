"""Several runs in order, on the receipts that they all share."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from demur.evaluation import gate
from demur.evaluation.figures import cost_mean
from demur.evaluation.findings import Findings
from demur.evaluation.naming import LabelMap, check_label_map
from demur.evaluation.pairing import Incomparable, Side, pair
from demur.inputs.dataset import codes
from demur.statistics.best import Standing, standings
from demur.statistics.clumping import TAIL
from demur.statistics.intervals import Estimate
from demur.statistics.units import Grouping

Cause = list[gate.Obstacle] | Incomparable  # why a run is not ranked


@dataclass(frozen=True)
class Ranked:
    """`deciding` has an interval that holds for all runs at once, and so for the one picked.

    A run has no `standing` if it is unfit to promote, or if its deciding figure is undefined.
    """

    run: Findings
    figures: dict[str, float | None]
    deciding: Estimate | None
    standing: Standing | None


@dataclass(frozen=True)
class Ranking:
    """The entries are in order, the best first. The runs `apart` cannot be set beside them."""

    split: str
    receipts: int
    deciding: str
    entries: list[Ranked]
    apart: list[tuple[Findings, Cause]]
    notes: list[str]


def _own_interval(side: Side, deciding: str, tail: float) -> Estimate | None:
    tally = side.outcomes.tally(side.unit)
    if deciding == "reviews_per_100":
        return tally.reviews[0].estimate(tail).times(100)
    if side.costs is not None:
        cost = cost_mean(side.outcomes, side.costs, side.dearest, side.unit)
        return cost.estimate(tail).times(100)
    return tally.risk.estimate(tail) if tally.risk.total else None


def one_answer_risk(run: Findings, split: str) -> float | None:
    """Of a run by receipt, as it is counted beside one that fuses photos.

    None if it accepts nothing, or if a receipt's images have several labels, which bars fusing.
    A receipt of fields has no one answer either.
    """
    if (contract := run.bundle.contract).has_fields:
        return None
    # Stated confidences tie, and the order in which runs are lined up then picks the photo.
    rows = run.rows(split).sort_by("image") if contract.stated else run.rows(split)
    grouping = Grouping(codes(rows["receipt_id"]), codes(rows["group"]))
    if len(rows.group_by(["receipt_id", "label"]).aggregate([])) > len(grouping.cluster_of_receipt):
        return None
    risk = Side.of("receipt", rows, grouping, None, as_one=True).outcomes.tally("receipt").risk
    return risk.hits / risk.total if risk.total else None


def _cause(run: Findings, anchor: Findings, label_map: LabelMap) -> Cause:
    """Why `run` cannot be ranked beside `anchor`, which is an empty list if it can."""
    try:
        on = pair([run, anchor], label_map).basis
    except Incomparable as cause:
        return cause
    return on.obstacles or [gate.Obstacle.TRADE] * on.can_trade


def _largest_group(
    runs: Sequence[Findings], label_map: LabelMap
) -> tuple[list[Findings], list[tuple[Findings, Cause]]]:
    """The most fit runs that can be judged on the terms of one, which comes last; and the rest."""

    def size(group: list[Findings]) -> tuple[int, int]:
        return sum(gate.fitness(run).fit for run in group), len(group)

    best: list[Findings] = []
    for anchor in reversed(runs):
        # A run of the best group gathers no more, unless it has costs that others would adopt.
        if anchor in best and anchor.bundle.policy.costs == best[-1].bundle.policy.costs:
            continue
        causes = [(run, _cause(run, anchor, label_map)) for run in runs if run is not anchor]
        if size(group := [*(run for run, cause in causes if not cause), anchor]) > size(best):
            best, apart = group, [(run, cause) for run, cause in causes if cause]
    return best, apart


def _distinct(runs: Sequence[Findings]) -> list[Findings]:
    """One result may be named in several ways, such as by its folder and as @champion."""
    kept: list[Findings] = []
    for run in runs:
        if not any(run.bundle == k.bundle and run.predictions.equals(k.predictions) for k in kept):
            kept.append(run)
    return kept


def rank(named: Sequence[Findings], label_map: LabelMap) -> Ranking:
    """It allows for picking the best of many."""
    check_label_map(named, label_map)
    runs, apart = _largest_group(distinct := _distinct(named), label_map)
    paired = pair(runs, label_map)
    figures, deciding = [side.figures() for side in paired.sides], paired.basis.deciding
    fit = [index for index, run in enumerate(runs) if gate.fitness(run).fit]
    ranked = {index: figure for index in fit if (figure := figures[index][deciding])}
    placed = dict(zip(ranked, standings([*ranked.values()]) if ranked else [], strict=True))
    entries = []
    for index, run in enumerate(runs):
        values = {name: figure.value if figure else None for name, figure in figures[index].items()}
        own = _own_interval(paired.sides[index], deciding, TAIL / len(runs))
        entries.append(Ranked(run, values, own, placed.get(index)))
    entries.sort(key=lambda entry: entry.standing.behind.value if entry.standing else math.inf)
    repeated = [run.name for run in named if not any(run is each for each in distinct)]
    notes = [f"{name} repeats a result, which is listed once." for name in repeated]
    return Ranking(paired.split, paired.receipts, deciding, entries, apart, notes + paired.notes)
