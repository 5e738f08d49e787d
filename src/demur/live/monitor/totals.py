"""The account of some batches, whichever versions decided them: work, backlog and wrong answers."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from demur.files import digest
from demur.inputs.dataset import categories
from demur.live.collect.answers import UNSURE, ReviewedBatch
from demur.live.collect.sample import whole_receipts
from demur.live.monitor.history import accepted_in
from demur.policy.costs import doubt_of
from demur.policy.hold import Reason
from demur.policy.wrong import are_wrong
from demur.serving.bundle import Bundle
from demur.serving.reading import plain
from demur.statistics.arrays import Bools, sum_by
from demur.statistics.extrapolation import Extrapolation, Rows, total_of
from demur.statistics.intervals import Estimate

NO_HOLD = {Reason.LOW_CONFIDENCE, Reason.OTHER_IMAGE_IN_REVIEW, Reason.SPOT_CHECK}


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
    like their version's equally doubtful ones in other batches, and leaves out `unknown` ones.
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


def _units(reviewed: ReviewedBatch, saved: Bools) -> Rows:
    """Without rejects and holds, which are never saved and say nothing of the rest."""
    batch, bundle, unit = reviewed.batch, reviewed.batch.bundle, reviewed.batch.unit
    predicted, drawn = batch.predicted_index, batch.column("sample")
    let_through, accepted = batch.column("let_through"), accepted_in(batch)
    reasons = categories(batch.rows["reason"])
    no_hold = np.array([NO_HOLD.issuperset(each.split("; ")) for each in reasons.names], np.bool_)
    unheld = let_through | accepted | no_hold[reasons.codes]
    confidence = batch.column("confidence")
    doubt = doubt_of(bundle.policy.costs, bundle.contract.classes, predicted, confidence)
    kept, most = np.flatnonzero(whole_receipts(unit, unheld)), np.zeros(len(unit))
    np.maximum.at(most, unit[kept], doubt[kept])
    kept, worst = kept[doubt[kept] == most[unit[kept]]], np.full(len(unit), -1)
    worst[unit[kept]] = kept
    worst = worst[worst >= 0]  # each unit's most doubtful row

    def anywhere(rows: Bools) -> Bools:
        return np.asarray(sum_by(unit, rows)[unit[worst]] > 0)

    return Rows(
        day=np.zeros_like(worst),
        cluster=batch.receipt[worst],
        kind=np.select([let_through, accepted], [0, 1], 2)[worst],  # 1 is spare capacity
        doubt=doubt[worst],
        unseen=saved[worst],
        drawn=drawn[worst],
        checked=~anywhere(~drawn | (reviewed.label < 0)),
        event=anywhere(are_wrong(predicted, reviewed.label)),
        disputed=anywhere(reviewed.awaits == "recheck"),
    )


@dataclass
class _Version:
    bundle: Bundle
    name: str
    work: list[Work]
    saved: Extrapolation


def _through(versions: Sequence[_Version]) -> Through:
    found = [version.saved.result() for version in versions]
    parts, unknown = [f.events for f in found if f.events], sum(f.unknown for f in found)
    covered = sum(each.covered for each in found)
    return Through(
        wrong=total_of(parts, covered) if parts else None if unknown else Estimate(0, 0, 0),
        checked=sum(each.checked for each in found),
        unrechecked=sum(each.disputed for each in found),
        assumed=sum(each.assumed for each in found),
        unknown=unknown,
    )


def _entry(name: str, versions: Sequence[_Version]) -> Entry:
    units, days = {v.bundle.policy.unit for v in versions}, [w for v in versions for w in v.work]
    unit = units.pop() if len(units) == 1 else None
    return Entry(name, unit, len(days), sum(days, Work()), _through(versions))


class Ledger:
    """Is given the batches one by one, and keeps a few numbers of each."""

    def __init__(self) -> None:
        self._versions: list[_Version] = []
        self._batches: list[tuple[str, _Version, Work]] = []
        self._answers: dict[str, Counter[str]] = defaultdict(Counter)
        self._spellings: dict[str, str] = {}

    def _version_of(self, reviewed: ReviewedBatch) -> _Version:
        label, bundle = reviewed.batch.label, reviewed.batch.bundle
        own = next((each for each in self._versions if each.bundle.decides_like(bundle)), None)
        if own is None:
            # A file's name and an alias both come to mean other policies.
            name = f"{label.policy} ({digest(repr(bundle))[:6]})"
            self._versions.append(own := _Version(bundle, name, [], Extrapolation()))
        own.name = f"version {label.version}" if label.version else own.name
        return own

    def add(self, reviewed: ReviewedBatch) -> None:
        batch, version = reviewed.batch, self._version_of(reviewed)
        final = whole_receipts(batch.unit, reviewed.by != "pending")
        saved = final & (reviewed.by != "reviewer")
        version.work.append(work := _work(reviewed, saved))
        self._batches.append((str(batch.folder), version, work))
        version.saved.add(_units(reviewed, saved))
        first = batch.column("sample") & (reviewed.first_label >= 0)
        again, overturned = first & reviewed.rechecked, first & reviewed.overturned
        for key, rows in {"answers": first, "rechecked": again, "overturned": overturned}.items():
            for name, count in Counter(reviewed.first_reviewer[rows].tolist()).items():
                self._answers[key][self._spellings.setdefault(plain(name), name)] += count

    def account(self) -> Account:
        counts = [self._answers[key] for key in ("answers", "rechecked", "overturned")]
        people = [Reviewer(name, *(each[name] for each in counts)) for name in sorted(counts[0])]
        return Account(
            total=_entry("(all)", self._versions),
            by_version=[_entry(version.name, [version]) for version in self._versions],
            by_batch=[BatchWork(name, version.name, work) for name, version, work in self._batches],
            reviewers=[Reviewer(None, *(each.total() for each in counts)), *people],
        )
