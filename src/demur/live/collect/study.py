"""The project's labelled receipts, as `collect` adds to them."""

import json
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cache, cached_property
from pathlib import Path
from tempfile import gettempdir
from typing import Any, ClassVar

import numpy as np
import scipy

from demur.errors import InputError, listing
from demur.files import clear_scratch, copy_picture, file_digest, locked, real_file, replacing
from demur.inputs.cells import cell_text
from demur.inputs.config import InputsConfig
from demur.inputs.header import ANSWERS, one_hot_columns
from demur.inputs.image_store import ImageStore
from demur.inputs.labels import read_labels, study_labels, whole_number
from demur.inputs.manifest import Manifest
from demur.inputs.predictions import SavedPredictions, read_predictions
from demur.inputs.receipts import STUDY_COLUMNS, by_page, manifest_file, read_manifest
from demur.inputs.score_columns import table_scores
from demur.inputs.table import Table, read_table
from demur.live.collect.answers import Answer
from demur.live.collect.appending import write_edited
from demur.live.collect.folder_study import Pictures, edit_class_folders, edit_metadata
from demur.models.card import read_card
from demur.policy.wrong import NONE_OF_THESE, OFFERED, UNLABELLED, in_classes
from demur.serving.bundle import Bundle
from demur.serving.reading import DECLARED, is_score, match_classes
from demur.serving.stated import Stated
from demur.statistics.arrays import Array, Ints
from demur.statistics.splitting import first_spellings

Record = Mapping[str, Any]


def _manifest_in(file: Path, inputs: InputsConfig) -> Manifest:
    return Manifest(**vars(read_table(file, STUDY_COLUMNS, inputs.columns)))


def _other_classes(table: Table, inputs: InputsConfig, classes: Sequence[str]) -> str:
    """What shows that a study of pictures has other classes than these, if anything does."""
    present = None
    with suppress(InputError):  # collecting needs no model
        present = read_card(Path(inputs.model)).classes
    if present and match_classes(classes, present) is None:
        return f"The project's model has other classes ({listing(present, 12)})"
    label_map = inputs.label_map or {}
    further = {name for name in label_map.values() if name and name not in classes}
    if not further:
        labels = read_labels(table, classes, inputs.labels, label_map, blanks=True, live=True)
        further = {*labels.lacking} - {*label_map, NONE_OF_THESE}
    names = listing(sorted(further))
    return f"The study has labels that this batch's model lacks ({names})" if further else ""


def _holding(stated: Stated | None) -> str:
    if not stated:
        return "every class's score"
    return "the values of fields" if stated.fields else "a class and a confidence"


@dataclass(frozen=True)
class Study:
    """`labels` index the bundle's `classes`, and then those that it is `lacking`.

    `order` has the place there of each class of the file's `logits`. `apart` says why the study
    can take nothing from this bundle's batches, if it has moved on to another version. New rows
    must read back letter for letter in the `verbatim` columns.
    """

    inputs: InputsConfig
    bundle: Bundle
    table: Table
    digest: str
    labels: Ints
    lacking: Sequence[str] = ()
    order: Sequence[int] = ()
    logits: Array | None = None
    apart: str = ""
    verbatim: ClassVar[Sequence[str]] = ("receipt_id",)
    misread: ClassVar[str] = "Its ids or labels would read differently."

    @classmethod
    def read(cls, file: Path, inputs: InputsConfig, bundle: Bundle) -> "Study":
        """`file` is the receipts folder itself where that has no manifest."""
        classes, folder = bundle.contract.classes, Path(inputs.receipts)
        digest = file_digest(file) if file.is_file() else ""
        if folder.is_dir():
            table: Table = (
                by_page(_manifest_in(file, inputs), ImageStore(folder))
                if file.is_file()
                else read_manifest(folder, inputs.columns)
            )
            study = cls(inputs, bundle, table, digest, np.zeros(len(table), np.intp))
            if bundle.contract.stated:
                return replace(study, apart=f"{folder} holds pictures, and no model's answers")
            if apart := _other_classes(table, inputs, classes):
                return replace(study, apart=apart)
            found = study_labels(table, classes, inputs)
            return replace(
                study, labels=found.indices, lacking=found.lacking, order=range(len(classes))
            )
        data, table = (
            read_predictions(file, inputs),
            read_table(file, ["label", ANSWERS], inputs.columns),
        )
        if "receipt_id" not in table.columns:
            raise InputError(
                f"{file} has no receipt_id, so collected receipts could not be told from the rest. "
                "Add that column. To keep each row's split, copy the image names into it, or "
                "where there are none, number the rows from 0."
            )
        study = cls(inputs, bundle, table, digest, np.zeros(len(table), np.intp))
        named, revision = data.signature.classes, data.signature.model_revision
        if (theirs := _holding(data.signature.stated)) != (own := _holding(bundle.contract.stated)):
            return replace(study, apart=f"{file} holds {theirs}, and the batch {own}")
        if not bundle.contract.stated and match_classes(classes, named) is None:
            return replace(study, apart=f"{file} has other classes ({listing(named, 12)})")
        if revision != (decided_by := bundle.contract.model_revision):
            apart = (
                f"{file} holds the {'answers' if bundle.contract.stated else 'scores'} of the "
                f"model {revision or 'without a revision'}, and the "
                f"batch those of {decided_by or 'one without'}"
            )
            return replace(study, apart=apart)
        return study._with_labels(data)

    def _with_labels(self, data: SavedPredictions) -> "Study":
        order = match_classes(self.classes, data.signature.classes) or []
        labels = np.array([*order, *range(len(order), len(data.signature.label_names)), UNLABELLED])
        lacking, logits = data.signature.lacking, np.asarray(data.scores)
        return replace(
            self, labels=labels[data.labels], lacking=lacking, order=order, logits=logits
        )

    @property
    def classes(self) -> list[str]:
        return self.bundle.contract.classes

    @cached_property
    def pictured(self) -> bool:
        return Path(self.inputs.receipts).is_dir()

    @property
    def folder(self) -> Path:
        return Path(self.inputs.receipts) if self.pictured else self.table.path.parent

    def spelt(self, ids: Iterable[str]) -> list[str]:
        """As the study spells those that it has, however their accents are stored."""
        return first_spellings([*self.rows_of, *ids])[len(self.rows_of) :]

    @cached_property
    def rows_of(self) -> dict[str, list[int]]:
        """By receipt id."""
        return {name: rows.tolist() for name, rows in self.table.categories("receipt_id").groups()}

    def _cell(self, name: str, row: int) -> Any:
        return self.table.columns[name][row].as_py()

    @cached_property
    def _names(self) -> list[str | None]:
        """UNLABELLED indexes the last."""
        return [*self.classes, *self.lacking, None]

    def name_at(self, row: int) -> str | None:
        """Of a row's class, as the model knows it."""
        return self._names[int(self.labels[row])]

    def _maps(self, answer: Answer) -> bool:
        """Whether the answer is a label of the study's own, which still means what it did."""
        target = (self.inputs.label_map or {}).get(answer.study_label, "")
        return (NONE_OF_THESE if target is None else target) == answer.label

    def name_for(self, answer: Answer | None, predicted: str | None = None) -> str | None:
        """As `name_at` will give it, in a row where the model has `predicted` that."""
        if answer and answer.label == NONE_OF_THESE and self._maps(answer):
            return answer.study_label
        return answer.label if answer else None

    def _label(self, answer: Answer | None) -> dict[str, Any]:
        """Spelt as the file spells that class, be it a name, an index or a one-hot row."""
        names, label = one_hot_columns([*self.table.columns]) or ["label"], self.name_for(answer)
        if answer and self._maps(answer):
            return {"label": answer.study_label}
        if label is not None and label not in self.classes:
            return {"label": NONE_OF_THESE, OFFERED: json.dumps(self.classes, ensure_ascii=False)}
        index = UNLABELLED if label is None else self.classes.index(label)
        alike, label_map = np.flatnonzero(self.labels == index), self.inputs.label_map or {}
        if label_map and label is not None and "label" in self.table.columns:
            # A class has the study's name for it, unless it stands for several of those.
            written = self.table.categories("label")
            spelt = {written.names[written.codes[row]]: row for row in alike}
            own = [row for name, row in spelt.items() if name not in label_map]
            alike = np.array(own or [*spelt.values()] * (len(spelt) == 1 or label in label_map))
        if len(alike):
            return {name: self._cell(name, int(alike[0])) for name in names}
        if label is None:
            return dict.fromkeys(names, UNLABELLED if self.table.is_npz else "")
        row = int(in_classes(self.labels, len(self.classes)).argmax())
        first = self.table.cell(names[0], row)
        by_index = whole_number(first) is not None and first not in (self.name_at(row), *label_map)
        return {"label": str(self.order.index(index)) if by_index else label}

    @cached_property
    def _scores(self) -> Callable[[Record], dict[str, Any]]:
        """From a record's logits to the file's own kind of scores."""
        if self.pictured:
            return lambda record: {}
        scores = table_scores(self.table, self.classes, gaps=True)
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

    def _judgement(self, answer: Answer | None, row: Record) -> dict[str, Any]:
        """The cells that say whether the model was right, where a study has such."""
        return {}

    def awaits_judgement(self, answer: Answer | None, row: Record) -> bool:
        """Whether only the match rule calls this row wrong, in a study that its team judges."""
        return False

    def row(self, at: int) -> dict[str, Any]:
        return {name: self._cell(name, at) for name in self.table.columns}

    def rows_for(self, records: Sequence[Record]) -> list[dict[str, Any]]:
        """A receipt that the study has already keeps its cells in the study's own columns."""
        declared = {name: self._cell(name, 0) for name in DECLARED if name in self.table.columns}
        earlier, rows = {name: iter(rows) for name, rows in self.rows_of.items()}, []
        for record in records:
            at = next(earlier.get(record["receipt_id"], iter(())), None)
            kept = {} if at is None else self.row(at)
            rows.append({**kept, **record, **declared, **self._scores(record)})
        return rows

    def edit(
        self,
        drop: Collection[str],
        rows: Sequence[Record],
        answers: Sequence[Answer | None],
        pictures: Pictures,
    ) -> None:
        """Take out the receipts in `drop`, and add the rows with their pictures."""
        table, spelt = self.table, cache(self._label)
        said = [each and Answer(each.label, study_label=each.study_label) for each in answers]
        pairs = zip(rows, said, strict=True)
        rows = [{**r, OFFERED: "", **spelt(each), **self._judgement(each, r)} for r, each in pairs]
        layout = table.layout if isinstance(table, Manifest) else None
        if layout == "folders":
            edit_class_folders(table, drop, rows, pictures)
        elif layout == "metadata":
            edit_metadata(table, drop, rows, pictures, self.inputs.columns)
        else:
            for name in pictures:
                copy_picture(pictures[name](), self.folder / name)
            self._edit_file(drop, rows, said)

    def _edit_file(
        self, drop: Collection[str], rows: Sequence[Record], said: Sequence[Answer | None]
    ) -> None:
        """The file is replaced at once, and only if its copy reads back with the right labels."""
        table = self.table
        # The pages of a document share a row of the manifest.
        written = _manifest_in(table.path, self.inputs) if self.pictured else table
        gone = sorted(at for name in drop for at in self.rows_of[name])
        kept = np.delete(np.arange(len(table)), gone)
        texts = [
            [*table.text(name).take(kept).to_pylist(), *(cell_text(row[name]) for row in rows)]
            for name in self.verbatim
        ]
        added = map(self.name_for, said, (cell_text(row.get("predicted")) for row in rows))
        expected = (texts, [*map(self.name_at, kept.tolist()), *added])
        gone = np.flatnonzero(np.isin(written.numbers, table.numbers[gone])).tolist()
        with replacing(table.path) as scratch:
            try:
                write_edited(written, gone, rows, scratch)
                copy = self.read(scratch, self.inputs, self.bundle)
                names = [*map(copy.name_at, range(len(copy.table)))]
                if ([copy.table.text(n).to_pylist() for n in self.verbatim], names) != expected:
                    raise InputError(self.misread)
            except InputError as error:
                labels = "text" if self.bundle.contract.has_fields else "class names"
                raise InputError(
                    f"{table.path} was left as it is, since rows cannot be added to it safely. "
                    f"{str(error).replace(str(scratch), 'The copy')} Collect again after mending "
                    f"that, or after putting a CSV with {labels} for labels in the file's place."
                ) from None
            if file_digest(table.path) != self.digest:
                raise InputError(f"{table.path} was changed by another program. Collect again.")


@contextmanager
def open_study(inputs: InputsConfig, bundle: Bundle, kind: type[Study] = Study) -> Iterator[Study]:
    """For one process at a time, also where several projects share the file."""
    path = Path(inputs.receipts)
    file = manifest_file(path) or path
    folder, status = file if file.is_dir() else real_file(file).parent, file.stat()
    # Hard links have no folder in common, but they do have a number.
    linked = Path(gettempdir(), f"demur-{status.st_dev}-{status.st_ino}.lock")
    with locked(linked if file.is_file() and status.st_nlink > 1 else folder / ".collect.lock"):
        clear_scratch(folder)
        yield kind.read(file, inputs, bundle)
