"""What the guard's six measures add to running the demo's model. `make run` makes its data."""

import sys
from functools import partial
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd

from benchmarks.timing import race
from demur.inputs.image_store import ImageStore
from demur.inputs.quality import MEASURES
from demur.models import inference, load_model
from demur.models.inference import Runner

demo = Path(sys.argv[1] if len(sys.argv) > 1 else "data/demo")
names = pd.read_csv(demo / "receipts/manifest.csv").image.tolist()[:4000]
model = load_model(demo / "models/v1")
run = partial(Runner(model, ImageStore(demo / "receipts").read), names)
NOTHING = np.zeros(len(MEASURES), np.float32)


def unmeasured():
    with patch.multiple(inference, measure=lambda _: NOTHING, small_grey=lambda _: None):
        run()


measured, plain = race(run, unmeasured, rounds=15)
print(f"The measures add {measured / plain - 1:.0%} to {1e6 * plain / len(names):.0f} µs an image.")
