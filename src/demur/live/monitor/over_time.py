"""Test every watch after each batch. If nothing changes, the chance of any alarm is 5% in 200."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from demur.errors import InputError, listing
from demur.files import writing
from demur.inputs.dataset import categories
from demur.live.collect.answers import ReviewAnswers, ReviewedBatch
from demur.live.collect.sample import joining, unanswered, whole_receipts
from demur.live.decide.batch_folder import DecidedBatch
from demur.live.monitor.one_batch import check_batch
from demur.live.monitor.traffic import IMAGE, Census, Traffic, images_of
from demur.live.monitor.watches import Alarm, Watch, one_of_each, profile_of, watches
from demur.policy.policy import Policy
from demur.serving.bundle import Bundle
from demur.statistics.arrays import Array, Bools, Floats, Ints, members
from demur.statistics.intervals import Estimate
from demur.statistics.sequential import Detector, share_of
from demur.statistics.splitting import composed

# Each part of the 5%, and with it the chance that validation misjudged a rate taken from it.
LEVELS = {
    "risk": (0.025, 0.01 / 3),
    "risk of a part": (0.008, 0.01 / 3),
    "reviews": (0.003, 0.01 / 30),
    "other": (0.0035, 0.01 * 8 / 30),
    "other of a source": (0.0005, 0.01 / 30),
}
MOST_SOURCES, MOST_CLASSES = 50, 20
# One batch has too few labels, so each point of the risk's trend pools about this many.
POOLED_LABELS = 200
IMAGES_AT_ONCE, HEAPS = 100_000, 64
# An image by the hash of its names, and where it stands among all. Copies land in the same heap.
NAMED = np.dtype([("name", np.int64), ("at", np.int64), ("confidence", "f4"), ("label", "i4")])


def _append(path: Path, records: Array) -> None:
    with writing(path), path.open("ab") as file:
        file.write(records.tobytes())


class History:
    """The `batches` that this bundle decided, in order, with each receipt counted once.

    A history can be far larger than memory, so what is read waits in a `scratch` folder.
    `answers` counts each batch's answers, by its id. `repeated` counts the receipts that an earlier
    batch had too, once `traffic` has been read, and `unanswered` those of the fair sample that came
    back blank or unsure.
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
        rows, answers, classes = batch.rows, ReviewAnswers.load(batch), self.bundle.contract.classes
        answered, sources = ReviewedBatch(batch, answers).label, categories(rows["source"])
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


@dataclass(frozen=True)
class Trend:
    """Of one source, or of all. Each list has an entry a batch, None where it says nothing.

    `labelled` and `wrong` count the accepted units of the fair sample. `risk` pools them over the
    latest batches, and `overall_risk` over all.
    """

    source: str | None
    receipts: list[int]
    reviews_per_100: list[float | None]
    reject_rate: list[float | None]
    labelled: list[int]
    wrong: list[int]
    risk: list[Estimate | None]
    overall_risk: Estimate | None


@dataclass(frozen=True)
class Trends:
    """`near_alarms` are figures of all batches that read as over their limits, but raise no alarm.

    `latest_alone` are the further alarms that the latest batch would raise as a file.
    """

    policy: Policy
    history: History
    overall: Trend
    by_source: list[Trend]
    alarms: list[Alarm]
    near_alarms: list[Alarm]
    latest_alone: list[Alarm]


def _part(watch: Watch) -> str:
    if watch.kind == "risk":
        return "risk" if watch.source is None and watch.predicted is None else "risk of a part"
    if watch.kind == "reviews":
        return "reviews" if watch.source is None else "other"
    return "other" if watch.source is None else "other of a source"


def levels(listed: Sequence[Watch]) -> list[tuple[float, float]]:
    """The watches of a part share it equally."""
    alike = Counter(parts := [_part(watch) for watch in listed])
    return [(LEVELS[part][0] / alike[part], LEVELS[part][1] / alike[part]) for part in parts]


class Watcher:
    """One watch with its `levels`. A rate from validation is watched from its upper bound."""

    def __init__(self, bundle: Bundle, watch: Watch, level: float, tail: float) -> None:
        self.watch, self._level, known = watch, level, watch.baseline
        bound = 0.0 if known is None else known.upper(tail) if known.total else 1.0
        own = profile_of(bundle, watch.source) if watch.kind == "reviews" else None
        self.detector = Detector(max(watch.limit or 0, bound), own.reviews if own else None)

    def add(self, traffic: Traffic) -> None:
        self.detector.add(self.watch.series(traffic))

    def alarm(self) -> Alarm | None:
        rise = self.detector.first_rise(self._level)
        return Alarm(self.watch, rise.events, rise.rows, rise) if rise else None


def _rates(sums: Floats, scale: float) -> list[float | None]:
    days = zip(sums[3].tolist(), sums[1].tolist(), strict=True)
    return [scale * events / rows if rows else None for events, rows in days]


def _trend(source: str | None, records: Floats, reviews: Floats, risk: Floats) -> Trend:
    """From the `daily_sums` of three series."""
    labelled, wrong = risk[[1, 3]].astype(int).tolist()
    so_far = np.cumsum(labelled)
    firsts = np.searchsorted(so_far, so_far - POOLED_LABELS, "right").tolist()
    return Trend(
        source=source,
        receipts=records[0].astype(int).tolist(),
        reviews_per_100=_rates(reviews, 100),
        reject_rate=_rates(records, 1),
        labelled=labelled,
        wrong=wrong,
        risk=[
            share_of(risk[:, first : day + 1]).estimate() if labelled[day] else None
            for day, first in enumerate(firsts)
        ],
        overall_risk=share_of(risk).estimate() if so_far[-1] else None,
    )


def _over_limits(watchers: Sequence[Watcher], found: dict[str | None, Trend]) -> Iterable[Alarm]:
    for each in watchers:
        watch, (events, rows) = each.watch, each.detector.totals()
        shown = watch.kind == "risk" and watch.predicted is None
        interval = found[watch.source].overall_risk if shown else None
        if rows and (seen := Alarm(watch, events, rows, interval=interval)).is_over_limit:
            yield seen


def trends(bundle: Bundle, folders: Iterable[Path], tolerated: float) -> Trends:
    """The batches are taken in the order given."""
    with TemporaryDirectory() as scratch:
        history, sizes = History(bundle, folders, Path(scratch)), Counter[str]()
        for (source, _), records in history.census.items():
            sizes[source] += records
        sources = [name for name, _ in sizes.most_common(MOST_SOURCES)] if any(sizes) else []
        listed = watches(bundle, history.census, sources, tolerated, MOST_CLASSES)
        watchers = [Watcher(bundle, w, *own) for w, own in zip(listed, levels(listed), strict=True)]
        sums: dict[str | None, list[list[Floats]]] = {name: [] for name in (None, *sources)}
        for traffic in history.traffic():
            for watcher in watchers:
                watcher.add(traffic)
            for name, days in sums.items():
                own = traffic.of_source(name)
                days.append([s.daily_sums() for s in (own.rejects(), own.reviews(), own.risk())])
    found = {name: _trend(name, *np.concatenate(days, axis=2)) for name, days in sums.items()}
    raised = filter(None, (watcher.alarm() for watcher in watchers))
    alarms = one_of_each(sorted(raised, key=lambda alarm: alarm.rise.caught if alarm.rise else 0))
    alarms.sort(key=lambda a: (a.watch.kind != "risk", not (a.watch.source or a.watch.blamed)))
    alone = one_of_each(check_batch(history.latest, tolerated).alarms, but=alarms)
    near = one_of_each(_over_limits(watchers, found), but=alarms + alone)
    overall, by_source = found.pop(None), [each for each in found.values() if any(each.receipts)]
    return Trends(bundle.policy, history, overall, by_source, alarms, near, alone)
