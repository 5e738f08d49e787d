"""The threshold step, which writes the bundle. The test split never reaches it."""

from dataclasses import dataclass, replace
from pathlib import Path

from demur.calibration.by_source import source_gains
from demur.calibration.calibrator import Calibrator
from demur.files import write_json
from demur.inputs.dataset import Dataset, Signature
from demur.policy.planning import CapacityLevel, WaysOut, capacity_table, ways_out
from demur.policy.policy import Policy, SpotChecks
from demur.policy.screening import Screening
from demur.policy.sources import SourceRule
from demur.policy.threshold import Chooser
from demur.serving.bundle import Bundle
from demur.serving.contract import Contract
from demur.statistics.paired import Difference
from demur.statistics.profile import reference
from demur.statistics.units import Units
from demur.steps.applying import apply_bundle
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


def _contract(signature: Signature, calibrator: Calibrator, screening: Screening) -> Contract:
    by_source = calibrator.needs_source or screening.sources.needs_source
    needed = {
        "receipt_id": signature.has_receipt_ids and screening.unit == "receipt",
        "source": by_source and "" not in calibrator.sources,
    }
    return signature.contract([field for field in needed if needed[field]], calibrator.sources)


def threshold(
    fitted: Calibrated,
    validation: Dataset,
    config: PolicyConfig,
    bundle_out: Path,
    plan_out: Path,
    calibration: Dataset | None = None,
) -> None:
    """`calibration` is what the policy's options are fitted on."""
    budget, sources = config.budget, validation.sources
    calibrator = fitted.calibrator(sources.names if sources else ())
    screening = Screening(
        config.unit, SourceRule([*calibrator.sources] or None, config.unseen_source)
    )
    answers = screening.screen(calibrator.scale(validation.logits, sources), sources).answers
    confidence, wrong = answers.confidence, answers.predicted != validation.labels
    chooser = Chooser(Units.of(confidence, wrong, validation.grouping, config.unit))
    choice = chooser.choose(budget)
    checks = SpotChecks(config.spot_check_share, config.spot_check_salt)
    policy = Policy(
        screening, choice.threshold, checks, budget, choice.budget_met, choice.guarantee
    )
    contract = _contract(validation.signature, calibrator, screening)
    bundle = Bundle(contract=contract, calibrator=calibrator, policy=policy, baseline=None)
    _, outcomes = apply_bundle(bundle, validation)
    baseline = reference(outcomes, confidence, answers.predicted, sources, config.unit)
    replace(bundle, baseline=baseline).save(bundle_out)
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
