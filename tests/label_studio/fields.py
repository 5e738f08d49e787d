"""A synthetic day of fields that is labelled in Label Studio, and what comes of it."""

import pandas as pd
from PIL import Image, ImageDraw

from demur.live.decide.batch_folder import DecidedBatch
from tests.live.loop import as_text, decided, project_on
from tests.samples import audit, fields

# The receipt, the field, what the model read, its confidence, what the reviewer does, and the
# final label. The receipt SAMPLE is the fair sample, and a field without a confidence is a reject.
SAMPLE = "e"
ROWS = [
    ("a", "total", "14.20", 0.1, "right as read", "14.20"),
    ("a", "till", "001", 0.99999, "007", "007"),
    ("a", "shop", "<b>$x & Café", 0.99999, '=A "&" B, C', '\'=A "&" B, C'),
    ("a", "date", "1", 0.99999, "(empty)", ""),
    ("b", "total", "9.50", None, "9.50", "9.50"),
    ("b", "till", "", 0.2, "right as read", ""),
    ("b", "shop", "Corner", 0.2, "unsure", None),
    ("b", "date", "03/04/2026", 0.2, None, None),
    (SAMPLE, "total", "31.70", 0.99999, "31.10", "31.10"),
    (SAMPLE, "till", "012", 0.99999, "012", "012"),
]
DAY = pd.DataFrame(ROWS, columns=["receipt_id", "field", "predicted", "confidence", "act", "label"])
DAY["image"] = DAY.receipt_id + ".png"


def decided_fields(folder, monkeypatch):
    """In a project, which becomes the working folder."""
    settings = ["policy.spot_check_share=0.25", "policy.spot_check_salt='40'"]
    assert audit(folder / "policy", fields(300), *settings, "policy.reviews_per_100=50").status == 0
    project_on(folder / "policy/input.csv", monkeypatch)
    for name, rows in DAY.groupby("image"):
        picture = Image.new("1", (120, 80), 1)
        lines = (f"{row.field} {row.label or ''}".replace("'", "") for row in rows.itertuples())
        ImageDraw.Draw(picture).multiline_text((5, 5), "\n".join(lines))
        picture.save(folder / name)
    decided(folder / "policy", DAY.drop(columns="act"), folder / "day", "--images", folder)
    return DecidedBatch.load(folder / "day")


def has_its_final_labels(batch):
    final = as_text(batch.folder / "labels.csv")
    found = [row.label if row.by == "reviewer" else None for row in final.itertuples()]
    return found == [row[-1] for row in ROWS]
