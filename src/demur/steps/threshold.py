"""The threshold step, which writes the bundle. The test split never reaches it."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import scipy

from demur.calibration.by_source import source_gains
from demur.calibration.calibrator import Calibrator
from demur.evaluation.effects import held_units
from demur.evaluation.outputs import Calibrated, Plan, Unlabelled
from demur.files import write_json
from demur.inputs.dataset import Dataset, Signature
from demur.policy.planning import capacity_table, missed_classes, ways_out
from demur.policy.policy import Policy, SpotChecks
from demur.policy.screening import Screening
from demur.policy.selection import Selection, Selector
from demur.serving.bundle import Bundle
from demur.serving.contract import Contract
from demur.statistics.arrays import Floats
from demur.statistics.outcomes import Outcomes
from demur.statistics.paired import Difference
from demur.statistics.profile import Reference, reference
from demur.statistics.scaled import Scaled
from demur.steps.applying import (
    check_names,
    check_rows,
    fit_screening,
    screen,
    selector_of,
    source_rule,
)
from demur.steps.config import PolicyConfig
from demur.steps.trials import try_options

# The chance of a warning about unlabelled receipts that are a fair draw after all.
UNFAIR_DRAW = 0.01


def _contract(signature: Signature, calibrator: Calibrator, screening: Screening) -> Contract:
    for_holds = [name for hold in screening.holds for name in hold.fields]
    # A blank source is no fault where the study had such rows, or where it goes to review.
    blank_is_served = "" in calibrator.sources or screening.sources.holds_unseen
    needed = {
        "receipt_id": signature.has_receipt_ids and screening.unit == "receipt",
        "source": (calibrator.needs_source or "source" in for_holds) and not blank_is_served,
    }
    needed |= {name: True for name in for_holds if name not in needed}
    return signature.contract([name for name in needed if needed[name]], calibrator.sources)


def _policy(config: PolicyConfig, screening: Screening, selection: Selection) -> Policy:
    choice = selection.choice
    return Policy(
        screening=screening,
        threshold=choice.threshold,
        spot_checks=SpotChecks(config.spot_check_share, config.spot_check_salt),
        budget=config.budget,
        budget_met=choice.budget_met,
        guarantee=choice.guarantee,
        class_thresholds=choice.class_thresholds,
        costs=config.costs,
        max_images=config.max_images,
    )


def _baseline(selector: Selector, selection: Selection, data: Dataset) -> Reference:
    """Unlabelled receipts join every rate but the risk."""
    outcomes, answers, traffic = selector.outcomes(selection.choice), selector.answers, data.traffic
    own = (answers.confidence[: len(data)], answers.predicted[: len(data)], data.sources)
    found = reference(outcomes, *own, selector.unit)
    if data.unlabelled:
        unknown, accepted = np.zeros(len(traffic), np.bool_), selector.accepted(selection.choice)
        every = (answers.confidence, answers.predicted, traffic.sources, selector.unit)
        found = reference(Outcomes(unknown, accepted, traffic.grouping), *every).with_risks(found)
    found = found.with_lacking(own[0], data.labels >= len(data.signature.classes))
    return replace(found, mixed_labels=data.grouping.varies(data.labels))


def _unlabelled(
    temperature: float, data: Dataset, calibration: Dataset | None
) -> Unlabelled | None:
    """One receipt stands for each group, since the test needs independent draws."""

    def confidence(part: Dataset) -> Floats:
        lowest = part.grouping.lowest(Scaled(part.logits, temperature).answers().confidence)
        return lowest[np.unique(part.grouping.cluster_of_receipt, return_index=True)[1]]

    if not data.unlabelled:
        return None
    known = np.concatenate([confidence(part) for part in (data, calibration) if part])
    others = confidence(data.unlabelled)
    differs = scipy.stats.ks_2samp(known, others).pvalue <= UNFAIR_DRAW
    return Unlabelled(float(others.mean()), float(known.mean()), bool(differs))


def _would_gain(fitted: Calibrated, data: Dataset) -> dict[str, Difference]:
    if not (len(data) and data.sources) or fitted.by_source or fitted.overall.correction:
        return {}
    labelled = (data.logits, data.labels, data.grouping.cluster)
    return source_gains(*labelled, data.sources, fitted.sources, fitted.overall.temperature)


def _plan(config: PolicyConfig, selector: Selector, selection: Selection) -> Plan:
    budget, chooser, batch = config.budget, selection.chooser, config.batch_receipts
    checks, units = config.spot_check_share, chooser.traffic
    accepted = len(units.confidence) - chooser.load.reviewed(selection.score)
    overall_missed = not (selection.choice.budget_met or chooser.choose(budget).budget_met)
    return Plan(
        default_budget=config.reviews_per_100 is None and budget.reviews_per_100 is not None,
        reason=selection.choice.reason,
        ways_out=ways_out(chooser, budget) if overall_missed else None,
        batch_receipts=batch,
        staff_for=chooser.load.staff_for(selection.score, batch, checks),
        capacity=[
            replace(level, threshold=selector.base_threshold(level.threshold))
            for level in capacity_table(chooser, budget, batch, checks)
        ],
        would_gain={},
        spot_checks=round(checks * batch * accepted / units.receipts),
        missed_classes=missed_classes(selector, selection, budget),
        forgone=chooser.forgone(budget, selection.score),
    )


def threshold(
    fitted: Calibrated,
    validation: Dataset,
    config: PolicyConfig,
    bundle_out: Path,
    plan_out: Path,
    calibration: Dataset | None = None,
) -> None:
    """`calibration` is what the policy's options are fitted on."""
    sources, signature = validation.sources, validation.signature
    calibrator = fitted.calibrator(sources.names if sources else ())
    # A source may stand in the test split alone. The configure stage has seen all the rows, and
    # only a project too old to pass `calibration` skips its check.
    known = [*calibrator.sources, *(config.review_sources if calibration and sources else ())]
    check_names(config, signature.classes, known)
    check_rows(config, validation.traffic)
    rule = source_rule(config, fitted, calibrator)
    screening = fit_screening(config, rule, calibrator, calibration)
    screened = screen(calibrator, screening, validation.traffic)
    selector = selector_of(config, screened, validation)
    selection = selector.select(config.budget)
    plan, study = _plan(config, selector, selection), (config, fitted, calibrator, screening)
    trials = try_options(*study, calibration, validation) if calibration else None
    Bundle(
        contract=_contract(signature, calibrator, screening),
        calibrator=calibrator,
        policy=_policy(config, screening, selection),
        baseline=_baseline(selector, selection, validation),
    ).save(bundle_out)
    held = held_units(screened, selector.grouping, config.unit)
    holds = {reason: 100 * n / selection.chooser.traffic.receipts for reason, n in held.items()}
    gains = _would_gain(fitted, validation.in_classes)
    plan = replace(plan, unlabelled=_unlabelled(calibrator.temperature, validation, calibration))
    write_json(plan_out, replace(plan, would_gain=gains, holds=holds, trials=trials))
