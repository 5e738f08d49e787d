"""The stages, in order, with what each reads and writes.

`demur audit` and `demur verify` run from this, and a test holds dvc.yaml to it.
"""

from dataclasses import dataclass

SOURCE = "src/demur"
SCORED = "splits/${score.split}"
SPLITS = ("splits/calibration", "splits/validation", "splits/test")
INPUTS = ("${model}", "${receipts}")
# demur 0.1.0 linked to its own install from here, and DVC stops at a link that leads nowhere.
LIBRARY_LINK = "config/library"
# Outputs that describe a machine or its settings, not the result.
OF_THE_MACHINE = ("environment.json", "config/code", "config/tracking.json", LIBRARY_LINK)
# Outputs that only carry logits from one stage to the next.
INTERMEDIATE = ("dump", *SPLITS, "degraded")
# Stages that a project has until it is upgraded. `score` now does the work of this one.
RETIRED = ("stress",)


@dataclass(frozen=True)
class Stage:
    """Paths are within results/, except those in `project`. DVC does not cache `uncached`."""

    name: str
    sections: tuple[str, ...] = ()
    reads: tuple[str, ...] = ()
    project: tuple[str, ...] = ()
    writes: tuple[str, ...] = ()
    uncached: tuple[str, ...] = ()

    @property
    def script(self) -> str:
        return f"stages/{self.name}.py"

    @property
    def inputs(self) -> tuple[str, ...]:
        """A stage that does not depend on the source itself depends on its digest."""
        code = () if SOURCE in self.project else (f"config/code/{self.name}.txt",)
        return (*code, *(f"config/{name}.json" for name in self.sections), *self.reads)

    @property
    def outputs(self) -> tuple[str, ...]:
        return (*self.writes, *self.uncached)


# This stage and `track` name whole folders: DVC rewrites all of dvc.lock after every stage.
CONFIGURE = Stage(
    "configure", project=("stages", SOURCE, "conf", "params.yaml"), writes=("config",)
)
COMPUTING = (
    Stage("dump", ("inputs", "engine"), project=INPUTS, writes=("dump", "provenance.json")),
    Stage("split", ("split",), reads=("dump",), writes=(*SPLITS, "splits/summary.json")),
    Stage("calibrate", ("calibrator",), reads=SPLITS[:1], writes=("calibration.json",)),
    Stage(
        "threshold",
        ("policy",),
        reads=("calibration.json", *SPLITS[:2]),
        writes=("bundle.json", "plan.json"),
    ),
    Stage(
        "degrade",
        ("inputs", "engine", "score", "stress"),
        reads=(SCORED,),
        project=INPUTS,
        writes=("degraded",),
    ),
    Stage(
        "score",
        ("score", "audit"),
        reads=("bundle.json", "splits", "degraded"),
        writes=("audit.json", "predictions.parquet", "records.parquet", "stress.json"),
        uncached=("metrics.json",),
    ),
    Stage(
        "report",
        ("inputs", "report"),
        reads=(
            *("provenance.json", "splits/summary.json", "calibration.json", "bundle.json"),
            *("plan.json", "audit.json", "stress.json"),
        ),
        project=INPUTS[1:],
        writes=("report.html", "summary.txt", "tables", "figures", "plots"),
        uncached=("environment.json",),
    ),
)
_WRITTEN = (name for stage in (CONFIGURE, *COMPUTING) for name in stage.outputs)
TRACK = Stage(
    "track",
    reads=tuple(dict.fromkeys(name.split("/")[0] for name in _WRITTEN)),
    project=("stages", SOURCE, "params.yaml"),
    uncached=("tracked.json",),
)
STAGES = (CONFIGURE, *COMPUTING, TRACK)
