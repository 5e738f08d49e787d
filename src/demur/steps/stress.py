"""The stress step: the operating limit of the bundle on degraded images."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa

from demur.errors import InputError
from demur.evaluation.effects import held_units
from demur.evaluation.figures import policy_figures
from demur.evaluation.outputs import Condition, Degraded, Plan, Stress
from demur.files import read_json, write_json
from demur.inputs.dataset import Dataset, map_logits
from demur.inputs.quality import MEASURES
from demur.policy.guard import UnusualPicture
from demur.policy.promises import promise_on
from demur.serving.bundle import Bundle
from demur.serving.decisions import Decisions, screened_behind
from demur.statistics.intervals import ALPHA, holm
from demur.statistics.outcomes import Outcomes
from demur.steps.applying import apply_bundle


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
    count = held.get(UnusualPicture.reason)
    return None if count is None else count / float(outcomes.tally(unit).units.sum())


def _with_other_guard(bundle: Bundle, plan: Path | None) -> Bundle | None:
    trials = read_json(plan, Plan).trials if plan else None
    if not (policy := trials.other_guard if trials else None):
        return None
    fields = [*bundle.contract.required_fields, *MEASURES]
    contract = replace(bundle.contract, required_fields=[*dict.fromkeys(fields)])
    return replace(bundle, policy=policy, contract=contract)


def stress(
    bundle: Bundle, data: Dataset, degraded: Path, out: Path, plan: Path | None = None
) -> None:
    """With the `plan`, the images also meet the policy with its guard turned off or on."""
    made = read_json(degraded / "conditions.json", Degraded)
    if made.skipped:
        write_json(out, Stress([], made.skipped))
        return
    sample = data.take(np.array(made.rows))
    unit, other = bundle.policy.unit, _with_other_guard(bundle, plan)
    guarded = bool(other or bundle.policy.screening.guard)
    copies = [_degraded_copy(sample, degraded, i, guarded) for i in range(len(made.conditions))]
    applied = [apply_bundle(bundle, each) for each in (sample, *copies)]
    clean, *risks = (outcomes.tally(unit).risk for _, outcomes in applied)
    p_values = [promise_on(bundle.policy, "risk").p_broken(risk, clean) for risk in risks]
    conditions = []
    each = (["clean", *made.conditions], [sample, *copies], applied, [1.0, *holm(p_values)])
    for name, copy, (decisions, outcomes), p_value in zip(*each, strict=True):
        policy = policy_figures(outcomes, unit)
        over = promise_on(bundle.policy, "reviews").broken_by(policy.reviews_per_100)
        confidence = float(decisions.confidence.mean())
        held = _guarded(decisions, outcomes, unit)
        toggled = policy_figures(apply_bundle(other, copy)[1], unit) if other else None
        fooled = p_value <= ALPHA
        conditions.append(Condition(name, confidence, policy, fooled, over, held, toggled))
    write_json(out, Stress(conditions, ""))
