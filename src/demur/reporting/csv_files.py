"""The report's figures as the rows of CSV files."""

import json
from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

from demur.evaluation.figures import ConfidenceAudit
from demur.evaluation.findings import Findings
from demur.evaluation.outputs import Mistake
from demur.policy.wrong import EMPTY
from demur.reporting.near_misses import matching, visible
from demur.reporting.own_scale import Thresholds
from demur.reporting.warnings import over_capacity
from demur.statistics.intervals import Estimate

Record = dict[str, Any]


def _cells(values: Mapping[str, Any], suffix: str = "") -> Record:
    """Each estimate becomes three cells: its value, `_low` and `_high`."""
    row: Record = {}
    for name, value in values.items():
        if isinstance(value, Estimate) or (value is None and name in ("selective_risk", "nll")):
            for end, part in (("", "value"), ("_low", "low"), ("_high", "high")):
                row[name + suffix + end] = getattr(value, part, None)
        else:
            row[name + suffix] = value
    return row


def _scalars(audit: ConfidenceAudit) -> Record:
    others = {name: v for name, v in vars(audit).items() if isinstance(v, float | Estimate)}
    return vars(audit.scores) | others


def _mistake(mistake: Mistake) -> Record:
    """A blank label is then one that the study did not give."""
    row = asdict(mistake)
    if mistake.field is None:
        del row["field"]
        return row
    return row | {name: EMPTY for name in ("label", "predicted") if row[name] == ""}


def _raw(scale: Thresholds, threshold: float, source: str | None = None) -> Record:
    if not scale.maps:
        return {}
    return {"raw_threshold": float(scale.raw(threshold, source))}


def _stated_tables(found: Findings, scale: Thresholds) -> dict[str, list[Record]]:
    """In thresholds.csv, a blank name stands for all that have no row of their own."""
    policy, match = found.bundle.policy, matching(found)
    kind = "field" if match else "class"
    wanted = [
        (None, None, policy.threshold),
        *((name, None, each) for name, each in (policy.class_thresholds or {}).items()),
        *((None, level.capacity, level.threshold) for level in found.plan.capacity),
    ]
    tables = {
        "levels": [_cells(vars(level)) for level in found.audit.levels],
        "thresholds": [
            {"source": source, kind: name, "other_capacity": capacity, "threshold": threshold}
            | _raw(scale, threshold, source)
            for name, capacity, threshold in wanted
            for source in scale.maps
        ],
    }
    if match:
        tables["near_misses"] = [
            {"counted": side.verdict, "differs_by": each.differs_by, "count": each.count}
            | {"examined": side.counted.examined, "total": side.counted.total, "field": one.field}
            | dict(zip(("predicted", "label"), visible(one), strict=True))
            for side in match.sides
            for each in side.kinds
            for one in each.examples
        ]
    return tables


def csv_tables(found: Findings) -> dict[str, list[Record]]:
    scale = Thresholds.of(found)
    return {
        **(_stated_tables(found, scale) if scale.maps else {}),
        "headline": [
            {"split": name}
            | _cells(vars(split.policy) | _scalars(split.after))
            | _cells(_scalars(split.before), "_before")
            | (_cells({"cost_per_100": split.cost_per_100}) if split.cost_per_100 else {})
            for name, split in found.audit.splits.items()
        ],
        "slices": [
            {"column": part.column, "value": part.value}
            | _cells(vars(part.policy) | vars(part.after))
            | _cells(vars(part.before), "_before")
            | {"units_accepted": part.risk_by_unit.total, "units_wrong": part.risk_by_unit.hits}
            | {name: getattr(part, name) for name in ("thin", "over_budget", "worse_than_rest")}
            | {"over_capacity": over_capacity(part, found)}
            for part in found.audit.slices
        ],
        "capacity": [_cells(vars(e)) | _raw(scale, e.threshold) for e in found.plan.capacity],
        "reliability": [
            {"scaling": scaling, "bins": kind} | asdict(each)
            for scaling, audit in found.scored.scalings
            for kind, bins in (("fixed", audit.fixed_bins), ("adaptive", audit.adaptive_bins))
            for each in bins
        ],
        "sources": [
            {"source": name, "own": each.own, "reason": each.reason}
            | _raw(scale, found.bundle.policy.threshold, name)
            if scale.maps
            else {"source": name}
            | vars(each)
            | {"correction": each.correction and each.correction.form}
            for name, each in found.bundle.calibrator.sources.items()
        ],
        "classes": [_cells(vars(e)) | _raw(scale, e.threshold) for e in found.audit.classes],
        "confusion": [asdict(cell) for cell in found.audit.confusions],
        "options": [
            {"key": each.key, "value": json.dumps(each.value), "budget_met": each.budget_met}
            | {f"wrong_{name}": value for name, value in vars(each.wrong).items()}
            | {f"reviews_{name}": value for name, value in vars(each.reviews).items()}
            | {"on": each.on}
            for each in (found.plan.trials.options if found.plan.trials else ())
        ],
        "confident_mistakes": [*map(_mistake, found.audit.mistakes.worst)],
        "operating_limit": [
            {
                name: value
                for name, value in vars(each).items()
                if name not in ("policy", "other_guard")
            }
            | _cells(vars(each.policy))
            for each in found.stress.conditions
        ],
        "to_relabel": [{"image": image} for image in found.audit.to_relabel],
        "skipped_images": [{"image": k, "cause": v} for k, v in found.provenance.skipped.items()],
    }


def csv_plots(found: Findings) -> dict[str, list[Record]]:
    """One file a series, as `dvc plots` wants them."""
    series = {"capacity": [_cells(vars(level)) for level in found.plan.capacity]}
    for scaling, audit in found.scored.scalings:
        series[f"reliability_{scaling}"] = [asdict(each) for each in audit.adaptive_bins]
        series[f"risk_coverage_{scaling}"] = [asdict(point) for point in audit.curve]
    return series
