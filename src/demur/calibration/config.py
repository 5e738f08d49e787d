"""The config section `calibrator`."""

from typing import Literal

from pydantic import PositiveFloat, PositiveInt

from demur.calibration.choice import Method
from demur.calibration.temperature import Solver
from demur.sections import Section


class CalibratorConfig(Section):
    solver: Literal["newton", "golden", "adam"]
    by_source: bool
    min_receipts: PositiveInt
    min_errors: PositiveInt
    lo: PositiveFloat
    hi: PositiveFloat
    iters: PositiveInt
    learning_rate: PositiveFloat
    steps: PositiveInt
    method: Method = "temperature"

    @property
    def options(self) -> Solver:
        return Solver(self.solver, self.lo, self.hi, self.iters, self.learning_rate, self.steps)
