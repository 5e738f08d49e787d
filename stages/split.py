"""Calibration, validation and test, by receipt."""

import sys

from demur.inputs.dataset import Dataset
from demur.project.stage import stage
from demur.steps.config import SplitConfig
from demur.steps.split import split

with stage("split") as results:
    made = split(Dataset.load(results / "dump"), results.section(SplitConfig), results / "splits")
    for note in made.notes:
        print(note, file=sys.stderr)
