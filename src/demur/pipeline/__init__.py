"""A demur project on disk: its stages, how it is made, and how its results are verified."""

from demur.startup import start_stage

# The stages that a new budget runs, in which starting takes longer than the work.
start_stage(*(f"stages/{n}.py" for n in ("configure", "threshold", "score", "report", "track")))
