"""The threshold step, which writes the bundle. The test split never reaches it."""

from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import scipy

from demur.calibration.by_source import source_gains
from demur.calibration.calibrator import AnyCalibrator
from demur.evaluation.effects import held_units
from demur.evaluation.outputs import Calibrated, Plan, Unlabelled
from demur.files import write_json
from demur.inputs.dataset import Dataset, Signature
from demur.policy.planning import capacity_table
from demur.policy.screening import Screening
from demur.policy.selection import Selection, Selector
from demur.policy.ties import cost_of_ties
from demur.serving.bundle import Bundle
from demur.serving.contract import Contract
from demur.statistics.arrays import Floats
from demur.statistics.outcomes import Outcomes
from demur.statistics.paired import Difference
from demur.statistics.profile import Reference, reference
from demur.steps.adviser import advise
from demur.steps.applying import (
    check_names,
)
from demur.steps.choosing import Chosen, choose
from demur.steps.config import PolicyConfig
from demur.steps.trials import Study

# The chance of a warning about unlabelled receipts that are a fair draw after all.
UNFAIR_DRAW = 0.01


def _contract(signature: Signature, calibrator: AnyCalibrator, screening: Screening) -> Contract:
    for_holds = [name for hold in screening.holds for name in hold.fields]
    # A blank source is no fault where the study had such rows, or where it goes to review.
    blank_is_served = "" in calibrator.sources or screening.sources.holds_unseen
    needed = {
        "receipt_id": signature.has_receipt_ids and screening.unit == "receipt",
        "source": (calibrator.needs_source or "source" in for_holds) and not blank_is_served,
    }
    needed |= {name: True for name in for_holds if name not in needed}
    return signature.contract([name for name in needed if needed[name]], calibrator.sources)


def _baseline(selector: Selector, selection: Selection, data: Dataset) -> Reference:
    """Unlabelled receipts join every rate but the risk."""
    outcomes, answers, traffic = selector.outcomes(selection.choice), selector.answers, data.traffic
    own = (answers.confidence[: len(data)], answers.predicted[: len(data)], data.sources)
    signature = data.signature
    fields = signature.classes if signature.has_fields else ()
    profiled = partial(reference, may_tie=bool(signature.stated), fields=fields)
    found = profiled(outcomes, *own, selector.unit)
    if data.unlabelled:
        unknown, accepted = np.zeros(len(traffic), np.bool_), selector.accepted(selection.choice)
        every = (answers.confidence, answers.predicted, traffic.sources, selector.unit)
        found = profiled(Outcomes(unknown, accepted, traffic.grouping), *every).with_risks(found)
    if not signature.stated:  # whose map has counted those answers as wrong already
        found = found.with_lacking(own[0], data.labels >= len(signature.classes))
    return replace(found, mixed_labels=signature.has_fields or data.grouping.varies(data.labels))


def _unlabelled(
    calibrator: AnyCalibrator, data: Dataset, calibration: Dataset | None
) -> Unlabelled | None:
    """One receipt stands for each group, since the test needs independent draws."""

    def confidence(part: Dataset) -> Floats:
        lowest = part.grouping.lowest(calibrator.scale(part.scores, None).answers().confidence)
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
    if (shared := fitted.shared().temperature) is None:
        return {}  # the adviser tries a map for each source
    labelled = (data.scores, data.labels, data.grouping.cluster)
    return source_gains(*labelled, data.sources, fitted.sources, shared)


def _plan(chosen: Chosen) -> Plan:
    config, selector, selection = chosen.config, chosen.selector, chosen.selection
    budget, chooser, batch = config.budget, selection.chooser, config.batch_receipts
    checks, units = config.spot_check_share, chooser.traffic
    accepted = len(units.confidence) - chooser.load.reviewed(selection.score)
    held = held_units(chosen.screened, selector.grouping, config.unit)
    return Plan(
        default_budget=config.reviews_per_100 is None and budget.reviews_per_100 is not None,
        reason=selection.choice.reason,
        ways_out=chosen.ways_out(),
        batch_receipts=batch,
        staff_for=chooser.load.staff_for(selection.score, batch, checks),
        capacity=[
            replace(level, threshold=selector.base_threshold(level.threshold))
            for level in capacity_table(chooser, budget, batch, checks)
        ],
        would_gain={},
        spot_checks=round(checks * batch * accepted / units.receipts),
        holds={reason: 100 * count / units.receipts for reason, count in held.items()},
        missed_classes=chosen.missed_classes(),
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
    # A source may stand in the test split alone. The configure stage has seen all the rows, and
    # only a project too old to pass `calibration` skips its check.
    known = {*fitted.sources, *(sources.names if sources else ())}
    known |= {*config.review_sources} if calibration and sources else set()
    check_names(config, signature.classes, [*known], signature.has_fields)
    chosen = choose(config, fitted, calibration, validation)
    Bundle(
        contract=_contract(signature, chosen.calibrator, chosen.screening),
        calibrator=chosen.calibrator,
        policy=chosen.policy,
        baseline=_baseline(chosen.selector, chosen.selection, validation),
    ).save(bundle_out)
    plan = replace(
        _plan(chosen),
        would_gain=_would_gain(fitted, validation.in_classes),
        unlabelled=_unlabelled(fitted.shared(), validation, calibration),
        trials=advise(Study(chosen, fitted, calibration, validation)) if calibration else None,
    )
    if signature.stated:
        plan = replace(plan, ties=cost_of_ties(chosen.selection.chooser, config.budget))
    write_json(plan_out, plan)
