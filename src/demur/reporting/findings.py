"""Everything that a finished run found, read back from its results."""

from dataclasses import dataclass

from demur.files import read_json
from demur.serving.bundle import Bundle
from demur.steps.outputs.audit import Audit, SplitAudit
from demur.steps.outputs.calibration import Calibrated
from demur.steps.outputs.plan import Plan
from demur.steps.outputs.provenance import Provenance
from demur.steps.outputs.splits import SplitSummary
from demur.steps.outputs.stress import Stress
from demur.steps.results import Results


@dataclass(frozen=True)
class Findings:
    provenance: Provenance
    split: SplitSummary
    calibrated: Calibrated
    bundle: Bundle
    plan: Plan
    audit: Audit
    stress: Stress

    @property
    def scored(self) -> SplitAudit:
        return self.audit.splits[self.audit.scored]

    @classmethod
    def load(cls, results: Results) -> "Findings":
        return cls(
            provenance=read_json(results / "provenance.json", Provenance),
            split=read_json(results / "splits/summary.json", SplitSummary),
            calibrated=read_json(results / "calibration.json", Calibrated),
            bundle=Bundle.load(results / "bundle.json"),
            plan=read_json(results / "plan.json", Plan),
            audit=read_json(results / "audit.json", Audit),
            stress=read_json(results / "stress.json", Stress),
        )
