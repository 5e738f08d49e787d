"""Saved predictions, which stand in for a model and its images."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from demur.errors import InputError, listing
from demur.inputs.arrays import read_arrays
from demur.inputs.dataset import Dataset, Signature, categories
from demur.inputs.labels import LabelKind, label_indices
from demur.inputs.rows import image_rows
from demur.inputs.table import SCORES, Columns, Table, read_table
from demur.serving.contract import parse_preprocessing
from demur.serving.scores import SCORE_COLUMN, are_probabilities, log_probabilities, plain
from demur.statistics.arrays import Array, Ints, with_zero_column
from demur.statistics.blocks import spans

DECLARED = ("model_revision", "preprocessing")


def disguised_probabilities(path: Path) -> InputError:
    return InputError(
        f"{path}: the logits lie between 0 and 1 (and sum to 1, if there are several), so they "
        "look like probabilities. Name the columns prob_<class> (in an .npz, `probabilities`), "
        "or better, save the logits from before the softmax or sigmoid."
    )


def _are_disguised(scores: Array) -> bool:
    if scores.shape[1] == 1:
        return bool(scores.min() >= 0 and scores.max() <= 1)
    return all(are_probabilities(scores[span]).all() for span in spans(scores))


def _spell_like_labels(names: Sequence[str], labels: Sequence[str]) -> list[str]:
    """Headers get recased on their way through spreadsheets, so the labels' spelling counts."""
    spellings: dict[str, str] = {}
    for label in labels:
        if label not in names:
            spellings.setdefault(plain(label), label)
    used = set(labels)
    return [name if name in used else spellings.pop(plain(name), name) for name in names]


def _binary_classes(positive: str, labels: Sequence[str]) -> list[str]:
    """A lone score names the positive class. The other is whatever else the labels say."""
    positive = positive or "1"
    others = [label for label in labels if label != positive]
    if others and set(labels) - {"0", "1"} and len(others) < len(labels):
        return [others[0], positive]
    return [{"1": "0", "0": "1"}.get(positive, f"not_{positive}"), positive]


def _declared(table: Table, name: str) -> str | None:
    if name not in table.columns:
        return None
    values = categories(table.text(name))
    meaning = parse_preprocessing if name == "preprocessing" else str
    for code, value in enumerate(values.names):
        if meaning(value) != meaning(values.names[0]):
            table.refuse(
                int((values.codes == code).argmax()),
                f"{name} is {value!r}, but {values.names[0]!r} above. Audit one model at a time.",
            )
    return values.names[0] or None


def _refuse_non_finite(table: Table, scores: Array, columns: Sequence[str]) -> None:
    for span in spans(scores):
        if not np.isfinite(scores[span]).all():
            row, index = np.argwhere(~np.isfinite(scores[span]))[0] + (span.start, 0)
            name = columns[index]
            cell = table.cell(name, row) if name in table.columns else str(scores[row, index])
            remedy = (
                "Use one decimal mark throughout"
                if re.fullmatch(r"[-+]?\d+[.,][\d.,]+", cell)
                else "Correct or delete the row"
            )
            table.refuse(row, f"{name} is {cell!r}, which is not a finite number. {remedy}.")


def _from_probabilities(table: Table, scores: Array, labels: Ints, floor: float | None) -> Array:
    improper = ~are_probabilities(scores)
    if improper.any():
        row = int(improper.argmax())
        table.refuse(
            row,
            f"the probabilities run from {scores[row].min():g} and sum to {scores[row].sum():g}. "
            "Give every class's probability, or name the columns logit_<class> if they are logits.",
        )
    impossible = scores[np.arange(len(labels)), labels] == 0
    if floor is None and impossible.any():
        table.refuse(
            int(impossible.argmax()),
            f"the true class has probability 0 (as in {impossible.sum():,} rows in all), so the "
            "NLL is infinite at every temperature. Save logits instead, or set a floor such as "
            "inputs.probability_floor=1e-6, knowing that the temperature will depend on it.",
        )
    return log_probabilities(scores, floor)


def read_predictions(
    path: Path, names: Columns, label_kind: LabelKind, floor: float | None
) -> Dataset:
    if path.suffix.lower() == ".npz":
        arrays = read_arrays(path, names)
        table, kind, scores = arrays.table, arrays.kind, arrays.scores
        if "label" not in table.columns:
            raise InputError(f"{path} has no `labels`. Add the true class of each row.")
        classes = arrays.classes or [str(index) for index in range(max(scores.shape[1], 2))]
        columns = [f"column {index}" for index in range(scores.shape[1])]
        labelled = table.columns["label"]
        # Whole numbers beside an array of scores are its column indices, if they can be.
        whole = label_kind == "auto" and pa.types.is_integer(labelled.type)
        if whole and pc.max(labelled).as_py() < len(classes):
            label_kind = "index"
    else:
        table = read_table(path, ["label", SCORES], names)
        table.refuse_faults()
        kind, named = table.score_columns()
        if not named:
            raise InputError(f"{path}: give each class's scores a column of its own, {SCORES}.")
        columns, written = list(named), categories(table.text("label")).names
        scores, classes = table.numbers_in(columns), _spell_like_labels([*named.values()], written)
        if len(classes) == 1:
            classes = _binary_classes(classes[0], written)
    lone = scores.shape[1] == 1
    if len(classes) != scores.shape[1] + lone or len(set(classes) - {""}) != len(classes):
        raise InputError(
            f"{path}: {scores.shape[1]} columns of scores have the classes {listing(classes)}. "
            "Give each column one name of its own."
        )
    _refuse_non_finite(table, scores, columns)
    labels = label_indices(table, classes, label_kind)
    if kind == "prob":
        scores = np.c_[1 - scores.astype(np.float64), scores] if lone else scores
        logits = _from_probabilities(table, scores, labels, floor)
    elif _are_disguised(scores):
        raise disguised_probabilities(path)
    else:
        logits = with_zero_column(scores) if lone else scores
    signature = Signature(
        classes=classes,
        model_revision=_declared(table, "model_revision"),
        preprocessing=parse_preprocessing(_declared(table, "preprocessing")),
        has_receipt_ids="receipt_id" in table.columns,
        has_sources="source" in table.columns,
        lone_score=lone,
        probability_floor=floor if kind == "prob" else None,
    )
    skip = [*DECLARED, *filter(SCORE_COLUMN.fullmatch, table.columns)]
    return Dataset(logits, image_rows(table, labels, skip), signature)
