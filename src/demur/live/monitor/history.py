"""The batches that one policy decided, as traffic in which each receipt stands once."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from demur.files import writing
from demur.inputs.dataset import categories
from demur.live.collect.answers import ReviewedBatch
from demur.live.collect.sample import joining, unanswered, whole_receipts
from demur.live.decide.batch_folder import DecidedBatch
from demur.live.monitor.traffic import IMAGE, Census, Lacking, Traffic, images_of
from demur.serving.bundle import Bundle
from demur.statistics.arrays import Array, Bools, Ints, members
from demur.statistics.splitting import composed

IMAGES_AT_ONCE, HEAPS = 100_000, 64
# An image by the hash of its names, and where it stands among all. Copies land in the same heap.
NAMED = np.dtype([("name", np.int64), ("at", np.int64), ("confidence", "f4"), ("label", "i4")])


def _append(path: Path, records: Array) -> None:
    with writing(path), path.open("ab") as file:
        file.write(records.tobytes())


def _composed(batch: DecidedBatch, name: str) -> list[str]:
    names: list[str] = batch.column(name).tolist()
    return names if "".join(names).isascii() else [*map(composed, names)]


def predicted_of(batch: DecidedBatch) -> Ints:
    """Each row's class index, or -1 for a reject."""
    classes = pa.array(batch.bundle.contract.classes)
    return np.asarray(pc.index_in(batch.rows["predicted"], classes).fill_null(-1))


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
        self._unrechecked: list[
            Array
        ] = []  # each batch's accepts that one answer alone calls wrong
        self._sources: dict[str, int] = {}

    def add(self, reviewed: ReviewedBatch) -> None:
        batch, answers, answered = reviewed.batch, reviewed.answers, reviewed.label
        rows, fair = batch.rows, joining(batch, answered)
        sources = categories(rows["source"])
        codes = [self._sources.setdefault(name, len(self._sources)) for name in sources.names]
        images = images_of(
            receipt=batch.receipt,
            source=np.array(codes, np.intp)[sources.codes],
            predicted=predicted_of(batch),
            label=np.where(fair, answered, -1),
            confidence=batch.column("confidence"),
            accepted=np.asarray(pc.equal(rows["decision"], "accept")),
        )
        ids = (_composed(batch, name) for name in ("receipt_id", "image"))
        hashes = map(hash, zip(*ids, strict=True))
        named = np.empty(len(images), NAMED)
        named["name"], named["at"] = list(hashes), self._starts[-1] + np.arange(len(images))
        named[["confidence", "label"]] = images[["confidence", "label"]]
        for heap, own in enumerate(members(named["name"] % HEAPS, HEAPS)):
            _append(self._scratch / str(heap), named[own])
        _append(self._scratch / "images", images)
        self._starts.append(self._starts[-1] + len(images))
        self.batches.append(str(batch.folder))
        self.answers[batch.label.id] = sum(len(answers.of(image)) for image in answers.labels)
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
            _, first, which = np.unique(named["name"], return_index=True, return_inverse=True)
            day = np.searchsorted(self._starts, named["at"], "right") - 1
            later = day[first[which]] < day
            yield named[later], named[first[which[later]]], day[later]

    def _repeats(self) -> tuple[Bools, Array]:
        """Which images are repeats, and the first copies that get a label from a later one.

        Ids may start again each day, so a batch repeats images only if all its known ones are
        unchanged.
        """
        renumbered = np.zeros(len(self.batches), np.bool_)
        for copy, first, day in self._copies():
            same = np.isclose(copy["confidence"], first["confidence"], 0, 1e-6, equal_nan=True)
            renumbered[day[~same]] = True
        repeats, late = np.zeros(self._starts[-1], np.bool_), []
        for copy, first, day in self._copies():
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
            yield Traffic(self.bundle, images[kept], list(self._sources), len(sizes))
