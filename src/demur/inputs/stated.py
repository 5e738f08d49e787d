"""A study whose model states an answer and one confidence: a class, or a field's value."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from demur import limits
from demur.calibration.beta import FALLS
from demur.errors import InputError, listing
from demur.inputs.cells import flags, is_numeric
from demur.inputs.config import InputsConfig
from demur.inputs.field_labels import read_field_labels
from demur.inputs.formats import JSON_LINES
from demur.inputs.labels import Labels, further_classes, require_whole_receipts, study_labels
from demur.inputs.numbers import number_matrix
from demur.inputs.reshaping import rewritten_labels
from demur.inputs.rows import require_filled
from demur.inputs.table import Table
from demur.policy.wrong import EMPTY, UNLABELLED, UNSURE, are_wrong
from demur.serving.checked import Arranged, Fault
from demur.serving.scores import is_word
from demur.serving.stated import NO_ANSWER, Stated
from demur.statistics.agreement import BEYOND_DOUBT, FEWEST_TO_REFUSE
from demur.statistics.arrays import Array, Bools, Floats, sum_by
from demur.statistics.stated import rise_with_confidence, unpaired

# From this share of the rows on, what may be a misreading needs a decision.
LARGE_SHARE = 0.02
FEWEST_TO_DOUBT = 10
FREE_TEXT = (
    "If the answers are free text, such as totals, add a column `field` that says what each is."
)


@dataclass(frozen=True)
class StatedStudy:
    """`values` has the columns `_value` and `_true_value`, where answers are free text."""

    stated: Stated
    classes: list[str]
    scores: Floats
    labels: Labels
    values: dict[str, Any]
    warnings: list[str]


def _confidences(table: Table, stated: Stated) -> Array:
    """NaN for what is no number."""
    confidence = table.numbers_in(["confidence"])[:, 0]
    if not is_numeric(table.columns["confidence"]) and np.isnan(confidence).any():
        text = table.text("confidence")
        percent = flags(pc.ends_with(text, "%"))
        bare = number_matrix([pc.utf8_rtrim(text.filter(percent), "% \xa0")], int(percent.sum()))
        confidence[percent] = bare[:, 0] / 100 * stated.scale
    return confidence


def arranged_answers(
    table: Table, stated: Stated, classes: Sequence[str], *, confirmed: bool = False
) -> Arranged:
    """What a broken row holds is no evidence of the scale, which the user may have `confirmed`."""
    confidence, names = _confidences(table, stated), table.categories(stated.class_column)
    confidence[list(table.faults)] = np.nan
    sources = table.categories("source") if "source" in table.columns else None
    arranged = stated.arrange(
        classes, names, confidence, partial(table.cell, "confidence"), sources
    )
    if table.path.suffix.lower() in JSON_LINES:  # only there is no answer told from an empty one
        absent = np.flatnonzero(flags(table.columns["predicted"].is_null()))
        arranged.rejections.update(dict.fromkeys(absent.tolist(), NO_ANSWER))
    if confirmed:
        return replace(arranged, misreading=stated.other_scale(confidence, confirmed=True))
    return arranged


def _named(table: Table, stated: Stated) -> list[str]:
    """The classes or the fields, each in its commonest spelling."""
    column, remedy = stated.class_column, "Group them." if stated.fields else FREE_TEXT
    codes, distinct = table.encoded(column)
    what = f"distinct values of {column}"
    limits.check_limit(len(distinct), limits.CLASSES, what, table.path, remedy)
    names = distinct.to_pylist()
    longest, what = max(map(len, names)), f"characters in a value of {column}"
    limits.check_limit(longest, limits.CLASS_NAME, what, table.path, remedy)
    if stated.fields:
        require_filled(table, column, table.text(column))
    elif "" in names:
        table.refuse(
            int((codes == names.index("")).argmax()),
            "predicted is empty. If the model gave no answer, write 'no answer' with the "
            f"confidence 0, so that the row counts as wrong. {FREE_TEXT}",
        )
    spelt: dict[str, str] = {}
    for _, name in sorted(zip(-np.bincount(codes), names, strict=True)):
        spelt.setdefault(stated.key(name), name)
    return [*spelt.values()]


def _in_order(names: Sequence[str]) -> list[str]:
    return sorted(names, key=lambda name: name.zfill(9) if name.isdecimal() else name)


def _scores(table: Table, stated: Stated, classes: Sequence[str]) -> Floats:
    arranged = arranged_answers(table, stated, classes)
    if arranged.misreading:
        raise InputError(f"{table.path}: {arranged.misreading}")
    for row, rejection in arranged.rejections.items():
        if rejection.fault == Fault.OTHER_SCALE:
            raise InputError(f"{table.path}: {rejection.detail}.")
        if rejection is NO_ANSWER:
            table.refuse(row, 'there is no key predicted. Write "" for an empty value.')
        cell, count = table.cell("confidence", row), len(arranged.rejections)
        remedy = f"Give a number from 0 to {stated.scale:g}, and 0 where the model gave none."
        if is_word(cell):
            remedy = "Put a number in place of each word, such as 0.9 for high, in their order."
        elif stated.number(cell) > stated.scale:
            remedy = (
                f"That is past full confidence, which is {stated.scale:g}. Correct it, or set "
                "inputs.confidence_scale to what full confidence is written as."
            )
        others = f" (and is unusable on {count:,} rows in all)" * (count > 1)
        table.refuse(row, f"confidence is {f'{cell!r:.60}' if cell else 'empty'}{others}. {remedy}")
    return arranged.scores


def _class_labels(
    table: Table, stated: Stated, config: InputsConfig
) -> tuple[list[str], Labels, list[str]]:
    if "label" not in table.columns:
        raise InputError(
            f"{table.path} has `correct` but no `label`. Add the true classes. {FREE_TEXT}"
        )
    answered = _named(table, stated)
    distinct, what = len(table.encoded("label")[1]), "distinct labels"
    limits.check_limit(distinct, limits.CLASSES, what, table.path, FREE_TEXT)
    further = further_classes(table, answered, config)
    classes = _in_order([*answered, *further])
    labels = study_labels(table, classes, config, stated=True)
    rows = sum_by(labels.indices[labels.indices >= 0], count=len(classes))
    counts = dict(zip(classes, rows.tolist(), strict=False))
    if not any(counts[name] for name in answered):
        raise InputError(
            f"{table.path}: the answers are {listing(answered)}, but the labels are "
            f"{listing(further)}. Write both alike, or say in inputs.label_map what the model "
            "calls each label."
        )
    warnings: list[str] = []
    if missed := int(sum(counts[name] for name in further)):
        never_true = [name for name in answered if not counts[name]]
        renamed = bool(never_true) and missed > LARGE_SHARE * len(table)
        (warnings if renamed else table.notes).append(
            f"The model never answers {listing(further)}, so the {missed:,} rows with such a label "
            f"are all wrong.{f' No row is labelled {listing(never_true)}.' * renamed} If the "
            "model has another name for a class, say so in inputs.label_map."
        )
    if len(classes) > max(len(table) / 4, 50):
        warnings.append(f"There are {len(classes):,} classes in {len(table):,} rows. {FREE_TEXT}")
    if "correct" in table.columns:
        table.notes.append("The column `correct` was not used: it is read only beside `field`.")
    return classes, labels, warnings


def _blank_labels(table: Table, blank: Bools, config: InputsConfig) -> list[str]:
    """Refuse or explain them, and give any warning."""
    if not blank.any():
        return []
    unlabelled = "set inputs.unlabelled=true if they are a fair draw of your receipts"
    if blank.all():
        raise InputError(f"{table.path}: no row has a label, or a judgement in `correct`.")
    if config.unlabelled:
        remedy = f"fields with labels. Label them all, and write {EMPTY} for an empty value."
        require_whole_receipts(table, blank, remedy)
        return []
    if "label" not in table.columns:
        table.refuse(
            int(blank.argmax()),
            f"correct is empty, as on {blank.sum():,} rows in all. Judge them, or {unlabelled}.",
        )
    said = (
        f"{blank.sum():,} labels are blank, and were taken to say that the true value is empty. "
        f"If that is so, write {EMPTY}. If nobody has labelled them, delete them, or {unlabelled}."
    )
    ids = "receipt_id" if "receipt_id" in table.columns else "image"
    receipt = table.encoded(ids)[0] if ids in table.columns else np.arange(len(table))
    # A receipt with nothing on it, in which the model has read something, was not looked at.
    read = blank & flags(pc.not_equal(table.text("predicted"), ""))
    if (read & ~np.isin(receipt, receipt[~blank])).mean() > LARGE_SHARE:
        return [said]
    table.notes.append(said)
    return []


def _field_study(table: Table, stated: Stated, config: InputsConfig) -> StatedStudy:
    if config.label_map:
        raise InputError(
            f"inputs.label_map renames classes, but the labels in {table.path} are the values of "
            "fields. Leave it out, and give your own judgement in a column `correct`."
        )
    fields = _in_order(_named(table, stated))
    scores, found = _scores(table, stated, fields), read_field_labels(table, stated.match)
    if found.unsure.any():
        problem = f"the label is {UNSURE!r}, which is no answer. Label the row, or delete it."
        table.refuse(int(found.unsure.argmax()), problem)
    warnings = _blank_labels(table, found.blank, config)
    numeric = [
        n for n in ("predicted", "label") if n in table.columns and is_numeric(table.columns[n])
    ]
    if numeric:
        warnings.append(
            f"The file stores {listing(numeric)} as numbers, which turns 14.20 into 14.2 and 007 "
            "into 7, so the values may not be those that were read. Store them as text."
        )
    else:
        wrong = np.flatnonzero(~found.right & ~found.blank)
        warnings += rewritten_labels(table, wrong, beyond_slips=True)
    indices = found.indices(
        unpaired(scores).predicted, len(fields), found.blank & config.unlabelled
    )
    values = {"_value": table.text("predicted"), "_true_value": found.true.cast(pa.string())}
    return StatedStudy(stated, fields, scores, Labels(indices, "name"), values, warnings)


def _against_labels(table: Table, study: StatedStudy) -> list[str]:
    """Refuse a confidence that falls as answers get better."""
    answers, labelled = unpaired(study.scores), study.labels.indices != UNLABELLED
    confidence = answers.confidence[labelled]
    right = ~are_wrong(answers.predicted, study.labels.indices)[labelled]
    if not right.any():
        raise InputError(
            f"{table.path}: no answer equals its label, such as {table.cell('predicted', 0)!r:.60} "
            "in the first row. Check the columns, and that both are written alike."
        )
    if confidence.min() == confidence.max():
        return [
            "Every answer has the same confidence, so a threshold can only accept them all or "
            "send them all to review."
        ]
    ids = table.encoded("receipt_id")[0] if "receipt_id" in table.columns else np.arange(len(table))
    rise = rise_with_confidence(confidence, right, ids[labelled])
    if rise < -BEYOND_DOUBT:
        raise InputError(f"{table.path}: {FALLS}")
    # Few errors cannot show much either way.
    errors = int((~right).sum())
    if errors < FEWEST_TO_DOUBT or rise > (0 if errors < FEWEST_TO_REFUSE else BEYOND_DOUBT):
        return []
    return [
        "Answers with a higher confidence are not shown to be right more often, so a threshold "
        "picks little better than chance. Check that the confidence is the answer's own, and that "
        "higher means surer."
    ]


def read_stated(table: Table, config: InputsConfig) -> StatedStudy:
    fields = "field" in table.columns
    judged = fields and "correct" in table.columns
    stated = Stated(config.confidence_scale, config.match, fields, judged)
    if stated.fields:
        study = _field_study(table, stated, config)
    else:
        classes, labels, warnings = _class_labels(table, stated, config)
        study = StatedStudy(stated, classes, _scores(table, stated, classes), labels, {}, warnings)
    return replace(study, warnings=[*study.warnings, *_against_labels(table, study)])
