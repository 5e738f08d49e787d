"""The synthetic days that are labelled in Label Studio. They are the same on every machine."""

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from PIL import Image

from demur.inputs.image_store import ImageStore
from demur.inputs.table import read_table
from demur.live.decide.batch_folder import Origin
from demur.live.decide.day import Day, write_batch
from demur.serving.reading import Columns
from tests.live.loop import as_text, project_on
from tests.samples import bundle_of, predictions

CLASSES = ["café", "<b> & $x", "fuel"]
# The receipt e is the fair sample, and f is accepted. The file i-0.png is no picture.
DAYS = {
    "monday": [
        ("a-0.png", "a", [1, 0, 0]),
        ("a-1.png", "a", [9, 0, 0]),
        ("b-0.tiff", "b", [0, 2, 0]),
        ("c-0.png", "007", [0, 0, 3]),
        ("d-0.png", "d", [0, 0, 0.5]),
        ("e-0.png", "e", [0, 0, 20]),
        ("f-0.png", "f", [20, 0, 0]),
    ],
    "tuesday": [("i-0.png", "i", [float("nan")] * 3), ("h-0.png", "h", [0, 0, 1])],
}
# What each final label comes to, and who gave it. The second reviewer overturns the first on e.
FINAL = {
    "a-0.png": ("café", "1"),
    "a-1.png": ("café", "1"),
    "b-0.tiff": (CLASSES[1], "1"),
    "c-0.png": ("café", "1"),
    "d-0.png": ("", "1"),
    "e-0.png": ("fuel", "2"),
    "f-0.png": ("café", ""),
    "i-0.png": ("", "2"),
    "h-0.png": ("none of these", "2"),
}


def decided_batch(folder, name):
    images, ids, logits = map(list, zip(*DAYS[name], strict=True))
    (day := folder / "incoming" / name).mkdir(parents=True)
    for number, image in enumerate(images):
        Image.linear_gradient("L").rotate(50 * number + 20).resize((24, 32)).save(day / image)
    (day / "i-0.png").write_text("no picture")
    pq.write_table(pa.table({"image": images, "receipt_id": ids}), day / "rows.parquet")
    bundle = bundle_of(classes=CLASSES, spot_check_share=0.25, spot_check_salt="40")
    decisions = bundle.decide_batch(logits, receipt_ids=ids, images=images)
    table = read_table(day / "rows.parquet", ["image"], Columns())
    decided = Day(table, decisions, name, {}, ImageStore(day))
    return write_batch(folder / "batches" / name, bundle, Origin("synthetic"), decided)[0]


def two_days(folder, monkeypatch):
    """In a project, which becomes the working folder."""
    predictions(30, CLASSES).to_parquet(folder / "study.parquet")
    project_on(folder / "study.parquet", monkeypatch)
    return [decided_batch(folder, name) for name in DAYS]


def final_labels(*batches):
    rows = pd.concat(as_text(batch.folder / "labels.csv") for batch in batches)
    return {row.image: (row.label, row.reviewer) for row in rows.itertuples()}
