"""The stages in order. What each reads and writes is declared once, in dvc.yaml."""

COMPUTING = ("dump", "split", "calibrate", "threshold", "degrade", "score", "report")
STAGES = ("configure", *COMPUTING, "track")
# Stages that a project has until it is upgraded. `score` does the work of this one.
RETIRED = ("stress",)
# demur 0.1.0 linked to its own install from here, and DVC stops at a link that leads nowhere.
LIBRARY_LINK = "results/config/library"
# Outputs that describe a machine or its settings, not the result.
OF_THE_MACHINE = (
    *("results/environment.json", "results/config/code", "results/config/tracking.json"),
    LIBRARY_LINK,
)


def script(stage: str) -> str:
    return f"stages/{stage}.py"
