"""The stress step: the operating limit of the bundle on degraded images."""

from pathlib import Path

import pyarrow as pa

from demur.errors import InputError
from demur.evaluation.effects import held_units
from demur.evaluation.figures import policy_figures
from demur.files import read_json, write_json
from demur.inputs.dataset import Dataset, map_logits
from demur.inputs.quality import MEASURES
from demur.policy.reasons import Reason
from demur.serving.bundle import Bundle
from demur.serving.decisions import Decisions, screened_behind
from demur.statistics.intervals import ALPHA, holm
from demur.statistics.outcomes import Outcomes
from demur.steps.applying import apply_bundle
from demur.steps.outputs.degraded import Degraded
from demur.steps.outputs.stress import Condition, Stress


def _degraded_copy(clean: Dataset, folder: Path, index: int, guarded: bool) -> Dataset:
    rows = clean.rows
    if guarded:
        if not (path := folder / f"{index}.quality.npy").is_file():
            raise InputError(
                f"{path} is missing, and the guard needs it. Run `dvc repro -f degrade`."
            )
        for name, values in zip(MEASURES, map_logits(path).T, strict=True):
            rows = rows.drop_columns(name).append_column(name, pa.array(values))
    return Dataset(map_logits(folder / f"{index}.npy"), rows, clean.signature)


def _guarded(decisions: Decisions, outcomes: Outcomes, unit: str) -> float | None:
    held = held_units(screened_behind(decisions), outcomes.grouping, unit)
    count = held.get(Reason.UNUSUAL_PICTURE)
    return None if count is None else count / float(outcomes.tally(unit).units.sum())


def stress(bundle: Bundle, data: Dataset, degraded: Path, out: Path) -> None:
    made = read_json(degraded / "conditions.json", Degraded)
    if made.skipped:
        write_json(out, Stress([], made.skipped))
        return
    sample = Dataset(data.logits[made.rows], data.rows.take(made.rows), data.signature)
    budget, guarded = bundle.policy.budget, bundle.policy.screening.guard is not None
    copies = [_degraded_copy(sample, degraded, i, guarded) for i in range(len(made.conditions))]
    applied = [apply_bundle(bundle, each) for each in (sample, *copies)]
    clean, *risks = (outcomes.tally(bundle.policy.unit).risk for _, outcomes in applied)
    limit = budget.max_risk if bundle.policy.budget_met else None
    p_values = [r.p_above_share(clean) if limit is None else r.p_above(limit) for r in risks]
    conditions = []
    for name, (decisions, outcomes), p_value in zip(
        ["clean", *made.conditions], applied, [1.0, *holm(p_values)], strict=True
    ):
        policy, capacity = policy_figures(outcomes, bundle.policy.unit), budget.reviews_per_100
        over = capacity is not None and policy.reviews_per_100.low > capacity
        confidence = float(decisions.confidence.mean())
        held = _guarded(decisions, outcomes, bundle.policy.unit)
        conditions.append(Condition(name, confidence, policy, p_value <= ALPHA, over, held))
    write_json(out, Stress(conditions, ""))
