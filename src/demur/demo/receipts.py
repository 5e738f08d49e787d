"""Write a receipts folder of synthetic receipts."""

import csv
import zipfile
from dataclasses import replace
from pathlib import Path
from random import Random

import numpy as np

from demur.demo.camera import DEVICES, photograph
from demur.demo.paper import CLASSES, SHARES, print_receipt
from demur.files import writing

SMUDGE = 20.0  # pixels of blur


def render(folder: Path, count: int, prefix: str, smudged: str | None = None) -> None:
    """Each receipt is seeded by its id, so another `prefix` gives other receipts.

    The device named `smudged` takes very blurred photos.
    """
    folder.mkdir(parents=True, exist_ok=True)
    with (
        writing(folder),
        zipfile.ZipFile(folder / "images.zip", "w") as archive,
        (folder / "manifest.csv").open("w", encoding="utf-8", newline="") as file,
    ):
        manifest = csv.writer(file, lineterminator="\n")
        manifest.writerow(["image", "receipt_id", "label", "source"])
        for number in range(count):
            receipt = f"{prefix}-{number:05}"
            random = Random(receipt)
            (label,) = random.choices(CLASSES, SHARES)
            (source,) = random.choices(list(DEVICES), [device.share for device in DEVICES.values()])
            paper, device = print_receipt(label, random), DEVICES[source]
            device = replace(device, blur=SMUDGE) if source == smudged else device
            light = np.random.default_rng(random.getrandbits(64))
            for photo in range(min(random.randint(1, device.most_photos) for _ in range(2))):
                name = f"{receipt}-{photo}.jpg"
                # A bare ZipInfo has a fixed date, which keeps the zip's bytes the same.
                archive.writestr(zipfile.ZipInfo(name), photograph(paper, device, light))
                manifest.writerow([name, receipt, label, source])
