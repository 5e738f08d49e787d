"""From a config to a policy, in the one way that a run and the adviser's trials share."""

from dataclasses import dataclass

from demur.calibration.calibrator import AnyCalibrator
from demur.evaluation.outputs import Calibrated
from demur.inputs.dataset import Dataset
from demur.policy.planning import WaysOut, missed_classes, ways_out
from demur.policy.policy import Policy, SpotChecks
from demur.policy.screening import Screened, Screening
from demur.policy.selection import Selection, Selector
from demur.steps.applying import check_rows, fit_screening, screen, selector_of, source_rule
from demur.steps.config import PolicyConfig


@dataclass(frozen=True)
class Chosen:
    """A policy, with the validation split's traffic as it saw that."""

    config: PolicyConfig
    calibrator: AnyCalibrator
    screening: Screening
    screened: Screened
    selector: Selector
    selection: Selection

    @property
    def policy(self) -> Policy:
        config, choice = self.config, self.selection.choice
        return Policy(
            screening=self.screening,
            threshold=choice.threshold,
            spot_checks=SpotChecks(config.spot_check_share, config.spot_check_salt),
            budget=config.budget,
            budget_met=choice.budget_met,
            guarantee=choice.guarantee,
            class_thresholds=choice.class_thresholds,
            costs=config.costs,
            max_images=config.max_images,
        )

    def ways_out(self) -> WaysOut | None:
        """None unless the capacity or the overall risk is missed."""
        budget, chooser = self.config.budget, self.selection.chooser
        met = self.selection.choice.budget_met or chooser.choose(budget).budget_met
        return None if met else ways_out(chooser, budget)

    def missed_classes(self) -> dict[str, WaysOut]:
        return missed_classes(self.selector, self.selection, self.config.budget)


def choose(
    config: PolicyConfig, fitted: Calibrated, calibration: Dataset | None, validation: Dataset
) -> Chosen:
    """The options are fitted on `calibration`, and the thresholds chosen on `validation`."""
    calibrator = fitted.calibrator(validation.sources.names if validation.sources else ())
    check_rows(config, validation.traffic)
    rule = source_rule(config, fitted, calibrator)
    screening = fit_screening(config, rule, calibrator, calibration)
    screened = screen(calibrator, screening, validation.traffic)
    selector = selector_of(config, screened, validation)
    return Chosen(config, calibrator, screening, screened, selector, selector.select(config.budget))
