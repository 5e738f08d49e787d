"""The typed config: one section for each group of stages. conf/ holds the defaults."""

from typing import Annotated, Literal, Self

from pydantic import Field, PositiveInt, field_validator, model_validator

from demur.calibration.config import CalibratorConfig as CalibratorConfig
from demur.config_base import Fraction, Number, Section
from demur.inputs.config import InputsConfig as InputsConfig
from demur.inputs.config import SplitConfig as SplitConfig
from demur.models.config import EngineConfig as EngineConfig
from demur.policy.budget import Budget, check_costs


class PolicyConfig(Section):
    """Those with a default stand in params.yaml, so the defaults here serve `demur audit`."""

    reviews_per_100: Number | None = None
    max_risk: Number | None = None
    unit: Literal["receipt", "image"] = "receipt"
    assurance: Number | None = 0.95
    fuse: bool = False
    guard: Fraction | None = None
    costs: dict[str, Number] | None = None
    class_max_risk: dict[str, Number] | None = None
    review_sources: list[str] = Field(default_factory=list)
    max_images: PositiveInt | None = None
    batch_receipts: Annotated[int, Field(gt=0, le=10_000_000)]
    unseen_source: Literal["global", "review"]
    spot_check_share: Annotated[float, Field(ge=0, le=1)]
    spot_check_salt: str

    @property
    def budget(self) -> Budget:
        overall = (self.reviews_per_100, self.max_risk, self.assurance)
        return Budget.or_default(*overall, self.class_max_risk)

    @field_validator("costs", "class_max_risk")
    @classmethod
    def _in_order(cls, by_class: dict[str, float] | None) -> dict[str, float] | None:
        """The same choice gives the same bytes, however it was written."""
        return dict(sorted(by_class.items())) if by_class else None

    @model_validator(mode="after")
    def _possible(self) -> Self:
        _ = self.budget
        check_costs(self.costs)
        if self.fuse and self.unit == "image":
            raise ValueError("fuse gives a receipt one answer, so it needs the unit receipt")
        return self


class ScoreConfig(Section):
    split: Literal["test", "validation"] = "test"


class AuditConfig(Section):
    bins: Annotated[int, Field(gt=0, le=1000)]
    slices: list[str]
    high_confidence: Fraction


class StressConfig(Section):
    blur: list[Annotated[float, Field(gt=0, le=100)]]
    dark: list[Fraction]
    jpeg: list[Annotated[int, Field(ge=1, le=100)]]
    max_receipts: PositiveInt


class ReportConfig(Section):
    thumbnails: bool
    reviews_per_person: PositiveInt = 400


class TrackingConfig(Section):
    uri: str | None = None
    experiment: Annotated[str, Field(min_length=1)]
    registered_model: Annotated[str, Field(min_length=1)]
    log_logits: bool


class Config(Section):
    inputs: InputsConfig
    engine: EngineConfig
    split: SplitConfig
    calibrator: CalibratorConfig
    policy: PolicyConfig
    score: ScoreConfig
    audit: AuditConfig
    stress: StressConfig
    report: ReportConfig
    tracking: TrackingConfig
