"""The project's labelled receipts, as `collect` adds to them."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from tempfile import gettempdir
from typing import Any

import numpy as np
import scipy

from demur.errors import InputError, listing
from demur.files import clear_scratch, file_digest, locked, real_file, replacing
from demur.inputs.config import InputsConfig
from demur.inputs.header import SCORES, one_hot_columns
from demur.inputs.labels import study_labels, whole_number
from demur.inputs.predictions import read_predictions
from demur.inputs.receipts import read_manifest
from demur.inputs.score_columns import table_scores
from demur.inputs.table import Table, read_table
from demur.live.collect.appending import write_edited
from demur.policy.wrong import UNLABELLED
from demur.serving.bundle import Bundle
from demur.serving.reading import DECLARED, is_score, match_classes
from demur.statistics.arrays import Ints
from demur.statistics.splitting import first_spellings

Record = Mapping[str, Any]


@dataclass(frozen=True)
class Study:
    """`labels` index the bundle's `classes`. `order` has the place there of each of the file's."""

    inputs: InputsConfig
    bundle: Bundle
    table: Table
    labels: Ints
    order: list[int]
    digest: str

    @classmethod
    def read(cls, file: Path, inputs: InputsConfig, bundle: Bundle) -> "Study":
        classes, digest = bundle.contract.classes, file_digest(file)
        if Path(inputs.receipts).is_dir():
            table = read_table(file, ["image", "receipt_id", "label"], inputs.columns)
            labels = study_labels(table, classes, inputs).indices
            return cls(inputs, bundle, table, labels, list(range(len(classes))), digest)
        data = read_predictions(file, inputs)
        named, revision = data.signature.classes, data.signature.model_revision
        if (order := match_classes(classes, named)) is None:
            raise InputError(f"{file} has the classes {listing(named)}, which are not the batch's.")
        if revision != (decided_by := bundle.contract.model_revision):
            raise InputError(
                f"{file} holds the scores of the model {revision or 'without a revision'}, and the "
                f"batch those of {decided_by or 'one without'}. They cannot share a file."
            )
        table = read_table(file, ["label", SCORES], inputs.columns)
        if "receipt_id" not in table.columns:
            raise InputError(
                f"{file} has no receipt_id, so collected receipts could not be told from the rest. "
                "Add that column. To keep each row's split, copy the image names into it, or "
                "where there are none, number the rows from 0."
            )
        labels = np.array([*order, *range(len(order), len(data.signature.label_names)), UNLABELLED])
        return cls(inputs, bundle, table, labels[data.labels], order, digest)

    @property
    def classes(self) -> list[str]:
        return self.bundle.contract.classes

    @cached_property
    def pictured(self) -> bool:
        return Path(self.inputs.receipts).is_dir()

    def spelt(self, ids: Iterable[str]) -> list[str]:
        """As the study spells those that it has, however their accents are stored."""
        return first_spellings([*self.rows_of, *ids])[len(self.rows_of) :]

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
        if self.pictured:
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

    def edit(self, drop: Collection[str], records: Sequence[Record], labels: Sequence[int]) -> None:
        """The file is replaced at once, and only if its copy reads back with the right labels.

        A receipt that is dropped and added again keeps its cells in the study's own columns.
        """
        table, spelt = self.table, {index: self._label(index) for index in set(labels)}
        declared = {name: self._cell(name, 0) for name in DECLARED if name in table.columns}
        earlier, rows = {name: iter(self.rows_of[name]) for name in drop}, []
        for record, label in zip(records, labels, strict=True):
            row = {**record, **declared, **self._scores(record), **spelt[label]}
            if (at := next(earlier.get(row["receipt_id"], iter(())), None)) is not None:
                row |= {name: self._cell(name, at) for name in table.columns if name not in row}
            rows.append(row)
        gone = sorted(at for name in drop for at in self.rows_of[name])
        ids = np.delete(np.asarray(table.text("receipt_id")), gone).tolist()
        ids += [row["receipt_id"] for row in rows]
        expected = (ids, [*np.delete(self.labels, gone), *labels])
        with replacing(table.path) as scratch:
            try:
                write_edited(table, gone, rows, scratch)
                copy = self.read(scratch, self.inputs, self.bundle)
                if (copy.table.text("receipt_id").to_pylist(), copy.labels.tolist()) != expected:
                    raise InputError("Its ids or labels would read differently.")
            except InputError as error:
                raise InputError(
                    f"{table.path} was left as it is, since rows cannot be added to it safely. "
                    f"{str(error).replace(str(scratch), 'The copy')} Collect again after mending "
                    "that, or after putting a CSV with class names for labels in the file's place."
                ) from None
            if file_digest(table.path) != self.digest:
                raise InputError(f"{table.path} was changed by another program. Collect again.")


@contextmanager
def open_study(inputs: InputsConfig, bundle: Bundle) -> Iterator[Study]:
    """For one process at a time, also where several projects share the file."""
    path = Path(inputs.receipts)
    file = read_manifest(path, inputs.columns).path if path.is_dir() else path
    folder, status = real_file(file).parent, file.stat()
    # Hard links have no folder in common, but they do have a number.
    linked = Path(gettempdir(), f"demur-{status.st_dev}-{status.st_ino}.lock")
    with locked(linked if status.st_nlink > 1 else folder / ".collect.lock"):
        clear_scratch(folder)
        yield Study.read(file, inputs, bundle)
