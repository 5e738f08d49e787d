"""Labelled scores on disk: the form in which one stage hands data to the next."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from demur.files import read_json, write_json, writing
from demur.inputs.cells import encoded, roomy
from demur.inputs.parquet import STREAMING
from demur.policy.wrong import EMPTY, in_classes
from demur.serving.contract import Contract
from demur.serving.reading import QUALITY_PREFIX, Reading
from demur.serving.stated import Stated
from demur.statistics.arrays import Array, Ints
from demur.statistics.categories import Categories
from demur.statistics.units import Grouping

UNLABELLED_FOLDER = "unlabelled"
REPEATING = ("source", "split", "_label", "field", "model_revision", "preprocessing")


def categories(column: Any) -> Categories:
    numbers, names = encoded(column)
    return Categories(numbers, names.to_pylist())


def codes(column: Any) -> Ints:
    """Number the distinct values from 0, in order of appearance."""
    return encoded(column)[0]


@dataclass(frozen=True)
class Signature:
    """What is known of the model behind some scores, and which columns came with them.

    `lacking` are the true classes in the data that the model does not have.
    """

    classes: list[str]
    model_revision: str | None
    preprocessing: dict[str, Any] | None
    has_receipt_ids: bool
    has_sources: bool
    lone_score: bool = False
    probability_floor: float | None = None
    reading: Reading = Reading()  # noqa: RUF009 (it is frozen)
    label_map: dict[str, str | None] | None = None
    lacking: tuple[str, ...] = ()
    partial_scores: bool = False
    stated: Stated | None = None

    @property
    def has_fields(self) -> bool:
        return bool(self.stated and self.stated.fields)

    @property
    def judged(self) -> bool:
        return bool(self.stated and self.stated.judged)

    @property
    def label_names(self) -> list[str]:
        return [*self.classes, *self.lacking]

    def contract(self, policy_needs: Iterable[str], sources: Iterable[str] = ()) -> Contract:
        """Records must declare what these data did, and bring the fields that the policy reads."""
        declared = {"model_revision": self.model_revision, "preprocessing": self.preprocessing}
        known = [field for field, value in declared.items() if value is not None]
        return Contract(
            model_revision=self.model_revision,
            classes=self.classes,
            preprocessing=self.preprocessing,
            required_fields=[
                *(self.stated.columns if self.stated else ["logits"]),
                *known,
                *policy_needs,
            ],
            lone_score=self.lone_score,
            probability_floor=self.probability_floor,
            reading=self.reading,
            sources=tuple(sources),
            label_map=self.label_map,
            partial_scores=self.partial_scores,
            stated=self.stated,
        )

    def written_labels(self, labels: Ints) -> Any:
        """Written so that this study's bundle reads them back as the same classes."""
        by_index = self.reading.labels == "index"
        written = map(str, range(len(self.classes))) if by_index else self.classes
        label_map = self.label_map or {}
        origin = {target: label for label, target in label_map.items()}
        spelt = [origin.get(each, each) if each in label_map else each for each in written]
        return pa.array([*spelt, *self.lacking]).take(labels)


@dataclass(frozen=True)
class Dataset:
    """`scores` are logits, or a class and a confidence a row where the model states its answers.

    `rows` has `image`, `receipt_id`, `source` and the user's own columns, as text.

    Columns named `quality_<name>` are floating point if they hold numbers.

    demur's own columns start with an underscore: `_row` (the place in the input), `_label` (as
    in policy/wrong.py), and where they apply `_digest` (of the image file), `_trained`,
    `_cluster`, and a field's `_value` and `_true_value`.

    The validation split may bring `unlabelled` receipts, which only ever count as work.
    """

    scores: Array
    rows: Any
    signature: Signature
    unlabelled: "Dataset | None" = field(default=None, kw_only=True)

    def __len__(self) -> int:
        return len(self.scores)

    def take(self, rows: Ints) -> "Dataset":
        return Dataset(self.scores[rows], self.rows.take(rows), self.signature)

    def label_columns(self) -> dict[str, Any]:
        """As in a file that this study's bundle reads."""
        signature, reading = self.signature, self.signature.reading
        name = (reading.columns.label if "label" in reading.shadowed else None) or "label"
        if not signature.has_fields:
            return {name: signature.written_labels(self.labels)}
        true, right = self.rows["_true_value"], self.labels < len(signature.classes)
        written = pc.if_else(pc.equal(true, ""), EMPTY, true)
        return {name: written, **({"correct": pa.array(right)} if signature.judged else {})}

    @cached_property
    def in_classes(self) -> "Dataset":
        """The rows whose true class the model has, for the fits that need one."""
        if self.signature.stated:
            return self  # its fit asks only whether an answer is right
        known = in_classes(self.labels, len(self.signature.classes))
        return self if known.all() else self.take(np.flatnonzero(known))

    @cached_property
    def traffic(self) -> "Dataset":
        """These rows, and after them the unlabelled ones."""
        if not (more := self.unlabelled):
            return self
        rows = pa.concat_tables([self.rows, more.rows], promote_options="permissive")
        return Dataset(np.concatenate([self.scores, more.scores]), rows, self.signature)

    @cached_property
    def labels(self) -> Ints:
        return np.asarray(self.rows["_label"], np.intp)

    @cached_property
    def grouping(self) -> Grouping:
        receipt = codes(self.rows["receipt_id"])
        alone = self.rows["_cluster"].equals(self.rows["receipt_id"])
        return Grouping(receipt, receipt if alone else codes(self.rows["_cluster"]))

    @cached_property
    def sources(self) -> Categories | None:
        return categories(self.rows["source"]) if self.signature.has_sources else None

    @cached_property
    def quality(self) -> dict[str, Array]:
        """The `quality_<name>` columns that hold numbers, which a guard can read."""
        return {
            each.name: np.asarray(self.rows[each.name])
            for each in self.rows.schema
            if each.name.startswith(QUALITY_PREFIX) and pa.types.is_floating(each.type)
        }

    @classmethod
    def load(cls, folder: Path) -> "Dataset":
        """The scores are memory-mapped, not read."""
        rows = read_rows(folder / "rows.parquet")
        signature = read_json(folder / "signature.json", Signature)
        more = (
            cls.load(folder / UNLABELLED_FOLDER) if (folder / UNLABELLED_FOLDER).is_dir() else None
        )
        return cls(map_logits(folder / "logits.npy"), rows, signature, unlabelled=more)


def map_logits(path: Path) -> Array:
    return np.asarray(np.load(path, mmap_mode="r"))


def write_logits(path: Path, blocks: Iterable[Array], shape: tuple[int, ...], dtype: Any) -> None:
    """Write an .npy file block by block."""
    path.parent.mkdir(parents=True, exist_ok=True)
    header = {"descr": np.dtype(dtype).str, "fortran_order": False, "shape": shape}
    with writing(path), path.open("wb") as file:
        np.lib.format.write_array_header_1_0(file, header)
        for block in blocks:
            file.write(np.ascontiguousarray(block, dtype).data)


def _with_room(rows: Any) -> Any:
    return pa.table([roomy(column) for column in rows.columns], rows.column_names)


def read_rows(path: Path) -> Any:
    """A Parquet file of demur's own."""
    with pq.ParquetFile(path, **STREAMING) as file:
        return _with_room(file.read())


def parquet_writer(path: Path, schema: Any, compression: str = "snappy") -> Any:
    """Text reads back as plain text, also where it is given as a dictionary."""
    # Trying a dictionary on ids, numbers or fields' values takes longer than writing them.
    repeating = [*REPEATING, *(() if "field" in schema.names else ("label", "predicted"))]
    options = {"write_statistics": False, "store_schema": False}
    return pq.ParquetWriter(
        path, schema, use_dictionary=repeating, compression=compression, **options
    )


def write_dataset(
    folder: Path, blocks: Iterable[Array], dtype: Any, rows: Any, signature: Signature
) -> None:
    width = 2 if signature.stated else len(signature.classes)
    write_logits(folder / "logits.npy", blocks, (len(rows), width), dtype)
    rows = _with_room(rows).combine_chunks()
    # Not packed, like the scores beside it: the next stage would only unpack it again.
    with (
        writing(path := folder / "rows.parquet"),
        parquet_writer(path, rows.schema, "none") as writer,
    ):
        writer.write_table(rows)
    write_json(folder / "signature.json", signature)
