"""What must hold of a study's logits and labels together, wherever the logits came from."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from demur.errors import InputError, listing
from demur.inputs.labels import Labels
from demur.policy.wrong import in_classes
from demur.statistics.agreement import BEYOND_CHANCE, UNRELATED, association, masked_rows
from demur.statistics.arrays import Array, Ints

REPEATED_SHARE = 0.05
MOST_COPIES = 10
MOST_COMPARED = 20_000
MILD_MASK = -15
ONE_SIDED = (
    "The scores favour the same class on every row. If they are the predicted class's, or a row's "
    "best and second, give each class's own score instead."
)


def with_true_class(labels: Labels, classes: int) -> tuple[Ints | slice, Labels]:
    """The rows that can be held against their labels, and those labels."""
    if (known := in_classes(labels.indices, classes)).all():
        return slice(None), labels
    rows = np.flatnonzero(known)
    otherwise = None if labels.otherwise is None else labels.otherwise[rows]
    return rows, replace(labels, indices=labels.indices[rows], otherwise=otherwise)


def is_one_sided(logits: Array) -> bool:
    """Whether one of two classes never has the larger logit."""
    if logits.shape[1] != 2:
        return False
    return bool((logits[:, 0] >= logits[:, 1]).all() or (logits[:, 0] <= logits[:, 1]).all())


def check_against_labels(
    logits: Array, labels: Ints, receipt: Ints | None, place: object
) -> list[str]:
    """Refuse scores that owe nothing to the labels. On few receipts that can only be noted."""
    found = association(logits, labels, receipt)
    one_sided = [ONE_SIDED] * (found.witnesses >= 10 and is_one_sided(logits))
    if found.refuted:
        raise InputError(" ".join([f"{place}: {UNRELATED}", *one_sided]))
    if found.shown or not found.witnesses:
        return one_sided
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
    column = np.sort(logits[:, -1])
    values = 1 + int((column[1:] != column[:-1]).sum())
    if values > (1 - REPEATED_SHARE) * len(labels):
        return []
    key = labels.astype(np.uint64)
    for column in logits.T[:: max(1, logits.shape[1] // 16)]:
        key = (key ^ key >> 29) * np.uint64(0x9E3779B97F4A7C15)
        key += column.astype(np.float64).view(np.uint64)
    sizes = np.unique(key, return_counts=True)[1]
    # Rounded scores tie by chance, in groups that get steadily rarer with size. Copies make a peak.
    groups = np.bincount(sizes, minlength=MOST_COPIES + 2)
    copies = 2 + int(groups[2 : MOST_COPIES + 1].argmax())
    least = REPEATED_SHARE * len(labels) if values > 0.9 * len(sizes) else groups[1]
    if groups[copies] <= max(least, 4 * groups[copies + 1], 10):
        return []
    return [
        f"{len(labels) - len(sizes):,} of the {len(labels):,} rows repeat another row's scores and "
        "label. If they are duplicates, delete them: counted twice, they make every figure look "
        "surer than it is. An image column would settle this."
    ]


def floored_rows(logits: Array, labels: Ints) -> list[str]:
    """A mask too mild to be sure of, or the logarithm of a clipped probability of 0."""
    true = np.take_along_axis(logits, labels[:, None], axis=1)[:, 0]
    rows = np.flatnonzero(true == true.min())
    distinct = len(np.unique(logits[rows[:100]], axis=0))
    if distinct < 3 or true.min() > MILD_MASK:
        return []
    return [
        f"On {len(rows):,} rows the true class has exactly the logit {true.min():g}, which looks "
        "like a mask or a clipped probability of 0. The temperature depends on that number."
    ]


def misplaced_classes(logits: Array, labels: Ints, classes: Sequence[str]) -> list[str]:
    """A label map that is wrong for a few classes is still far better than chance."""
    step = len(labels) // MOST_COMPARED + 1 | 1
    answers, count = logits[::step].argmax(axis=1), len(classes)
    labels, sizes = labels[::step], np.bincount(labels[::step], minlength=count)
    pairs, rows = np.unique(labels * count + answers, return_counts=True)
    usual = pairs[(rows >= 10) & (rows > 0.6 * sizes[pairs // count])]
    taken_for = {int(pair // count): int(pair % count) for pair in usual}
    # A biased model takes many classes for one that it gets right. Here that one is lost too.
    lost = [a for a, b in taken_for.items() if a != b and taken_for.get(b, b) != b]
    if not lost:
        return []
    mistakes = ", ".join(f"{classes[a]!r} as {classes[taken_for[a]]!r}" for a in lost[:4])
    return [
        f"The model answers most rows labelled {mistakes}, so the label map looks wrong. The "
        "classes must be in the order of the model's outputs."
    ]
