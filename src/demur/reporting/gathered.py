"""What `demur gather` says."""

from collections.abc import Iterator
from pathlib import Path

from demur.errors import listing
from demur.live.collect.gathering import CLASSLESS, Gathered

MOST_CLASSES = 12


def gathered_lines(done: Gathered, out: Path) -> Iterator[str]:
    common = [f"{name!r} {count:,}" for name, count in done.labels.most_common(MOST_CLASSES)]
    by_class = ", ".join(common + ["..."] * (len(done.labels) > MOST_CLASSES)) or "none"
    kind = "Fields" if done.has_fields else "Images"
    yield f"Batches read: {done.batches:,}. {kind} in {out}: {done.labels.total():,} ({by_class})."
    if done.classless:
        yield f"Answered `none of these`, and listed apart in {CLASSLESS}: {done.classless:,}."
    if done.repeated:
        yield (
            f"Seen before, and kept once with the latest answer: {done.repeated:,}, of which "
            f"{done.relabelled:,} changed their label."
        )
    if done.in_sample:
        yield f"Left out, since a fair sample holds the same receipt: {done.in_sample:,}."
    if done.without_pictures:
        yield f"Left out, since they have no pictures: {listing(done.without_pictures)}."
    if done.classes_changed:
        yield "The batches offered different classes. Check that the older labels still hold."
    yield (
        "These are mostly receipts that the model found hard. Train on them beside your other "
        "data, and measure nothing on them."
    )
