"""The score step: the first to read the test split."""

import hashlib
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow.compute as pc

from demur import limits
from demur.evaluation.figures import (
    ConfidenceAudit,
    PolicyFigures,
    audit_confidence,
    policy_figures,
)
from demur.evaluation.slices import Slice, audit_slices
from demur.files import write_json
from demur.inputs.dataset import Dataset, categories
from demur.inputs.table import column_key
from demur.serving.bundle import Bundle
from demur.serving.decisions import Decisions, probabilities_behind
from demur.statistics.categories import Categories
from demur.statistics.outcomes import Outcomes
from demur.statistics.softmax import RowScores, score_rows
from demur.steps.applying import apply_bundle
from demur.steps.config import AuditConfig
from demur.steps.exports import prediction_rows, write_predictions, write_records
from demur.steps.results import FORMAT_VERSION, Results
from demur.steps.split import named_column

MOST_LISTED = 1000


@dataclass(frozen=True)
class SplitAudit:
    policy: PolicyFigures
    before: ConfidenceAudit
    after: ConfidenceAudit


@dataclass(frozen=True)
class Mistake:
    image: str
    receipt_id: str
    source: str
    label: str
    predicted: str
    confidence: float


@dataclass(frozen=True)
class ConfidentMistakes:
    """Images accepted and wrong above `level`: all counted, the worst listed."""

    level: float
    count: int
    worst: list[Mistake]


@dataclass(frozen=True)
class Audit:
    """`scored` names the split behind the slices and mistakes. `test_set` is its fingerprint."""

    format_version: int
    scored: str
    test_set: str | None
    splits: dict[str, SplitAudit]
    slices: list[Slice]
    mistakes: ConfidentMistakes
    unseen_sources: list[str]


def _slice_columns(data: Dataset, decisions: Decisions, names: list[str]) -> dict[str, Categories]:
    classes = data.signature.classes
    columns = {"source": data.sources} if data.sources else {}
    columns["label"] = Categories(data.labels, classes)
    columns["predicted"] = Categories(decisions.predicted_index, classes)
    for name in names:
        if column_key(name) not in columns:
            columns[column_key(name)] = categories(named_column(data.rows, name, "audit.slices"))
    for name, column in columns.items():
        remedy = "Slice by a coarser column."
        limits.check_limit(len(column.names), limits.SLICE_VALUES, "distinct values", name, remedy)
    return columns


def _mistakes(rows: Any, outcomes: Outcomes, level: float) -> ConfidentMistakes:
    found = rows.filter(
        outcomes.wrong & outcomes.accepted & (np.asarray(rows["confidence"]) > level)
    )
    worst = found.sort_by([("confidence", "descending"), ("image", "ascending")])[:MOST_LISTED]
    listed = worst.select(list(Mistake.__annotations__)).to_pylist()
    return ConfidentMistakes(level, len(found), [Mistake(**row) for row in listed])


def _fingerprint(data: Dataset) -> str:
    """Of the receipts alone, so that a corrected label does not make a used test set new."""
    ids = pc.unique(data.rows["receipt_id"]).sort()
    return hashlib.sha256("\0".join(ids.to_pylist()).encode()).hexdigest()[:16]


def _confidence_metrics(audit: ConfidenceAudit) -> dict[str, float]:
    return {
        **{name: estimate.value for name, estimate in vars(audit.scores).items()},
        "adaptive_ece": audit.adaptive_ece,
        "classwise_ece": audit.classwise_ece,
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


@dataclass(frozen=True)
class _Decided:
    decisions: Decisions
    outcomes: Outcomes
    before: RowScores
    after: RowScores

    @classmethod
    def of(cls, bundle: Bundle, data: Dataset, bins: int) -> "_Decided":
        decisions, outcomes = apply_bundle(bundle, data)
        scaled = probabilities_behind(decisions)
        before = score_rows(data.logits, data.labels, 1.0, bins)
        after = score_rows(scaled.logits, data.labels, scaled.temperature, bins)
        return cls(decisions, outcomes, before, after)

    def audit(self, unit: str, bins: int) -> SplitAudit:
        before, after = (
            audit_confidence(each, self.outcomes, unit, bins) for each in (self.before, self.after)
        )
        return SplitAudit(policy_figures(self.outcomes, unit), before, after)


def score(bundle: Bundle, sides: Mapping[str, Dataset], config: AuditConfig, out: Results) -> None:
    """The last of `sides` is the one scored in full: test, or validation in a sweep."""
    (*_, scored), unit, bins = sides, bundle.unit, config.bins
    data = sides[scored]
    # numpy and Arrow release the interpreter lock, so a second thread takes the side jobs.
    with ThreadPoolExecutor(1) as pool:
        others = {
            name: pool.submit(_Decided.of, bundle, sides[name], bins)
            for name in sides
            if name != scored
        }
        last = _Decided.of(bundle, data, bins)
        columns = _slice_columns(data, last.decisions, config.slices)
        audited = last.audit(unit, bins)
        decided = {name: future.result() for name, future in others.items()} | {scored: last}
        rows = {
            name: prediction_rows(name, sides[name], each.decisions, each.after.nll)
            for name, each in decided.items()
        }
        written = [
            pool.submit(write_predictions, out / "predictions.parquet", rows),
            pool.submit(write_records, out / "records.parquet", data),
        ]
        splits = {"validation": decided["validation"].audit(unit, bins)} if scored == "test" else {}
        splits[scored] = audited
        slices = audit_slices(
            columns,
            last.outcomes,
            last.before,
            last.after,
            unit=unit,
            max_risk=bundle.budget.max_risk,
            bins=bins,
        )
        for future in written:
            future.result()
    audit = Audit(
        format_version=FORMAT_VERSION,
        scored=scored,
        test_set=_fingerprint(data) if scored == "test" else None,
        splits=splits,
        slices=slices,
        mistakes=_mistakes(rows[scored], last.outcomes, config.high_confidence),
        unseen_sources=sorted({*(data.sources.names if data.sources else ())} - {*bundle.sources}),
    )
    metrics = {
        "temperature": bundle.temperature,
        "threshold": bundle.threshold,
        "budget_met": bundle.budget_met,
        **{name: _metrics(figures) for name, figures in reversed(splits.items())},
    }
    write_json(out / "metrics.json", metrics)
    write_json(out / "audit.json", audit)
