"""The batches that one policy decided, as traffic in which each receipt stands once."""

from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pyarrow.compute as pc

from demur.files import writing
from demur.inputs.dataset import categories
from demur.live.collect.answers import ReviewedBatch
from demur.live.collect.sample import joining, unanswered, whole_receipts
from demur.live.decide.batch_folder import DecidedBatch
from demur.live.monitor.traffic import IMAGE, Census, Lacking, Traffic, images_of
from demur.serving.bundle import Bundle
from demur.statistics.arrays import Array, Bools, Ints, members, sum_by
from demur.statistics.splitting import composed

IMAGES_AT_ONCE, HEAPS = 100_000, 64
# An image by the hash of its names, and where it stands among all. Copies land in the same heap.
# Stated confidences tie, so their rows also have a hash of the `answer`, and of any `picture`.
MARKS = [("confidence", "f4"), ("label", "i4"), ("answer", "i4"), ("picture", "i4")]
NAMED = np.dtype([("name", np.int64), ("at", np.int64), *MARKS])
COINCIDENCE = 0.001


def _append(path: Path, records: Array) -> None:
    with writing(path), path.open("ab") as file:
        file.write(records.tobytes())


def accepted_in(batch: DecidedBatch) -> Bools:
    return np.asarray(pc.equal(batch.rows["decision"], "accept"))


def _hashes(names: Sequence[str]) -> Array:
    """Blind to how accents are stored, and 0 for a blank."""
    spelt = names if "".join(names).isascii() else map(composed, names)
    return np.fromiter(map(hash, spelt), np.int64, len(names))


def _named(batch: DecidedBatch, images: Array, start: int) -> Array:
    named, rows = np.zeros(len(images), NAMED), batch.rows
    one_of_each = np.empty(batch.receipt.max(initial=-1) + 1, np.intp)
    one_of_each[batch.receipt] = np.arange(len(images))
    receipts = _hashes(np.asarray(rows["receipt_id"].take(one_of_each)).tolist())
    # An image's name can be its receipt's too, and must not cancel it.
    named["name"] = _hashes(batch.keys) + 2 * receipts[batch.receipt]
    named["at"] = start + np.arange(len(images))
    named["confidence"], named["label"] = images["confidence"], images["label"]
    if batch.bundle.contract.stated:
        named["answer"] = _hashes(rows["predicted"].fill_null("").to_pylist()) + images["source"]
        if "picture_hash" in rows.column_names:
            named["picture"] = _hashes(rows["picture_hash"].to_pylist())
    return named


def _are_alike(copy: Array, first: Array) -> Bools:
    same: Bools = np.isclose(copy["confidence"], first["confidence"], 0, 1e-6, equal_nan=True)
    unpictured = (copy["picture"] == 0) | (first["picture"] == 0)
    same &= (copy["answer"] == first["answer"]) & (
        unpictured | (copy["picture"] == first["picture"])
    )
    return same


class History:
    """The `batches` that this bundle decided, in order, with each receipt counted once.

    A history can be far larger than memory, so what is read waits in a `scratch` folder.
    `answers` counts each batch's answers, by its id. `repeated` counts the receipts that an earlier
    batch had too, once `traffic` has been read, and `unanswered` those of the fair sample that came
    back blank or unsure. The classes that the model lacks are counted in the fair sample, and apart
    from it.
    """

    def __init__(self, bundle: Bundle, scratch: Path) -> None:
        self.bundle, self._scratch, self._starts = bundle, scratch, [0]
        self.batches: list[str] = []
        self.answers: dict[str, int] = {}
        self.census: Census = Counter()
        self.repeated = self.unanswered = 0
        self.lacking, self.lacking_elsewhere = Lacking(), Lacking()
        # Each batch's accepts that one answer alone calls wrong.
        self._unrechecked: list[Array] = []
        self._unheaped: list[Array] = []
        self._sources: dict[str, int] = {}

    def add(self, reviewed: ReviewedBatch) -> None:
        batch, answers, answered = reviewed.batch, reviewed.answers, reviewed.label
        rows, fair = batch.rows, joining(batch, answered)
        sources = categories(rows["source"])
        codes = [self._sources.setdefault(name, len(self._sources)) for name in sources.names]
        images = images_of(
            receipt=batch.receipt,
            source=np.array(codes, np.intp)[sources.codes],
            predicted=batch.predicted_index,
            label=np.where(fair, answered, -1),
            confidence=batch.column("confidence"),
            accepted=accepted_in(batch),
        )
        if sum(map(len, self._unheaped)) >= IMAGES_AT_ONCE:
            self._heap_up()
        self._unheaped.append(_named(batch, images, self._starts[-1]))
        _append(self._scratch / "images", images)
        self._starts.append(self._starts[-1] + len(images))
        self.batches.append(str(batch.folder))
        self.answers[batch.label.id] = len(answers.labels) + sum(
            len(each) - 1
            for key, each in answers.history.items()
            if each[1:] and key in answers.labels
        )
        lacking = reviewed.lacking_names
        for found, among in (
            (self.lacking, fair),
            (self.lacking_elsewhere, ~fair & (answered >= 0)),
        ):
            found.classes.update(name for row, name in lacking.items() if among[row])
            found.labelled += int(among.sum())
        self._unrechecked.append(images[fair & images["accepted"] & (reviewed.awaits == "recheck")])
        self.unanswered += unanswered(batch, answered)
        self.latest = Traffic(self.bundle, images, list(self._sources))
        self.census.update(self.latest.census())

    def _heap_up(self) -> None:
        named = np.concatenate(self._unheaped)
        self._unheaped = [np.zeros(0, NAMED)]
        for heap, own in enumerate(members(named["name"] % HEAPS, HEAPS)):
            _append(self._scratch / str(heap), named.take(own))

    def unrechecked(self, source: str | None, predicted: str | None = None) -> list[int]:
        """For each batch, how many of the wrong units behind a risk await a second opinion."""
        counts, classes = [], self.bundle.contract.classes
        for images in self._unrechecked:
            if source is not None:
                images = images[images["source"] == self._sources[source]]
            if predicted is not None:
                images = images[images["predicted"] == classes.index(predicted)]
            by_image = self.bundle.policy.unit == "image"
            counts.append(len(images if by_image else np.unique(images["receipt"])))
        return counts

    def _copies(self) -> Iterator[tuple[Array, Array, Ints]]:
        """Images whose names an earlier batch had, the first of each name, and the copies' days."""
        for heap in range(HEAPS):
            named = np.fromfile(self._scratch / str(heap), NAMED)
            if np.diff(np.sort(named["name"])).all():  # a quick way to see that there are none
                continue
            _, first, which = np.unique(named["name"], return_index=True, return_inverse=True)
            day = np.searchsorted(self._starts, named["at"], "right") - 1
            later = day[first[which]] < day
            yield named[later], named[first[which[later]]], day[later]

    def _repeats(self) -> tuple[Bools, Array]:
        """Which images are repeats, and the first copies that get a label from a later one.

        Ids may start again each day, so a batch repeats images only if all its known ones are
        unchanged, and are too many for chance. The batches that did start again show that chance.
        """
        self._heap_up()
        copies, alike = np.zeros((2, len(self.batches)))
        for copy, first, day in self._copies():
            copies += sum_by(day, None, len(copies))
            alike += sum_by(day, _are_alike(copy, first), len(copies))
        changed = alike < copies
        chance = alike[changed].sum() / max(copies[changed].sum(), 1)
        may_tie = self.bundle.contract.stated is not None
        renumbered = changed | (may_tie & (chance**copies > COINCIDENCE))
        repeats, late = np.zeros(self._starts[-1], np.bool_), [np.zeros(0, NAMED)]
        for copy, first, day in self._copies() if copies[~renumbered].any() else ():
            repeats[copy["at"][~renumbered[day]]] = True
            answered = ~renumbered[day] & (copy["label"] > first["label"])
            first["label"] = copy["label"]
            late.append(first[answered])
        return repeats, np.concatenate(late)

    def traffic(self) -> Iterator[Traffic]:
        """Every batch in order, a few at a time."""
        (repeats, late), starts = self._repeats(), np.array(self._starts)
        firsts = np.unique(starts[:-1] // IMAGES_AT_ONCE, return_index=True)[1]
        for first, last in zip(firsts, [*firsts[1:], len(self.batches)], strict=True):
            start, stop, sizes = starts[first], starts[last], np.diff(starts[first : last + 1])
            path, offset = self._scratch / "images", start * IMAGE.itemsize
            images = np.fromfile(path, IMAGE, stop - start, offset=offset)
            images["day"] = np.repeat(np.arange(len(sizes)), sizes)
            images["receipt"] += np.repeat(starts[first:last] - start, sizes)
            own = late[(start <= late["at"]) & (late["at"] < stop)]
            np.maximum.at(images["label"], own["at"] - start, own["label"])
            kept = whole_receipts(images["receipt"], ~repeats[start:stop])
            self.repeated += len(np.unique(images["receipt"][~kept]))
            yield Traffic(self.bundle, images, list(self._sources), len(sizes)).where(kept)
