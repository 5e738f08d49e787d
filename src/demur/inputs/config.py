"""The config sections that say how the study is read and split."""

from typing import Self

from pydantic import PositiveFloat, model_validator

from demur.config_base import Fraction, Section
from demur.policy.wrong import Match
from demur.serving.reading import Columns, LabelKind


class InputsConfig(Section):
    model: str
    receipts: str
    columns: Columns
    labels: LabelKind
    probability_floor: Fraction | None
    skip_unreadable: bool
    label_map: dict[str, str | None] | None = None
    unlabelled: bool = False
    confidence_scale: PositiveFloat = 1.0
    match: Match = "loose"


class SplitConfig(Section):
    calibration: Fraction
    validation: Fraction
    test: Fraction
    salt: str
    group: str

    @model_validator(mode="after")
    def _whole(self) -> Self:
        if abs((total := self.calibration + self.validation + self.test) - 1) > 1e-6:
            raise ValueError(f"calibration, validation and test sum to {total:g}; make it 1")
        return self
