"""The audit of 1,000,000 rows with one confidence, beside that of ten logits. Linux only."""

from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from benchmarks.timing import logits_study, receipt_columns, watched

ROWS, ROUNDS = 1_000_000, 7


def write_studies(folder):
    """The classes are those of the logits. The fields have the same errors, in synthetic text."""
    logits, labels = logits_study(folder / "ten logits.parquet", ROWS)
    predicted, random = logits.argmax(axis=1), np.random.default_rng(1)
    confidence = 1 / np.exp(logits - logits.max(axis=1, keepdims=True), dtype=float).sum(axis=1)
    shared = receipt_columns(ROWS) | {"confidence": confidence}
    classes = {"predicted": predicted, "label": labels}
    pq.write_table(pa.table(shared | classes), folder / "classes.parquet")
    true = pc.binary_join_element_wise(
        "RM ", pa.array(random.integers(10**6, size=ROWS) / 100).cast("string"), ""
    )
    read = pc.if_else(random.random(ROWS) < 0.15, pc.ascii_lower(true), true)
    read = pc.if_else(predicted == labels, read, pc.replace_substring(true, "M", "N"))
    field = pa.array(["total", "tax"]).take(np.arange(ROWS) % 2)
    pq.write_table(
        pa.table(shared | {"field": field, "predicted": read, "label": true}),
        folder / "fields.parquet",
    )


if __name__ == "__main__":
    with TemporaryDirectory() as scratch:
        write_studies(Path(scratch))
        audit, names = (
            partial(watched, scratch, "-m", "demur", "audit"),
            ("ten logits", "classes", "fields"),
        )
        rounds = [[audit(f"{n}.parquet", "--out", n)[:2] for n in names] for _ in range(ROUNDS)]
    seconds, memory = np.transpose(rounds)
    for name, times, peaks in zip(names, seconds, memory, strict=True):
        print(
            f"{name}: at best {times.min():.2f} s, with a median peak of {np.median(peaks):.0f} MiB"
        )
