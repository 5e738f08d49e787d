"""Saved predictions, which stand in for a model and its images."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from demur import limits
from demur.errors import InputError, listing
from demur.inputs.config import InputsConfig
from demur.inputs.dataset import Dataset, Signature
from demur.inputs.header import ANSWER, ANSWERS, TOP_ONLY, is_stated, one_hot_columns
from demur.inputs.labels import Labels, reading_of, study_labels, value_of, written_labels
from demur.inputs.plausibility import (
    check_against_labels,
    floored_rows,
    is_one_sided,
    misplaced_classes,
    refuse_masks,
    refuse_worse_reading,
    repeated_rows,
    with_true_class,
)
from demur.inputs.rows import image_rows
from demur.inputs.score_columns import Scores, table_scores
from demur.inputs.stated import read_stated
from demur.inputs.table import Table, read_table
from demur.policy.wrong import NONE_OF_THESE, in_classes
from demur.serving.contract import parse_preprocessing
from demur.serving.reading import STATED, bare, is_score, plain
from demur.serving.scores import NO_VALUE
from demur.statistics.arrays import Array, Ints, with_zero_column
from demur.statistics.blocks import spans
from demur.statistics.likeliest import are_likeliest, completed
from demur.statistics.misreading import are_percentages, are_probabilities, misreading
from demur.statistics.softmax import log_probabilities, with_complement
from demur.statistics.stated import unpaired

DECLARED = ("model_revision", "preprocessing")


@dataclass(frozen=True)
class SavedPredictions(Dataset):
    """`notes` say what the user should know about how the file was read, and `warnings` what is
    doubtful about it.
    """

    notes: list[str]
    warnings: list[str]


def _spell_like_labels(names: Sequence[str], labels: Sequence[str]) -> list[str]:
    """Headers get recased on their way through spreadsheets, so the labels' spelling counts."""
    spelt, used = list(names), set(labels)
    for spell in (plain, bare):
        taken = set(spelt)
        spare = {spell(label): label for label in reversed(labels) if label not in taken}
        spelt = [name if name in used else spare.pop(spell(name), name) for name in spelt]
    return spelt


def _binary_classes(positive: str, labels: Sequence[str]) -> list[str]:
    """A lone score names the positive class. The other is whatever else the labels say."""
    positive = positive or "1"
    others = [label for label in labels if label != positive]
    if others and {*map(value_of, labels)} - {0, 1} and len(others) < len(labels):
        return [others[0], positive]
    opposites = {"1": "0", "0": "1", "True": "False", "False": "True"}
    return [opposites.get(positive, f"not_{positive}"), positive]


def _classes(table: Table, scores: Scores, labels: Sequence[str]) -> list[str]:
    width = scores.values.shape[1]
    classes = _spell_like_labels(scores.names or [], labels)
    if width == 1 and len(classes) < 2:
        if not classes and labels and all(value_of(label) is None for label in labels):
            raise InputError(
                f"{table.path}: nothing says which of the labels {listing(labels)} the one score "
                f"is for. Name its column after that class, as in {scores.kind}_{labels[0]}."
            )
        classes = _binary_classes("".join(classes), labels)
    elif scores.names is None:
        classes = [str(index) for index in range(width)]
        if labels and all(value_of(label) is None for label in labels):
            raise InputError(
                f"{table.path}: the labels are names, such as {labels[0]!r}, but nothing says "
                "which score is whose. Add the names in order, as `class_names` in an .npz or as "
                "a JSON list in a column `classes`, or give the labels as indices."
            )
    if len(classes) != max(width, 2) or len(set(classes) - {""}) != len(classes):
        raise InputError(
            f"{table.path}: {width} columns of scores have the classes {listing(classes)}. "
            "Give each column one name of its own."
        )
    longest, what = max(map(len, classes)), "characters in a class's name"
    limits.check_limit(longest, limits.CLASS_NAME, what, table.path, "Shorten it.")
    return classes


def _declared(table: Table, name: str) -> str | None:
    if name not in table.columns:
        return None
    values = table.categories(name)
    meaning = parse_preprocessing if name == "preprocessing" else str
    for code, value in enumerate(values.names):
        if meaning(value) != meaning(values.names[0]):
            table.refuse(
                int((values.codes == code).argmax()),
                f"{name} is {value!r}, but {values.names[0]!r} above. Audit one model at a time.",
            )
    return values.names[0] or None


def _refuse_non_finite(table: Table, scores: Scores) -> None:
    values = scores.values
    for span in spans(values):
        if not np.isfinite(values[span]).all():
            row, index = np.argwhere(~np.isfinite(values[span]))[0] + (span.start, 0)
            name = scores.columns[index] if scores.columns else f"column {index}"
            cell = table.cell(name, row) if scores.columns else str(values[row, index])
            remedy = "Correct or delete the row"
            if re.fullmatch(r"[-+]?\d+[.,][\d.,]+", cell):
                remedy = "Use one decimal mark throughout"
            elif cell.endswith("%"):
                remedy = "These look like percentages: write them as numbers from 0 to 1"
            table.refuse(row, f"{name} is {cell!r:.60}, which is not a finite number. {remedy}.")


def _lists_likeliest(table: Table, scores: Scores, floor: float | None) -> bool:
    """Whether rows score only their likeliest classes. In columns, a few empty cells are a slip."""
    gaps = np.zeros(len(table), np.bool_)
    for span in spans(scores.values):
        if (absent := np.isnan(scores.values[span])).any():
            gaps[span] = absent.any(axis=1)
    keyed = scores.names and not scores.columns and not table.is_npz
    if not scores.names or gaps.mean() <= (0 if keyed else 0.5):
        return False
    for name, values in zip(scores.columns, scores.values.T, strict=False):
        cells = table.only(np.flatnonzero(np.isnan(values)), name).categories(name).names
        if not all(map(NO_VALUE.fullmatch, cells)):
            return False
    if (odd := gaps & ~are_likeliest(scores.values, scores.kind)).any():
        row = int(odd.argmax())
        unscored = [scores.names[at] for at in np.flatnonzero(np.isnan(scores.values[row]))]
        table.refuse(
            row,
            f"there is no score for {listing(unscored)}. Give every class's score. The likeliest "
            "alone will do only as probabilities or log-probabilities, with "
            "inputs.probability_floor for the rest.",
        )
    if floor is None:
        table.refuse(
            int(gaps.argmax()),
            f"only some of the classes {listing(scores.names)} have a score, as on {gaps.sum():,} "
            "rows in all. If rows list only their likeliest classes, set a probability for the "
            "rest, such as inputs.probability_floor=1e-4. The temperature will depend on it.",
        )
    return True


def _refuse_misreading(table: Table, scores: Scores, labels: Sequence[str]) -> None:
    names = scores.names
    values = {label if value_of(label) is None else value_of(label) for label in labels}
    if scores.values.shape[1] == 1 and len(names or ()) < 2 and len(values - {"", -1}) > 2:
        raise InputError(
            f"{table.path} has one score a row, but the labels {listing(labels)}. If the model "
            "has two classes, say in inputs.label_map what it calls the others, or null where it "
            f"lacks them. {TOP_ONLY}"
        )
    # A lone column such as prob_max names no class that any row has.
    if names and len(names) == 1 and value_of(names[0]) is None:
        names = names if plain(names[0]) in map(plain, labels) else None
    if problem := misreading(scores.values, scores.kind, names, whole=True):
        answers = scores.values.shape[1] == 1 and any(map(ANSWER.fullmatch, table.columns))
        raise InputError(f"{table.path}: {problem}{f' {TOP_ONLY}' if answers else ''}")


def _refuse_other_answers(table: Table, logits: Array) -> None:
    """Scores that always favour one class, beside a column of answers that do not."""
    for name in filter(ANSWER.fullmatch, table.columns):
        if is_one_sided(logits) and len(table.encoded(name)[1]) == 2:
            raise InputError(
                f"{table.path}: the scores favour the same class on every row, but the column "
                f"{name!r} has both classes. So they look like the predicted class's probability "
                "or logit. Give the same class's score on every row."
            )


def _from_probabilities(table: Table, given: Array, labels: Ints, floor: float | None) -> Array:
    lone = given.shape[1] == 1
    scores = with_complement(given) if lone else given
    if (improper := ~are_probabilities(scores)).any():
        row = int(improper.argmax())
        remedy = (
            "Give every class's probability, or name the columns logit_<class> if they are logits."
        )
        if given.min() >= 0 and (1 < given.max() <= 100 if lone else are_percentages(given)[row]):
            remedy = "They look like percentages: divide them by 100."
        found = f"run from {scores[row].min():g} and sum to {scores[row].sum():g}"
        found = f"include {given[row, 0]:g}" if lone else found
        table.refuse(row, f"the probabilities {found}. {remedy}")
    known = in_classes(labels, scores.shape[1])
    impossible = known & (scores[np.arange(len(labels)), labels * known] == 0)
    if floor is None and impossible.any():
        table.refuse(
            int(impossible.argmax()),
            f"the true class has probability 0 (as in {impossible.sum():,} rows in all), so the "
            "NLL is infinite at every temperature. Save logits instead, or set a floor such as "
            "inputs.probability_floor=1e-6, knowing that the temperature will depend on it.",
        )
    return log_probabilities(scores, floor)


def _as_this_model_knows(written: Sequence[str], config: InputsConfig) -> list[str]:
    """The labels that can say something of the model's classes."""
    mapped = ((config.label_map or {}).get(label, label) for label in written)
    named = [n for n in mapped if n is not None and plain(n) != plain(NONE_OF_THESE)]
    return [n for n in dict.fromkeys(named) if n or not config.unlabelled]


def _signature(table: Table, config: InputsConfig, classes: list[str], labels: Labels) -> Signature:
    return Signature(
        classes=classes,
        model_revision=_declared(table, "model_revision"),
        preprocessing=parse_preprocessing(_declared(table, "preprocessing")),
        has_receipt_ids="receipt_id" in table.columns,
        has_sources="source" in table.columns,
        reading=reading_of(table, config.columns, labels),
        label_map=config.label_map,
        lacking=tuple(labels.lacking),
    )


def _from_answers(table: Table, config: InputsConfig) -> SavedPredictions:
    study = read_stated(table, config)
    stated, labels = study.stated, study.labels
    signature = replace(_signature(table, config, study.classes, labels), stated=stated)
    fields = unpaired(study.scores).predicted if stated.fields else None
    rows = image_rows(table, labels.indices, {*DECLARED, *STATED}, measures=True, fields=fields)
    for name, column in study.values.items():
        rows = rows.append_column(name, column)
    return SavedPredictions(study.scores, rows, signature, table.notes, study.warnings)


def _from_scores(table: Table, config: InputsConfig) -> SavedPredictions:
    path, floor = table.path, config.probability_floor
    written = _as_this_model_knows(found.names if (found := written_labels(table)) else [], config)
    scores = table_scores(table, written, gaps=True)
    if (partial := _lists_likeliest(table, scores, floor)) and floor:
        scores = replace(scores, values=completed(scores.values, scores.kind, floor))
    _refuse_non_finite(table, scores)
    _refuse_misreading(table, scores, written)
    classes, lone = _classes(table, scores, written), scores.values.shape[1] == 1
    labels = study_labels(table, classes, config, lone=lone)
    if scores.kind == "prob":
        logits = _from_probabilities(table, scores.values, labels.indices, floor)
    else:
        logits = with_zero_column(scores.values) if lone else scores.values
    known, true = with_true_class(labels, len(classes))
    judged, truth = logits[known], true.indices
    if scores.kind == "logit":
        refuse_masks(judged, truth, np.asarray(table.numbers)[known], path)
    _refuse_other_answers(table, logits)
    if true.otherwise is not None:
        refuse_worse_reading(judged.argmax(axis=1), true, path)
    signature = replace(
        _signature(table, config, classes, labels),
        lone_score=lone,
        probability_floor=floor if scores.kind == "prob" or partial else None,
        partial_scores=partial,
    )
    unused = {*DECLARED, *filter(is_score, table.columns), *one_hot_columns([*table.columns])}
    rows = image_rows(table, labels.indices, unused, measures=True)
    receipt = table.encoded("receipt_id")[0][known] if signature.has_receipt_ids else None
    warnings = check_against_labels(judged, truth, receipt, path)
    warnings += misplaced_classes(judged, truth, classes)
    if scores.kind == "logit" and not partial:
        warnings += floored_rows(judged, truth)
    if "image" not in table.columns:
        warnings += repeated_rows(logits, labels.indices)
    return SavedPredictions(logits, rows, signature, table.notes, warnings)


def read_predictions(path: Path, config: InputsConfig) -> SavedPredictions:
    table = read_table(path, ["label", ANSWERS], config.columns)
    table.refuse_faults()
    return (_from_answers if is_stated(table.columns) else _from_scores)(table, config)
