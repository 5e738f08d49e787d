"""The project's labelled receipts, as `collect` adds to them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import scipy

from demur.errors import InputError, listing
from demur.files import replacing
from demur.inputs.header import SCORES, one_hot_columns
from demur.inputs.labels import read_labels, whole_number
from demur.inputs.predictions import read_predictions
from demur.inputs.receipts import read_manifest
from demur.inputs.score_columns import table_scores
from demur.inputs.table import Table, read_table
from demur.live.collect.appending import write_edited
from demur.serving.bundle import Bundle
from demur.serving.names import is_score, match_classes
from demur.serving.reading import DECLARED, Columns, LabelKind
from demur.statistics.arrays import Ints

Record = Mapping[str, Any]


@dataclass(frozen=True)
class Study:
    """`order` gives the place in the bundle of each of the file's classes.

    `read_labels` gives a table's labels as indices of the bundle's classes.
    """

    table: Table
    classes: list[str]
    order: list[int]
    read: Callable[[Path], tuple[Table, Ints]]
    labels: Ints

    @classmethod
    def load(
        cls, path: Path, bundle: Bundle, names: Columns, kind: LabelKind, floor: float | None
    ) -> "Study":
        classes, order = bundle.contract.classes, list(range(len(bundle.contract.classes)))

        def read_manifest_file(file: Path) -> tuple[Table, Ints]:
            table = read_table(file, ["image", "receipt_id", "label"], names)
            return table, read_labels(table, classes, kind).indices

        def read_saved(file: Path) -> tuple[Table, Ints]:
            data = read_predictions(file, names, kind, floor)
            order[:] = _same_model(
                data.signature.classes, data.signature.model_revision, bundle, path
            )
            return read_table(file, ["label", SCORES], names), np.array(order)[data.labels]

        read = read_manifest_file if path.is_dir() else read_saved
        table, labels = read(read_manifest(path, names).path if path.is_dir() else path)
        if "receipt_id" not in table.columns:
            raise InputError(
                f"{path} has no receipt_id, so collected receipts could not be told from the rest. "
                "Add that column. To keep each row's split, copy the image names into it, or "
                "where there are none, number the rows from 0."
            )
        return cls(table, classes, order, read, labels)

    @cached_property
    def rows_of(self) -> dict[str, list[int]]:
        """By receipt id."""
        return {name: rows.tolist() for name, rows in self.table.categories("receipt_id").groups()}

    def _cell(self, name: str, row: int) -> Any:
        return self.table.columns[name][row].as_py()

    def _label(self, index: int) -> dict[str, Any]:
        """Spelt as the file spells that class, be it a name, an index or a one-hot row."""
        names = one_hot_columns([*self.table.columns]) or ["label"]
        if len(alike := np.flatnonzero(self.labels == index)):
            return {name: self._cell(name, int(alike[0])) for name in names}
        first = self.table.cell(names[0], 0)
        by_index = whole_number(first) is not None and first != self.classes[self.labels[0]]
        return {"label": str(self.order.index(index)) if by_index else self.classes[index]}

    @cached_property
    def _scores(self) -> Callable[[Record], dict[str, Any]]:
        """From a record's logits to the file's own kind of scores."""
        if not any(map(is_score, self.table.columns)) or self.table.path.stem.lower() == "manifest":
            return lambda record: {}
        scores = table_scores(self.table, self.classes)
        packed = max((name for name in self.table.columns if is_score(name)), key=len)
        keyed = not scores.columns and self.table.cell(packed, 0).startswith("{")

        def written(record: Record) -> dict[str, Any]:
            logits = np.array([record[f"logit_{self.classes[at]}"] for at in self.order])
            values = scipy.special.softmax(logits) if scores.kind == "prob" else logits
            if scores.values.shape[1] == 1:
                values = values[1:] if scores.kind == "prob" else values[1:] - values[0]
            listed = values.tolist()
            if scores.columns:
                return dict(zip(scores.columns, listed, strict=True))
            return {packed: dict(zip(scores.names or (), listed, strict=True)) if keyed else listed}

        return written

    def edit(self, drop: Sequence[int], records: Sequence[Record], labels: Sequence[int]) -> None:
        """The file is replaced at once, and only if its copy reads back with the right labels."""
        table, spelt = self.table, {index: self._label(index) for index in set(labels)}
        declared = {name: self._cell(name, 0) for name in DECLARED if name in table.columns}
        rows = [
            {**record, **declared, **self._scores(record), **spelt[label]}
            for record, label in zip(records, labels, strict=True)
        ]
        ids = np.delete(np.asarray(table.text("receipt_id")), drop).tolist()
        expected = (
            [*ids, *(row["receipt_id"] for row in rows)],
            [*np.delete(self.labels, drop), *labels],
        )
        with replacing(table.path) as scratch:
            write_edited(table, drop, rows, scratch)
            try:
                copy, read = self.read(scratch)
                sound = (copy.text("receipt_id").to_pylist(), read.tolist()) == expected
                cause = "its ids or labels would read differently"
            except InputError as error:
                sound, cause = False, str(error).replace(str(scratch), "the copy")
            if not sound:
                raise InputError(
                    f"{table.path} was left as it is, since rows cannot be added to it safely "
                    f"({cause}). Save it as a plain CSV with class names for labels."
                )


def _same_model(classes: list[str], revision: str | None, bundle: Bundle, path: Path) -> list[int]:
    order = match_classes(bundle.contract.classes, classes)
    if order is None:
        raise InputError(f"{path} has the classes {listing(classes)}, which are not the batch's.")
    if revision != (decided_by := bundle.contract.model_revision):
        raise InputError(
            f"{path} holds the scores of the model {revision or 'without a revision'}, and the "
            f"batch those of {decided_by or 'one without'}. They cannot share a file."
        )
    return order
