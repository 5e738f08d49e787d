"""The synthetic batch that is labelled in Label Studio. It is the same on every machine."""

from dataclasses import replace

import pyarrow as pa
import pyarrow.parquet as pq
from PIL import Image

from demur.inputs.image_store import ImageStore
from demur.inputs.table import read_table
from demur.live.decide.batch_folder import Origin
from demur.live.decide.day import Day, write_batch
from demur.serving.reading import Columns
from tests.samples import bundle_of

CLASSES = ["café", "<b> & $x", "fuel"]
ROWS = [
    ("a-0.png", "a", [1, 0, 0]),
    ("a-1.png", "a", [9, 0, 0]),
    ("b-0.tiff", "b", [0, 2, 0]),
    ("c-0.png", "007", [0, 0, 3]),
    ("d-0.png", "d", [0, 0, 0.5]),
    ("e-0.png", "e", [0, 0, 20]),
    ("f-0.png", "f", [20, 0, 0]),
]
# The receipt e is the fair sample, and f is accepted.
# What the reviewer does with each receipt. None leaves the model's answer, which is preselected.
CLICKS = {"a": None, "b": None, "007": "café", "d": "unsure", "e": "fuel"}
ANSWERS = {"a-0.png": "café", "a-1.png": "café", "b-0.tiff": CLASSES[1], "c-0.png": "café"}
ANSWERS |= {"d-0.png": None, "e-0.png": "fuel"}


def decided_batch(folder):
    images, ids, logits = map(list, zip(*ROWS, strict=True))
    for number, name in enumerate(images):
        Image.linear_gradient("L").rotate(50 * number + 20).resize((24, 32)).save(folder / name)
    pq.write_table(pa.table({"image": images, "receipt_id": ids}), folder / "rows.parquet")
    bundle = bundle_of(classes=CLASSES, spot_check_share=0.25, spot_check_salt="40")
    decisions = bundle.decide_batch(logits, receipt_ids=ids, images=images)
    day = Day(
        read_table(folder / "rows.parquet", ["image"], Columns()),
        decisions,
        "",
        {},
        ImageStore(folder),
    )
    batch, _ = write_batch(folder / "batch", bundle, Origin("synthetic"), day)
    return batch


def as_labelled(batch, exported_id):
    """A batch's id covers all of its bundle, which later versions may extend."""
    return replace(batch, label=replace(batch.label, id=exported_id))
