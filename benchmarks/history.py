"""The time and memory of `demur monitor` on a long history of synthetic batches.

Give a folder to keep the batches in it, and to use those that it holds already.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from demur.files import write_json
from tests.live.loop import day_of, decided
from tests.samples import audit, predictions, read_json

RECORDS, POOL, BATCHES = 20_000, 200_000, (30, 300)
# A child's peak memory starts from its parent's, so a small process starts the command.
MEASURE = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL)
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(f"{used.ru_utime + used.ru_stime:.1f} CPU seconds, {used.ru_maxrss / 1e6:.2f} GB")
"""


def make(folder):
    """Each batch draws whole receipts from one large decided day, and its sample is answered."""
    audit(folder / "policy", predictions(3000), "policy.spot_check_share=0.2")
    decided(folder / "policy", day := day_of("", POOL // 2), pool := folder / "pool")
    rows = pd.read_parquet(pool / "decisions.parquet")
    receipt, random = pd.factorize(rows.receipt_id)[0], np.random.default_rng(0)
    for number in range(max(BATCHES)):
        drawn = np.argsort(random.permutation(POOL)[receipt], kind="stable")[:RECORDS]
        name, own = f"{number:03}", rows.iloc[drawn]
        own = own.assign(image=name + own.image, receipt_id=name + own.receipt_id)
        labels = dict(zip(own.image[own["sample"]], day.label[drawn][own["sample"]], strict=True))
        write_json(folder / f"batches/{name}/answers.json", {"labels": labels})
        batch = folder / "batches" / name
        write_json(batch / "batch.json", read_json(pool / "batch.json") | {"id": name})
        shutil.copy(pool / "bundle.json", batch)
        own.to_parquet(batch / "decisions.parquet", index=False)


with tempfile.TemporaryDirectory() as scratch:
    folder = Path(sys.argv[1] if sys.argv[1:] else scratch).resolve()
    if not (folder / "batches").exists():
        make(folder)
    for count in BATCHES:
        batches = [os.path.join("batches", f"{number:03}") for number in range(count)]
        command = ["-m", "demur", "monitor", "policy", *batches, "--json", f"{count}.json"]
        print(f"{count} batches of {RECORDS:,} records: ", end="", flush=True)
        subprocess.run([sys.executable, "-c", MEASURE, sys.executable, *command], cwd=folder)
