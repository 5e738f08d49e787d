"""One name for each class or field in the runs that are compared, and those that they lack."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from demur.errors import InputError, listing
from demur.evaluation.findings import Findings
from demur.inputs.dataset import categories
from demur.policy.policy import Policy
from demur.policy.wrong import NONE_OF_THESE, Match
from demur.serving.reading import plain
from demur.serving.stated import class_key

LabelMap = Mapping[str, str]
# With fewer rows, or a smaller share of them, a class is not seen to have gone to another.
MOST_OF_A_CLASS, FEWEST_OF_A_CLASS = 0.5, 10


def with_columns(rows: Any, **columns: Any) -> Any:
    for name, values in columns.items():
        rows = rows.set_column(rows.column_names.index(name), name, values)
    return rows


def _distinct(column: Any) -> set[str]:
    return {*pc.unique(column).to_pylist()}


def _labels(run: Findings) -> set[str]:
    """The true classes. The label of a field is a value, and names nothing."""
    return set() if run.bundle.contract.has_fields else _distinct(run.predictions["label"])


def check_label_map(runs: Sequence[Findings], label_map: LabelMap) -> None:
    known = sorted({name for run in runs for name in run.bundle.contract.classes})
    known += sorted({name for run in runs for name in _labels(run)} - {*known})
    if unknown := [name for name in label_map if name not in known]:
        kinds = "fields" if all(run.bundle.contract.has_fields for run in runs) else "classes"
        raise InputError(
            f"--label-map names {listing(unknown)}, but the runs' {kinds} are {listing(known, 20)}."
        )


@dataclass(frozen=True)
class Naming:
    """Names take their common `spelling`, and then go through the `label_map`.

    It `joins` classes if a run tells two spellings apart that another takes for one.
    """

    spelling: LabelMap
    label_map: LabelMap
    joins: bool = False

    @classmethod
    def of(cls, runs: Sequence[Findings], label_map: LabelMap) -> "Naming":
        """A model that states its answers spells them in its own way. The last run's way wins."""
        if not (stated := [each for run in runs if (each := run.bundle.contract.stated)]):
            return cls({}, label_map)
        names = [sorted({*run.bundle.contract.classes, *_labels(run)}) for run in runs]
        every = [*label_map.values(), *(name for own in names for name in own), NONE_OF_THESE]
        key = {name: plain(class_key(name, "exact")) for name in every}
        match: Match = "loose" if any(each.match == "loose" for each in stated) else "exact"
        usual, told_apart = {key[name]: name for name in every}, set()
        for own in names:
            last = {key[name]: class_key(name, match) for name in own}
            told_apart |= {key[name] for name in own if last[key[name]] != class_key(name, match)}
        spelt = {name: name if key[name] in told_apart else usual[key[name]] for name in every}
        return cls(
            {old: new for old, new in spelt.items() if old != new},
            {spelt.get(old, old): spelt[new] for old, new in label_map.items()},
            joins=any(len({spelt[name] for name in own}) < len(own) for own in names),
        )

    def name(self, own: str) -> str:
        spelt = self.spelling.get(own, own)
        return self.label_map.get(spelt, spelt)

    @property
    def dropped(self) -> list[str]:
        """The names that are mapped to null."""
        return [old for old, new in self.label_map.items() if new == NONE_OF_THESE]

    def classes(self, run: Findings) -> set[str]:
        return {*map(self.name, run.bundle.contract.classes)} - {NONE_OF_THESE}

    def policy(self, run: Findings) -> Policy:
        """Classes that the map joins get their highest cost and their lowest limit."""

        def renamed(values: dict[str, float] | None, highest: bool) -> dict[str, float] | None:
            pairs = sorted((values or {}).items(), key=lambda item: item[1], reverse=not highest)
            last_wins = {self.name(name): value for name, value in pairs}
            if run.bundle.contract.has_fields:
                last_wins.pop(NONE_OF_THESE, None)
            return last_wins or None

        policy = run.bundle.policy
        budget = replace(policy.budget, class_max_risk=renamed(policy.budget.class_max_risk, False))
        return replace(policy, budget=budget, costs=renamed(policy.costs, True))

    def rows(self, run: Findings, split: str) -> Any:
        """A class that not every model has keeps its name, or two such would count as one."""
        rows = run.rows(split)
        kept = replace(self, label_map={**self.label_map, **{old: old for old in self.dropped}})

        def renamed(column: Any) -> Any:
            found = categories(column)
            return pa.array([*map(kept.name, found.names)], pa.string()).take(found.codes)

        if not (self.spelling or self.label_map):
            return rows
        columns = ["field"] if run.bundle.contract.has_fields else ["label", "predicted"]
        return with_columns(rows, **{name: renamed(rows[name]) for name in columns})

    def changes(self, runs: Sequence[Findings], tables: Sequence[Any]) -> Iterator[str]:
        """What shows that the runs have other classes. `tables` are their rows on shared receipts.

        A model that states its answers has no list of classes, only those that its study met. So
        beside one, a class is missed only where it is true of a shared receipt.
        """
        is_open = any(run.bundle.contract.stated for run in runs)
        classes = [self.classes(run) for run in runs]
        met = [{*map(self.name, _labels(run))} if is_open else set() for run in runs]
        common = set.intersection(*map(set.union, classes, met))
        for run, own, rows in zip(runs, classes, tables, strict=True):
            if extra := sorted((own & _distinct(rows["label"]) if is_open else own) - common):
                yield f"{run.name} has {listing(extra)}, which not every run has as a class."
            elif run.bundle.contract.stated:
                yield from self._renamed_answers(run, rows)

    def _renamed_answers(self, run: Findings, rows: Any) -> Iterator[str]:
        """An answer that is never true, and is mostly given for a class that is never answered."""
        answers, labels = categories(rows["predicted"]), categories(rows["label"])
        answered, true = (
            {*map(self.name, _distinct(run.predictions[column])), *self.dropped, NONE_OF_THESE}
            for column in ("predicted", "label")
        )
        for answer, given in answers.groups():
            if answer in true or len(given) < FEWEST_OF_A_CLASS:
                continue
            counts = np.bincount(labels.codes[given])
            label = labels.names[int(counts.argmax())]
            if counts.max() > MOST_OF_A_CLASS * len(given) and label not in answered:
                yield f"{run.name} answers {answer!r} for {label!r}, which it never answers."
