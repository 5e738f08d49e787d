"""Batch folders read in order, with each receipt counted once.

A history can be far larger than memory, so what is read waits in a scratch folder.
"""

from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from demur.errors import InputError, listing
from demur.files import writing
from demur.inputs.dataset import categories
from demur.live.collect.sample import joining, unanswered, whole_receipts
from demur.live.decide.batch_folder import DecidedBatch
from demur.live.monitor.traffic import IMAGE, Census, Traffic, images_of
from demur.serving.bundle import Bundle
from demur.statistics.arrays import Array, Bools, Ints, members
from demur.statistics.splitting import composed

IMAGES_AT_ONCE, HEAPS = 100_000, 64
# An image by the hash of its names, and where it stands among all. Copies land in the same heap.
NAMED = np.dtype([("name", np.int64), ("at", np.int64), ("confidence", "f4"), ("label", "i4")])


def _append(path: Path, records: Array) -> None:
    with writing(path), path.open("ab") as file:
        file.write(records.tobytes())


class History:
    """The `batches` that this bundle decided. `answers` counts each one's answers, by its id.

    `repeated` counts the receipts that an earlier batch had too, once `traffic` has been read, and
    `unanswered` those of the fair sample that came back blank or unsure.
    """

    def __init__(self, bundle: Bundle, folders: Iterable[Path], scratch: Path) -> None:
        self.bundle, self._scratch, self._starts = bundle, scratch, [0]
        self.batches: list[str] = []
        self.left_out: list[str] = []
        self.answers: dict[str, int] = {}
        self.census: Census = Counter()
        self.repeated = self.unanswered = 0
        self._sources: dict[str, int] = {}
        seen: dict[str, Path] = {}
        for batch in map(DecidedBatch.load, folders):
            if first := seen.get(batch.label.id):
                raise InputError(f"{first} and {batch.folder} are the same batch. Give it once.")
            seen[batch.label.id] = batch.folder
            if batch.bundle.decides_like(bundle):
                self.latest = self._add(batch)
            else:
                self.left_out.append(str(batch.folder))
        if not self.batches:
            raise InputError(
                f"Another bundle decided {listing(self.left_out)}. Monitor each batch against the "
                "policy that decided it, which is the bundle.json in its folder."
            )

    def _add(self, batch: DecidedBatch) -> Traffic:
        rows, answers, classes = batch.rows, batch.answers, self.bundle.contract.classes
        answered, sources = batch.answered(answers), categories(rows["source"])
        codes = [self._sources.setdefault(name, len(self._sources)) for name in sources.names]
        images = images_of(
            receipt=batch.receipt,
            source=np.array(codes, np.intp)[sources.codes],
            predicted=np.asarray(pc.index_in(rows["predicted"], pa.array(classes)).fill_null(-1)),
            label=np.where(joining(batch, answered), answered, -1),
            confidence=batch.column("confidence"),
            accepted=np.asarray(pc.equal(rows["decision"], "accept")),
        )
        ids = (map(composed, batch.column(name)) for name in ("receipt_id", "image"))
        names = map(hash, zip(*ids, strict=True))
        named = np.empty(len(images), NAMED)
        named["name"], named["at"] = list(names), self._starts[-1] + np.arange(len(images))
        named[["confidence", "label"]] = images[["confidence", "label"]]
        for heap, own in enumerate(members(named["name"] % HEAPS, HEAPS)):
            _append(self._scratch / str(heap), named[own])
        _append(self._scratch / "images", images)
        self._starts.append(self._starts[-1] + len(images))
        self.batches.append(str(batch.folder))
        self.answers[batch.label.id] = len(answers.labels)
        self.unanswered += unanswered(batch, answered)
        traffic = Traffic(self.bundle, images, list(self._sources))
        self.census.update(traffic.census())
        return traffic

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
