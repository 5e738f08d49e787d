"""What the steps write into a run's results, as types, in the order of the steps."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from demur.calibration.beta import ConfidenceFit
from demur.calibration.by_source import SourceFit
from demur.calibration.calibrator import (
    AnyCalibrator,
    Calibrator,
    ConfidenceCalibrator,
    SourceMap,
    SourceTemperature,
)
from demur.calibration.choice import Candidate
from demur.calibration.temperature import Calibration
from demur.evaluation.effects import Changes, ClassFigures, Confusion
from demur.evaluation.figures import ConfidenceAudit, PolicyFigures
from demur.evaluation.levels import Level
from demur.evaluation.near_misses import NearMisses
from demur.evaluation.slices import Slice
from demur.policy.planning import CapacityLevel, WaysOut
from demur.policy.policy import Policy
from demur.policy.ties import Ties
from demur.statistics.intervals import Estimate
from demur.statistics.paired import Difference


@dataclass(frozen=True)
class Provenance:
    """`skipped` holds each unreadable image with its cause."""

    model_name: str
    model_hash: str
    data_hash: str
    from_images: bool
    skipped: dict[str, str]
    notes: list[str]
    warnings: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Count:
    receipts: int
    images: int


@dataclass(frozen=True)
class SplitSummary:
    """`trained_on` counts what was left out because the model has seen it."""

    sides: dict[str, Count]
    trained_on: Count
    group: str
    notes: list[str]
    unlabelled: Count = Count(0, 0)


@dataclass(frozen=True)
class Calibrated:
    """Sources are always fitted, so that the report can say when one would gain from it.

    `method` is what was asked for, and `candidates` are what `auto` tried. A source needs
    `source_needs` receipts and errors for a fit of its own. A model that states one confidence has
    the method BETA.
    """

    overall: Calibration | ConfidenceFit
    by_source: bool
    sources: dict[str, SourceFit]
    method: str = "temperature"
    candidates: list[Candidate] = field(default_factory=list)
    source_needs: tuple[int, int] = (50, 10)

    def _served(self, name: str, one: str) -> SourceFit:
        """The source's fit if it is used, and otherwise an empty one that says why not."""
        reason = (
            "unseen in the calibration split" if self.by_source else f"one {one} serves all sources"
        )
        fit = self.sources.get(name) if self.by_source else None
        return fit or SourceFit(0, 0, None, reason)

    def calibrator(self, also_seen: Iterable[str] = ()) -> AnyCalibrator:
        """It lists the sources that it was fitted on, and those `also_seen` since."""
        names, overall = sorted({*self.sources, *also_seen}), self.overall
        if isinstance(overall, ConfidenceFit):
            fits = {name: self._served(name, "calibration") for name in names}
            maps = {name: SourceMap(fit.map, fit.reason) for name, fit in fits.items()}
            return ConfidenceCalibrator(overall.map, maps)
        shared, fits = overall.temperature, {n: self._served(n, "temperature") for n in names}
        sources = {
            name: SourceTemperature(
                fit.temperature or shared, fit.has_own, fit.reason, fit.correction
            )
            for name, fit in fits.items()
        }
        return Calibrator(shared, sources, overall.correction)

    def shared(self) -> AnyCalibrator:
        """The one temperature or map, with nothing on top."""
        if isinstance(self.overall, ConfidenceFit):
            return ConfidenceCalibrator(self.overall.map, {})
        return Calibrator(self.overall.temperature, {})


BETA = "beta"
GUARD_SHARE = 0.015

Value = bool | float | str | list[str] | dict[str, float] | None
# Config keys with their values. `use.calibrator` stands for the choice of that group.
Settings = dict[str, Value]


@dataclass(frozen=True)
class Advice:
    """Changes per 100 receipts from without the setting to with it. It may be `on` already.

    Under costs, `wrong` is the cost of the wrong accepts, and `errors` is their number.
    `budget_met` is of the side that is not the present policy.
    """

    key: str
    value: Value
    wrong: Difference
    reviews: Difference
    budget_met: bool
    on: bool = False
    errors: Difference | None = None


@dataclass(frozen=True)
class Offer:
    """Settings that met the budget on the whole validation split, and what they changed.

    With unlabelled receipts, `all_reviews` is the reviews per 100 that the budget was tested on.
    """

    settings: Settings
    wrong: Difference
    reviews: Difference
    selective_risk: float | None
    all_reviews: float | None = None


@dataclass(frozen=True)
class Trials:
    """The `options` were tried on `receipts`, where the present policy has `budget_met`.

    `offers` come best first. What a guard gains shows only on degraded images, so `other_guard` is
    the policy with its guard turned off or on, and `guard` is the offer to turn it on.
    """

    receipts: int
    budget_met: bool
    options: list[Advice]
    offers: list[Offer] = field(default_factory=list)
    other_guard: Policy | None = None
    guard: Offer | None = None


@dataclass(frozen=True)
class Unlabelled:
    """Their mean confidence and the labelled receipts', and whether the distributions differ."""

    confidence: float
    labelled_confidence: float
    differs: bool


@dataclass(frozen=True)
class Plan:
    """What validation alone says about staffing, and about alternatives to this policy.

    `staff_for` includes about `spot_checks` of those. `holds` has each hold's reviews per 100
    receipts, and `missed_classes` what would meet each class limit that is not met. `forgone` is
    the share of the capacity that is left unused as a margin for chance.
    """

    default_budget: bool
    reason: str
    ways_out: WaysOut | None
    batch_receipts: int
    staff_for: int
    capacity: list[CapacityLevel]
    would_gain: dict[str, Difference]
    spot_checks: int = 0
    holds: dict[str, float] = field(default_factory=dict)
    missed_classes: dict[str, WaysOut] = field(default_factory=dict)
    trials: Trials | None = None
    forgone: float = 0.0
    unlabelled: Unlabelled | None = None
    ties: Ties | None = None


@dataclass(frozen=True)
class Degraded:
    """Condition i has its logits in i.npy and its measures in i.quality.npy.

    Both are for the `rows` of the scored split.
    """

    conditions: list[str]
    rows: list[int]
    skipped: str


@dataclass(frozen=True)
class SplitAudit:
    """`held` counts the units under each hold. A figure of an option that is off is None."""

    policy: PolicyFigures
    before: ConfidenceAudit
    after: ConfidenceAudit
    cost_per_100: Estimate | None = None
    changes: Changes | None = None
    held: dict[str, int] = field(default_factory=dict)

    @property
    def scalings(self) -> list[tuple[str, ConfidenceAudit]]:
        return [("before", self.before), ("after", self.after)]


@dataclass(frozen=True)
class Mistake:
    """With a `field`, the label and the answer are its values. A judged row may have no label."""

    image: str
    receipt_id: str
    source: str
    label: str | None
    predicted: str
    confidence: float
    field: str | None = None


@dataclass(frozen=True)
class ConfidentMistakes:
    """Images accepted and wrong above `level`: all counted, the worst listed.

    `below` lists the most confident of the other wrong accepts, where `worst` is short.
    """

    level: float
    count: int
    worst: list[Mistake]
    below: list[Mistake] = field(default_factory=list)

    @property
    def surest(self) -> list[Mistake]:
        return self.worst + self.below


@dataclass(frozen=True)
class Audit:
    """`scored` names the split behind the slices and mistakes. `test_set` is its fingerprint.

    `confusions` counts its accepted answers: one a receipt if fused, and otherwise one an image.
    `lacking` counts its images of each true class that the model lacks. `to_relabel` are the images
    of any split that were `none of these` classes, when fewer were offered than this model has.
    A model that states its confidence has `levels`, and one that reads fields has `near_misses`.
    """

    format_version: int
    scored: str
    test_set: str | None
    splits: dict[str, SplitAudit]
    slices: list[Slice]
    mistakes: ConfidentMistakes
    unseen_sources: list[str]
    confusions: list[Confusion] = field(default_factory=list)
    classes: list[ClassFigures] = field(default_factory=list)
    lacking: dict[str, int] = field(default_factory=dict)
    to_relabel: list[str] = field(default_factory=list)
    against_commonest: Difference | None = None
    levels: list[Level] = field(default_factory=list)
    near_misses: NearMisses | None = None


@dataclass(frozen=True)
class Condition:
    """`confidently_wrong`: risk is credibly above the risk budget, or else the clean images'.

    `guarded` is the share of units that the guard holds, if there is one. `other_guard` has the
    figures with the guard turned off, or on if there is none.
    """

    name: str
    mean_confidence: float
    policy: PolicyFigures
    confidently_wrong: bool
    over_capacity: bool
    guarded: float | None = None
    other_guard: PolicyFigures | None = None


@dataclass(frozen=True)
class Stress:
    """The first condition is the clean images. With none, `skipped` says why."""

    conditions: list[Condition]
    skipped: str
