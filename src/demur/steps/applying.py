"""A policy on labelled data: checked, fitted on calibration, and applied."""

from itertools import islice
from typing import Any

import numpy as np

from demur.calibration.calibrator import AnyCalibrator
from demur.errors import InputError, listing
from demur.evaluation.outputs import Calibrated
from demur.inputs.dataset import Dataset, Signature, categories, codes
from demur.policy.fusing import fitted_fusion, odd_ones
from demur.policy.guard import fitted_guard
from demur.policy.screening import Screened, Screening
from demur.policy.selection import Selector, require_classes
from demur.policy.sources import SourceRule
from demur.policy.wrong import UNLABELLED, are_wrong
from demur.serving.bundle import Bundle
from demur.serving.decisions import Decisions
from demur.statistics.arrays import Floats, Ints
from demur.statistics.outcomes import Outcomes
from demur.steps.calibrate import fold_draws, probabilities, require_scores
from demur.steps.config import PolicyConfig


def check_names(
    config: PolicyConfig, classes: list[str], sources: list[str] | None, fields: bool = False
) -> None:
    require_classes("policy.costs", config.costs, classes, fields)
    require_classes("policy.class_max_risk", config.class_max_risk, classes, fields)
    for name in config.review_sources:
        if name not in (sources or ()):
            known = f"the sources are {listing(sorted(sources), 20)}" if sources else ""
            raise InputError(
                f"policy.review_sources names the source {name!r}, but "
                f"{known or 'the data have no source column'}."
            )


def require_receipt_ids(signature: Signature) -> None:
    if not signature.has_receipt_ids:
        raise InputError(
            "policy.fuse joins the photos of a receipt, but the data have no receipt_id. Add the "
            "column, or set fuse to false."
        )


def require_one_label(rows: Any, receipt: Ints, classes: list[str]) -> None:
    labels = np.asarray(rows["_label"], np.intp) - UNLABELLED
    if (odd := odd_ones(receipt, labels)).any():
        first = int(odd.argmax())
        second = int(((receipt == receipt[first]) & ~odd).argmax())
        a, b = rows.take(sorted([first, second])).to_pylist()
        raise InputError(
            f"policy.fuse gives a receipt one answer, but the receipt {a['receipt_id']!r} has the "
            f"labels {classes[a['_label']]!r} (row {a['_row']}) and {classes[b['_label']]!r} "
            f"(row {b['_row']}). Correct the label, or set fuse to false if its images show "
            "different things."
        )


def require_few_images(rows: Any, most: int, what: str = "images") -> None:
    ids = categories(rows["receipt_id"])
    if (sizes := np.bincount(ids.codes)).max() > most:
        raise InputError(
            f"policy.max_images is {most}, but the receipt {ids.names[int(sizes.argmax())]!r} has "
            f"{sizes.max()} {what}. Give a number that no receipt will ever pass."
        )


def guard_measures(data: Dataset) -> list[str]:
    if not data.quality:
        raise InputError(
            "policy.guard needs pictures, or columns of numbers named quality_<name> beside the "
            "saved predictions, and these have none. Add such columns, or set guard to null."
        )
    return [*data.quality]


def quality_of(data: Dataset, measures: list[str]) -> Floats:
    quality = np.column_stack([data.quality[name] for name in measures]).astype(np.float64)
    for row, column in np.argwhere(~np.isfinite(quality))[:1].tolist():
        raise InputError(
            f"Row {data.rows['_row'][row]}: {measures[column]} is empty or not finite, and "
            "policy.guard needs every measure of every image. Fill it in, or delete the row."
        )
    return quality


def check_rows(config: PolicyConfig, data: Dataset) -> None:
    """What the options ask of every row."""
    if config.fuse:
        require_scores(data.signature, "policy.fuse", "Set fuse to false.")
        require_receipt_ids(data.signature)
        require_one_label(data.rows, codes(data.rows["receipt_id"]), data.signature.label_names)
    if config.max_images:
        what = "fields" if data.signature.has_fields else "images"
        require_few_images(data.rows, config.max_images, what)
    if config.guard:
        quality_of(data, guard_measures(data))


def source_rule(config: PolicyConfig, fitted: Calibrated, calibrator: AnyCalibrator) -> SourceRule:
    """Validation must meet new sources as live records would, if they are to be held."""
    seen = fitted.sources if config.unseen_source == "review" else calibrator.sources
    reviewed = tuple(sorted({*config.review_sources}))
    return SourceRule([*seen] or None, config.unseen_source, reviewed)


def fit_screening(
    config: PolicyConfig, rule: SourceRule, calibrator: AnyCalibrator, calibration: Dataset | None
) -> Screening:
    if not (config.fuse or config.guard):
        return Screening(config.unit, rule)
    if calibration is None:
        raise InputError(
            f"policy.{'fuse' if config.fuse else 'guard'} is fitted on the calibration split, "
            "which this project's stages/threshold.py does not pass on. Run `demur upgrade`."
        )
    check_rows(config, calibration)
    fusion = guard = None
    if config.fuse:
        data = calibration.in_classes
        photos = probabilities(calibrator, data)
        fusion = fitted_fusion(photos, data.labels, data.grouping.receipt, fold_draws(data))
    if config.guard:
        measures, draw = guard_measures(calibration), fold_draws(calibration)
        unit = calibration.grouping.receipt if config.unit == "receipt" else np.arange(len(draw))
        guard = fitted_guard(measures, quality_of(calibration, measures), config.guard, unit, draw)
    return Screening(config.unit, rule, fusion, guard)


def screen(calibrator: AnyCalibrator, screening: Screening, data: Dataset) -> Screened:
    quality = quality_of(data, screening.guard.measures) if screening.guard else None
    scaled = calibrator.scale(data.scores, data.sources)
    return screening.screen(scaled, data.sources, data.grouping.receipt, quality)


def selector_of(config: PolicyConfig, screened: Screened, data: Dataset) -> Selector:
    """`screened` is of the data's traffic."""
    return Selector(
        answers=screened.answers,
        wrong=are_wrong(screened.answers.predicted[: len(data)], data.labels),
        held=screened.held if screened.holds else None,
        grouping=data.traffic.grouping,
        unit=config.unit,
        classes=data.signature.classes,
        costs=config.costs,
        max_images=config.max_images,
        kind="field" if data.signature.has_fields else "class",
        names_ties=not data.signature.stated,  # whose plan has what the ties cost
    )


def _source_names(bundle: Bundle, data: Dataset) -> list[str] | None:
    """Each row's source, if that may change its decision."""
    matters = bundle.calibrator.needs_source or bundle.policy.screening.holds
    if not (data.sources and matters):
        return None
    names: list[str] = np.array(data.sources.names, object)[data.sources.codes].tolist()
    return names


def apply_bundle(bundle: Bundle, data: Dataset) -> tuple[Decisions, Outcomes]:
    signature = data.signature
    declared = {name: getattr(signature, name) for name in ("model_revision", "preprocessing")}
    # Numbers group as the ids do, and spot checks, which hash the text, change no decision.
    ids = data.grouping.receipt, _source_names(bundle, data), None
    decisions = bundle.decide_checked(
        bundle.contract.check_array(
            data.scores, signature.classes, declared, *ids, quality=data.quality
        )
    )
    for row, rejection in islice(decisions.rejections.items(), 1):
        raise InputError(
            f"Row {data.rows['_row'][row]}: the bundle would reject it ({rejection}), so it "
            "cannot be scored. Fill in what is missing, or delete the row."
        )
    wrong = are_wrong(decisions.predicted_index, data.labels)
    return decisions, Outcomes(wrong, decisions.accepted, data.grouping)
