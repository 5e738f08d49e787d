"""The score step: the first to read the test split."""

import hashlib
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from demur import limits
from demur.calibration.calibrator import ConfidenceCalibrator
from demur.errors import InputError
from demur.evaluation.effects import (
    Confusion,
    against_commonest,
    changes,
    class_figures,
    confusions,
    held_units,
)
from demur.evaluation.figures import ConfidenceAudit, audit_confidence, cost_per_100, policy_figures
from demur.evaluation.levels import Level, levels, raw_threshold
from demur.evaluation.near_misses import near_misses
from demur.evaluation.outputs import Audit, ConfidentMistakes, Mistake, SplitAudit
from demur.evaluation.slices import Slice, audit_slices
from demur.files import write_json
from demur.inputs.cells import encoded
from demur.inputs.dataset import Dataset, categories
from demur.policy.costs import class_costs
from demur.policy.promises import promise_on
from demur.policy.wrong import NONE_OF_THESE, OFFERED, are_wrong
from demur.serving.bundle import Bundle
from demur.serving.decisions import Decisions, screened_behind
from demur.serving.reading import column_key
from demur.serving.scores import stated_classes
from demur.statistics.arrays import Ints
from demur.statistics.blocks import spans
from demur.statistics.categories import Categories
from demur.statistics.outcomes import Outcomes
from demur.statistics.softmax import RowScores
from demur.statistics.stated import unpaired
from demur.steps.applying import apply_bundle, require_one_label
from demur.steps.config import AuditConfig
from demur.steps.exports import prediction_rows, write_predictions, write_records
from demur.steps.results import FORMAT_VERSION, Results
from demur.steps.split import named_column

FEWEST_LISTED, MOST_LISTED = 24, 1000


def _slice_columns(data: Dataset, decisions: Decisions, names: list[str]) -> dict[str, Categories]:
    classes = data.signature.classes
    columns = {"source": data.sources} if data.sources else {}
    if data.signature.has_fields:
        columns["field"] = Categories(decisions.predicted_index, classes)
    else:
        columns["label"] = Categories(data.labels, data.signature.label_names)
        columns["predicted"] = Categories(decisions.predicted_index, classes)
    for name in names:
        if column_key(name) not in columns:
            columns[column_key(name)] = categories(named_column(data.rows, name, "audit.slices"))
    for name, column in columns.items():
        remedy = "Slice by a coarser column."
        limits.check_limit(len(column.names), limits.SLICE_VALUES, "distinct values", name, remedy)
    return columns


def _mistakes(rows: Any, outcomes: Outcomes, level: float) -> ConfidentMistakes:
    names = [name for name in Mistake.__annotations__ if name in rows.column_names]
    missed = np.flatnonzero(outcomes.wrong & outcomes.accepted)
    confidence = np.asarray(rows["confidence"])[missed]
    count = int(np.count_nonzero(confidence > level))
    most = min(max(count, FEWEST_LISTED), MOST_LISTED)
    surest = rows.select(names).take(
        missed[confidence >= np.sort(confidence)[-most:].min(initial=1)]
    )
    ordered = surest.sort_by([("confidence", "descending"), ("image", "ascending")])
    listed = [Mistake(**row) for row in ordered[:most].to_pylist()]
    return ConfidentMistakes(level, count, listed[:count], listed[count:])


def _lacking(data: Dataset) -> dict[str, int]:
    names = data.signature.label_names
    counts = np.bincount(data.labels, minlength=len(names))[
        len(data.signature.classes) : len(names)
    ]
    return {name: int(n) for name, n in zip(data.signature.lacking, counts, strict=True) if n}


def _answerable(sides: Collection[Dataset]) -> set[str]:
    """A model that states its answers has the study's labels among its classes too."""
    signature = next(iter(sides)).signature
    if not signature.stated:
        return {*signature.classes}
    answered = (np.flatnonzero(np.bincount(unpaired(each.scores).predicted)) for each in sides)
    return {signature.classes[at] for each in answered for at in each}


def _to_relabel(data: Dataset, answerable: set[str]) -> list[str]:
    """The images that were none of some classes, which may be of one that this model adds."""
    signature, label_map = data.signature, data.signature.label_map or {}
    if NONE_OF_THESE not in signature.lacking or OFFERED not in data.rows.column_names:
        return []

    def is_outdated(cell: str) -> bool:
        try:
            offered = stated_classes(cell) or signature.classes
        except ValueError:
            raise InputError(
                f"{OFFERED} is {cell!r:.60}, which is no JSON list of classes."
            ) from None
        return not answerable <= {*offered, *(label_map.get(name) for name in offered)}

    rows = data.rows.filter(data.labels == signature.label_names.index(NONE_OF_THESE))
    cells = categories(rows[OFFERED])
    outdated = np.array([*map(is_outdated, cells.names)], np.bool_)[cells.codes]
    return list(rows["image"].filter(outdated).to_pylist())


def _fingerprint(data: Dataset) -> str:
    """Of the receipts alone, so that a corrected label does not make a used test set new."""
    ids = encoded(data.rows["receipt_id"])[1].sort()
    return hashlib.sha256("\0".join(ids.to_pylist()).encode()).hexdigest()[:16]


def _confidence_metrics(audit: ConfidenceAudit) -> dict[str, float]:
    return {
        **{name: each.value for name, each in vars(audit.scores).items() if each},
        "adaptive_ece": audit.adaptive_ece,
        **({} if audit.classwise_ece is None else {"classwise_ece": audit.classwise_ece}),
        "aurc": audit.aurc.value,
        "augrc": audit.augrc,
    }


def _metrics(audit: SplitAudit) -> dict[str, Any]:
    policy = audit.policy
    return {
        "selective_risk": policy.selective_risk.value if policy.selective_risk else None,
        "coverage": policy.coverage.value,
        "reviews_per_100": policy.reviews_per_100.value,
        "accuracy": policy.accuracy.value,
        **_confidence_metrics(audit.after),
        "receipts": policy.receipts,
        "images": policy.images,
        "before": _confidence_metrics(audit.before),
    }


def _calibration_metrics(bundle: Bundle, known: list[Level]) -> dict[str, float]:
    """`raw_threshold` is on the model's own scale, where the shared map serves."""
    calibrator = bundle.calibrator
    if isinstance(calibrator, ConfidenceCalibrator):
        return {"raw_threshold": raw_threshold(calibrator.map, bundle.policy.threshold, known)}
    return {"temperature": calibrator.temperature}


def _applied(bundle: Bundle, data: Dataset) -> tuple[Decisions, Outcomes]:
    if bundle.policy.screening.fusion:
        require_one_label(data.rows, data.grouping.receipt, data.signature.label_names)
    return apply_bundle(bundle, data)


@dataclass(frozen=True)
class _Decided:
    """One split, decided by the bundle."""

    bundle: Bundle
    data: Dataset
    bins: int
    decisions: Decisions
    outcomes: Outcomes
    after: RowScores

    @classmethod
    def of(cls, bundle: Bundle, data: Dataset, bins: int) -> "_Decided":
        decisions, outcomes = _applied(bundle, data)
        after = screened_behind(decisions).scaled.row_scores(data.labels, bins)
        return cls(bundle, data, bins, decisions, outcomes, after)

    def rows(self, side: str) -> Any:
        return prediction_rows(side, self.data, self.decisions, self.after.nll)

    @cached_property
    def before(self) -> RowScores:
        return self.bundle.calibrator.raw(self.data.scores).row_scores(self.data.labels, self.bins)

    @cached_property
    def raw(self) -> Ints:
        """The model's own class for each image, which the figures "before" are about."""
        if not self.bundle.calibrator.can_change_answers:
            return screened_behind(self.decisions).evidence.own.predicted
        return np.concatenate([self.data.scores[s].argmax(axis=1) for s in spans(self.data.scores)])

    def audit(self) -> SplitAudit:
        bundle, outcomes, labels = self.bundle, self.outcomes, self.data.labels
        unit, screened = bundle.policy.unit, screened_behind(self.decisions)
        cost = changed = None
        if bundle.policy.costs:
            costs = class_costs(bundle.policy.costs, bundle.contract.classes)
            cost = cost_per_100(outcomes, costs, screened.answers.predicted, unit)
        if bundle.calibrator.can_change_answers:
            changed = changes(self.raw, screened.evidence.own.predicted, labels)
        raw = replace(outcomes, wrong=are_wrong(self.raw, labels))
        return SplitAudit(
            policy=policy_figures(outcomes, unit),
            before=audit_confidence(self.before, raw, unit, self.bins),
            after=audit_confidence(self.after, outcomes, unit, self.bins),
            cost_per_100=cost,
            changes=changed,
            held=held_units(screened, outcomes.grouping, unit),
        )

    def slices(self, names: list[str]) -> list[Slice]:
        return audit_slices(
            _slice_columns(self.data, self.decisions, names),
            self.outcomes,
            self.before,
            self.after,
            unit=self.bundle.policy.unit,
            max_risk=promise_on(self.bundle.policy, "risk").limit,
            bins=self.bins,
            wrong_before=are_wrong(self.raw, self.data.labels),
        )

    def confusions(self) -> list[Confusion]:
        counted = self.outcomes.accepted
        if self.bundle.policy.screening.fusion:
            firsts = np.unique(self.outcomes.grouping.receipt, return_index=True)[1]
            counted = counted & (np.bincount(firsts, minlength=len(counted)) > 0)
        predicted = self.decisions.predicted_index
        return confusions(self.data.labels, predicted, counted, self.data.signature.label_names)


def _earlier_side(
    bundle: Bundle, side: str, data: Dataset, bins: int
) -> tuple[Any, SplitAudit | None]:
    """Its rows of predictions. Calibration gets no figures, since they would flatter."""
    if side == "validation":
        decided = _Decided.of(bundle, data, bins)
        return decided.rows(side), decided.audit()
    decisions, _ = _applied(bundle, data)
    nll = screened_behind(decisions).scaled.losses(data.labels)
    return prediction_rows(side, data, decisions, nll), None


def score(bundle: Bundle, sides: Mapping[str, Dataset], config: AuditConfig, out: Results) -> None:
    """The last of `sides` is the one scored in full: test, or validation in a sweep."""
    (*earlier, scored), bins = sides, config.bins
    data = sides[scored]
    others = {name: _earlier_side(bundle, name, sides[name], bins) for name in earlier}
    last = _Decided.of(bundle, data, bins)
    rows = last.rows(scored)
    write_predictions(out / "predictions.parquet", [*(each for each, _ in others.values()), rows])
    write_records(out / "records.parquet", data)
    splits = {name: found for name, (_, found) in others.items() if found}
    del others
    pa.default_memory_pool().release_unused()  # the rows are written, and the figures need the room
    splits[scored] = last.audit()
    predicted, sources = last.decisions.predicted_index, data.sources.names if data.sources else ()
    fields, unit = data.signature.has_fields, bundle.policy.unit
    stated, answerable = data.signature.stated, _answerable(sides.values())
    audit = Audit(
        format_version=FORMAT_VERSION,
        scored=scored,
        test_set=_fingerprint(data) if scored == "test" else None,
        splits=splits,
        slices=last.slices(config.slices),
        mistakes=_mistakes(rows, last.outcomes, config.high_confidence),
        unseen_sources=sorted({*sources} - {*bundle.calibrator.sources}),
        confusions=[] if fields else last.confusions(),
        lacking=_lacking(data),
        against_commonest=None if fields else against_commonest(last.outcomes, data.labels, unit),
        to_relabel=[image for each in sides.values() for image in _to_relabel(each, answerable)],
        classes=[*class_figures(bundle.policy, bundle.contract.classes, predicted, last.outcomes)],
        levels=levels(stated, last.before.confidence, last.outcomes) if stated else [],
        near_misses=near_misses(data, last.outcomes.wrong),
    )
    metrics = {
        **_calibration_metrics(bundle, audit.levels),
        "threshold": bundle.policy.threshold,
        "budget_met": bundle.policy.budget_met,
        **{name: _metrics(figures) for name, figures in reversed(splits.items())},
    }
    write_json(out / "metrics.json", metrics)
    write_json(out / "audit.json", audit)
