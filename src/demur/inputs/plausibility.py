"""What must hold of a study's logits and labels together, wherever the logits came from."""

from collections.abc import Sequence

import numpy as np

from demur.errors import InputError, listing
from demur.inputs.labels import Labels
from demur.statistics.agreement import BEYOND_CHANCE, UNRELATED, association, masked_rows
from demur.statistics.arrays import Array, Ints

REPEATED_SHARE = 0.05


def check_against_labels(
    logits: Array, labels: Ints, receipt: Ints | None, place: object
) -> list[str]:
    """Refuse scores that owe nothing to the labels. On few receipts that can only be noted."""
    found = association(logits, labels, receipt)
    if found.refuted:
        raise InputError(f"{place}: {UNRELATED}")
    if found.shown or not found.witnesses:
        return []
    return [
        "On so few receipts, the scores match the labels no better than chance allows. Check the "
        "label map, and that labels and scores are in the same row order."
    ]


def refuse_worse_reading(predicted: Ints, labels: Labels, place: object) -> None:
    """Numbers read the wrong way are right for a few classes, which is better than chance."""
    if labels.otherwise is None:
        return
    right, otherwise = predicted == labels.indices, predicted == labels.otherwise
    # McNemar's test, on the rows where the two readings disagree.
    if otherwise.sum() - right.sum() > BEYOND_CHANCE * np.sqrt((right != otherwise).sum()):
        other = "name" if labels.kind == "index" else "index"
        raise InputError(
            f"{place}: the labels could be names or indices. Read by {labels.kind} they match "
            f"{right.mean():.0%} of the answers, and by {other} {otherwise.mean():.0%}. "
            f"Say which they are, with inputs.labels={other} or inputs.labels={labels.kind}."
        )


def refuse_masks(logits: Array, labels: Ints, numbers: Sequence[int] | Ints, place: object) -> None:
    """`numbers` are the rows' numbers in `place`."""
    if len(rows := masked_rows(logits, labels)):
        named = listing((numbers[row] for row in rows), 12).replace("'", "")
        raise InputError(
            f"{place}, row {numbers[rows[0]]}: the true class is masked with "
            f"{logits[rows[0], labels[rows[0]]]:g} (as in {len(rows):,} rows in all: {named}). "
            "That is a probability of 0, and would decide the temperature alone. Correct those "
            "labels, or save the logits from before the mask."
        )


def repeated_rows(logits: Array, labels: Ints) -> list[str]:
    """Without image names, a file that was joined to itself can only be told by its values."""
    first = np.sort(logits[:, -1])
    if np.mean(first[1:] == first[:-1] if len(first) > 1 else 0) < REPEATED_SHARE:
        return []
    key = labels.astype(np.uint64)
    for column in logits.T[:: max(1, logits.shape[1] // 16)]:
        key = (key ^ key >> 29) * np.uint64(0x9E3779B97F4A7C15)
        key += column.astype(np.float64).view(np.uint64)
    key.sort()
    repeats = int((key[1:] == key[:-1]).sum())
    if repeats < REPEATED_SHARE * len(labels):
        return []
    return [
        f"{repeats:,} of the {len(labels):,} rows repeat another row's scores and label. If they "
        "are duplicates, delete them: counted twice, they make every figure look surer than it "
        "is. An image column would settle this."
    ]
