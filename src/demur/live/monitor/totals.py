"""The account of some batches, whichever versions decided them: work, backlog and wrong answers."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from demur.files import digest
from demur.live.collect.answers import UNSURE, ReviewedBatch
from demur.live.collect.sample import whole_receipts
from demur.live.monitor.history import predicted_of
from demur.policy.wrong import are_wrong
from demur.serving.bundle import Bundle
from demur.statistics.arrays import Bools, Floats, recode
from demur.statistics.extrapolation import total_of, unseen_events
from demur.statistics.intervals import Estimate, Mean
from demur.statistics.sequential import Series


@dataclass(frozen=True)
class Work:
    """Each of the policy's `units` is reviewed, saved (it has the model's answer) or pending.

    `overflow` is a part of `saved`, and `unsure` of `pending`. The last three count answers.
    """

    receipts: int = 0
    units: int = 0
    reviews_done: int = 0
    saved: int = 0
    overflow: int = 0
    pending: int = 0
    unsure: int = 0
    rechecks_done: int = 0
    rechecks_pending: int = 0
    to_settle: int = 0

    def __add__(self, other: "Work") -> "Work":
        return Work(**{key: count + getattr(other, key) for key, count in vars(self).items()})


@dataclass(frozen=True)
class Through:
    """How many of the saved units are `wrong`, by the `checked` units of the fair sample.

    `unrechecked` wrong ones await a second opinion. The estimate takes `assumed` units to be
    like those of their version's other batches, and leaves out `unknown` ones.
    """

    wrong: Estimate | None
    checked: int
    unrechecked: int
    assumed: int
    unknown: int


@dataclass(frozen=True)
class Entry:
    """Of one batch, one version or all. `unit` is None where versions differ in it."""

    name: str
    unit: str | None
    batches: int
    work: Work
    through: Through


@dataclass(frozen=True)
class BatchWork:
    batch: str
    version: str
    work: Work


@dataclass(frozen=True)
class Reviewer:
    """First answers in the fair sample. `name` is None for everybody, and blank for the unnamed."""

    name: str | None
    answers: int
    rechecked: int
    overturned: int


@dataclass(frozen=True)
class Account:
    total: Entry
    by_version: list[Entry]
    by_batch: list[BatchWork]
    reviewers: list[Reviewer]


@dataclass(frozen=True)
class _Stratum:
    """A batch's saved units of one kind, and the sums of the sample's units of that kind."""

    unseen: int
    sums: Floats
    unrechecked: int


def _work(reviewed: ReviewedBatch, saved: Bools) -> Work:
    batch, by = reviewed.batch, reviewed.by
    units, pending = batch.units(np.ones_like(saved)), batch.units(by == "pending")
    return Work(
        receipts=batch.count(np.ones_like(saved)),
        units=units,
        reviews_done=units - pending - batch.units(saved),
        saved=batch.units(saved),
        overflow=batch.units(saved & (by == "overflow")),
        pending=pending,
        unsure=batch.units((by == "pending") & (reviewed.label == UNSURE)),
        rechecks_done=int(reviewed.rechecked.sum()),
        rechecks_pending=int((reviewed.awaits == "recheck").sum()),
        to_settle=int((reviewed.awaits == "lead").sum()),
    )


def _stratum(reviewed: ReviewedBatch, saved: Bools, kind: Bools) -> _Stratum:
    batch = reviewed.batch
    checked = whole_receipts(batch.unit, kind & batch.column("sample") & (reviewed.label >= 0))
    receipt = recode(batch.receipt[checked])
    wrong = are_wrong(predicted_of(batch)[checked], reviewed.label[checked])
    rows = np.bincount(receipt)
    events = np.bincount(receipt[wrong], minlength=len(rows))
    if batch.bundle.policy.unit == "receipt":
        events, rows = np.minimum(events, 1), np.ones_like(rows)
    sums = Series(events, rows, np.zeros_like(rows), 1).daily_sums()
    unrechecked = batch.units(checked & (reviewed.awaits == "recheck"))
    return _Stratum(batch.units(saved & kind), sums, unrechecked)


def _through(series: Sequence[Sequence[_Stratum]]) -> Through:
    """Each series has one kind of unit of one version, batch by batch."""
    parts: list[Mean] = []
    checked = unrechecked = assumed = unknown = saved = 0
    for days in series:
        unseen, sums = np.array([day.unseen for day in days]), np.hstack([d.sums for d in days])
        if not unseen.any():
            continue
        if part := unseen_events(unseen, sums):
            parts.append(part)
            saved += int(unseen.sum())
            checked += int(sums[1].sum())
            unrechecked += sum(day.unrechecked for day in days)
            assumed += int(unseen[sums[1] == 0].sum())
        else:
            unknown += int(unseen.sum())
    wrong = total_of(parts, saved) if parts else None if unknown else Estimate(0, 0, 0)
    return Through(wrong, checked, unrechecked, assumed, unknown)


@dataclass
class _Version:
    bundle: Bundle
    name: str
    work: list[Work]
    let_through: list[_Stratum]
    spare: list[_Stratum]


def _entry(name: str, versions: Sequence[_Version]) -> Entry:
    units, days = {v.bundle.policy.unit for v in versions}, [w for v in versions for w in v.work]
    through = _through([each for v in versions for each in (v.let_through, v.spare)])
    return Entry(
        name, units.pop() if len(units) == 1 else None, len(days), sum(days, Work()), through
    )


class Ledger:
    """Is given the batches one by one, and keeps a few numbers of each."""

    def __init__(self) -> None:
        self._versions: list[_Version] = []
        self._batches: list[tuple[str, _Version, Work]] = []
        self._answers: dict[str, Counter[str]] = defaultdict(Counter)

    def _version_of(self, reviewed: ReviewedBatch) -> _Version:
        label, bundle = reviewed.batch.label, reviewed.batch.bundle
        own = next((each for each in self._versions if each.bundle.decides_like(bundle)), None)
        if own is None:
            # A file's name and an alias both come to mean other policies.
            name = f"{label.policy} ({digest(repr(bundle))[:6]})"
            self._versions.append(own := _Version(bundle, name, [], [], []))
        own.name = f"version {label.version}" if label.version else own.name
        return own

    def add(self, reviewed: ReviewedBatch) -> None:
        batch, version = reviewed.batch, self._version_of(reviewed)
        final = whole_receipts(batch.unit, reviewed.by != "pending")
        saved, let_through = final & (reviewed.by != "reviewer"), batch.column("let_through")
        version.work.append(work := _work(reviewed, saved))
        self._batches.append((str(batch.folder), version, work))
        version.let_through.append(_stratum(reviewed, saved, let_through))
        # Spare capacity that nobody used keeps the model's answers, which are the more doubtful.
        spare = (batch.column("decision") == "accept") & ~let_through
        version.spare.append(_stratum(reviewed, saved, spare))
        first = batch.column("sample") & (reviewed.first_label >= 0)
        again, overturned = first & reviewed.rechecked, first & reviewed.overturned
        for key, rows in {"answers": first, "rechecked": again, "overturned": overturned}.items():
            self._answers[key].update(reviewed.first_reviewer[rows].tolist())

    def account(self) -> Account:
        counts = [self._answers[key] for key in ("answers", "rechecked", "overturned")]
        people = [Reviewer(name, *(each[name] for each in counts)) for name in sorted(counts[0])]
        return Account(
            total=_entry("(all)", self._versions),
            by_version=[_entry(version.name, [version]) for version in self._versions],
            by_batch=[BatchWork(name, version.name, work) for name, version, work in self._batches],
            reviewers=[Reviewer(None, *(each.total() for each in counts)), *people],
        )
