"""The threshold step, which writes the bundle. The test split never reaches it."""

from dataclasses import dataclass, replace
from pathlib import Path

from demur.calibration.by_source import source_gains
from demur.files import write_json
from demur.inputs.dataset import Dataset
from demur.policy.planning import CapacityLevel, WaysOut, capacity_table, ways_out
from demur.policy.threshold import Chooser
from demur.serving.bundle import Bundle, SourceTemperature
from demur.statistics.paired import Difference
from demur.statistics.profile import reference
from demur.statistics.units import Units
from demur.steps.applying import apply_bundle, source_matters
from demur.steps.calibrate import Calibrated
from demur.steps.config import PolicyConfig


@dataclass(frozen=True)
class Plan:
    """What validation alone says about staffing, and about alternatives to this policy."""

    default_budget: bool
    reason: str
    ways_out: WaysOut | None
    batch_receipts: int
    staff_for: int
    capacity: list[CapacityLevel]
    would_gain: dict[str, Difference]


def _source_temperatures(fitted: Calibrated, validation: Dataset) -> dict[str, SourceTemperature]:
    shared, sources = fitted.overall.temperature, {}
    for name in sorted(
        {*fitted.sources, *(validation.sources.names if validation.sources else ())}
    ):
        fit = fitted.sources.get(name)
        if not fitted.by_source:
            sources[name] = SourceTemperature(shared, False, "one temperature serves all sources")
        elif fit is None:
            sources[name] = SourceTemperature(shared, False, "unseen in the calibration split")
        else:
            own = fit.temperature is not None
            sources[name] = SourceTemperature(fit.temperature or shared, own, fit.reason)
    return sources


def _draft(fitted: Calibrated, validation: Dataset, config: PolicyConfig) -> Bundle:
    """A bundle that accepts everything, whose confidences the threshold is chosen from."""
    signature, sources = validation.signature, _source_temperatures(fitted, validation)
    by_source = bool(sources) and source_matters(sources, config.unseen_source)
    required = {
        "logits": True,
        "model_revision": signature.model_revision is not None,
        "preprocessing": signature.preprocessing is not None,
        "receipt_id": signature.has_receipt_ids and config.unit == "receipt",
        "source": by_source and "" not in sources,
    }
    return Bundle(
        model_revision=signature.model_revision,
        classes=signature.classes,
        preprocessing=signature.preprocessing,
        required_fields=[field for field, needed in required.items() if needed],
        lone_score=signature.lone_score,
        probability_floor=signature.probability_floor,
        temperature=fitted.overall.temperature,
        sources=sources,
        unseen_source=config.unseen_source,
        threshold=0.0,
        unit=config.unit,
        budget=config.budget,
        budget_met=False,
        guarantee="none",
        spot_check_share=config.spot_check_share,
        spot_check_salt=config.spot_check_salt,
        validation=None,
    )


def threshold(
    fitted: Calibrated, validation: Dataset, config: PolicyConfig, bundle_out: Path, plan_out: Path
) -> None:
    draft, budget = _draft(fitted, validation, config), config.budget
    decisions, outcomes = apply_bundle(draft, validation)
    confidence, sources = decisions.confidence, validation.sources
    chooser = Chooser(Units.of(confidence, outcomes.wrong, validation.grouping, config.unit))
    choice = chooser.choose(budget)
    bundle = replace(
        draft, threshold=choice.threshold, budget_met=choice.budget_met, guarantee=choice.guarantee
    )
    _, outcomes = apply_bundle(bundle, validation)
    figures = reference(outcomes, confidence, decisions.predicted_index, sources, config.unit)
    replace(bundle, validation=figures).save(bundle_out)
    gains = {}
    if sources and not fitted.by_source:
        labelled = (validation.logits, validation.labels, validation.grouping.cluster)
        gains = source_gains(*labelled, sources, fitted.sources, bundle.temperature)
    plan = Plan(
        default_budget=config.reviews_per_100 is None and config.max_risk is None,
        reason=choice.reason,
        ways_out=None if choice.budget_met else ways_out(chooser, budget),
        batch_receipts=config.batch_receipts,
        staff_for=chooser.load.staff_for(choice.threshold, config.batch_receipts),
        capacity=capacity_table(chooser, budget, config.batch_receipts),
        would_gain=gains,
    )
    write_json(plan_out, plan)
