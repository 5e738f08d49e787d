"""`dvc repro` after one corrected label, beside the cold run, with ResNet-50 on 2,000 images.

The model, microsoft/resnet-50, is downloaded. The pictures are synthetic, and they are labelled
with the model's own answers, a tenth of them at random. Add --stress for the degraded copies too,
which makes the cold run four times as long.
"""

import csv
import sys
import time
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory

import numpy as np

from demur.demo.receipts import render
from demur.pipeline.init import init
from demur.pipeline.tools import run

IMAGES = 2000


def timed(project, *targets):
    start = time.perf_counter()
    done = run(project, "dvc", "repro", *targets, MLFLOW_DISABLE_TELEMETRY="true")
    assert done.returncode == 0, done.stderr
    return time.perf_counter() - start


def write_manifest(folder, rows, labels):
    lines = (f"{r['image']},{r['receipt_id']},{n}\n" for r, n in zip(rows, labels, strict=True))
    (folder / "manifest.csv").write_text("image,receipt_id,label\n" + "".join(lines))


with TemporaryDirectory() as scratch:
    project = Path(scratch)
    render(receipts := project / "receipts", IMAGES, "synthetic")
    with (receipts / "manifest.csv").open(encoding="utf-8") as file:
        rows = list(csv.DictReader(file))[:IMAGES]
    (model := project / "resnet-50").mkdir()
    (model / "model.yaml").write_text("format: huggingface\nname: microsoft/resnet-50\n")
    init(project, model, receipts)
    if "--stress" not in sys.argv:
        with (project / "params.yaml").open("a") as params:
            params.write("stress: {blur: [], dark: [], jpeg: []}\n")
    write_manifest(receipts, rows, [0] * IMAGES)
    cold = timed(project, "dump")
    # The labels need the model's answers. So the cold run is timed in two parts, with a dump
    # that is not timed between them.
    answers, random = (
        np.load(project / "results/dump/logits.npy").argmax(axis=1).tolist(),
        Random(0),
    )
    labels = [random.choice(answers) if random.random() < 0.1 else each for each in answers]
    write_manifest(receipts, rows, labels)
    timed(project, "dump")
    cold += timed(project)
    write_manifest(receipts, rows, [(labels[0] + 1) % 1000, *labels[1:]])
    warm = timed(project)
    print(f"the first run, with ResNet-50 on {IMAGES:,} images: {cold:.0f} s")
    print(f"after one corrected label: {warm:.0f} s, which is {warm / cold:.0%} of that")
