"""The config section `calibrator`."""

from dataclasses import dataclass
from typing import Literal

from pydantic import PositiveFloat, PositiveInt

from demur.calibration.methods import METHODS
from demur.config_base import Section


@dataclass(frozen=True)
class Solver:
    name: str = "newton"
    lo: float = 0.05
    hi: float = 10.0
    iters: int = 60
    learning_rate: float = 0.05
    steps: int = 2000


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
    method: Literal[METHODS] = "temperature"  # type: ignore[valid-type]

    @property
    def options(self) -> Solver:
        return Solver(self.solver, self.lo, self.hi, self.iters, self.learning_rate, self.steps)
