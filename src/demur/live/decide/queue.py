"""The review queue: which rows people see within the day's capacity, and in what order."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Literal

import numpy as np

from demur.policy.costs import doubt_of
from demur.serving.bundle import Bundle
from demur.serving.decisions import Decisions, screened_behind
from demur.statistics.arrays import Array, Bools, Floats, Ints, members, recode, sum_by
from demur.statistics.splitting import lottery

SAMPLE, RECHECK = "sample", "recheck"
Overflow = Literal["wait", "accept"]


class Place(StrEnum):
    """A row's place in the day's work. A row that nobody is to see has none."""

    NONE = ""
    SAMPLE = "sample"
    REVIEW = "review"
    SPARE = "spare_capacity"
    WAITING = "waiting"
    OVERFLOW = "overflow"


@dataclass(frozen=True)
class Capacity:
    """How many of the policy's units people can do, and what becomes of the other reviews."""

    units: int
    overflow: Overflow = "wait"


@dataclass(frozen=True)
class Entry:
    """A row as a reviewer sees it. In the fair sample that is nothing of the model's answer."""

    item: str
    image: str
    receipt_id: str
    source: str
    reason: str
    predicted: str | None
    confidence: float | None
    field: str | None = None


@dataclass(frozen=True)
class Plan:
    """Each row's `Place`, and whether the model's answer stands unless the row is in the sample."""

    place: Array
    let_through: Bools

    @classmethod
    def unlimited(cls, accepted: Bools, sample: Bools) -> "Plan":
        return cls(np.select([sample, ~accepted], [Place.SAMPLE, Place.REVIEW], ""), accepted)


def doubts(bundle: Bundle, decisions: Decisions) -> Floats:
    """A reject is the most doubtful, and a hold comes before any low confidence."""
    answers = decisions.predicted_index, decisions.confidence
    doubt = doubt_of(bundle.policy.costs, bundle.contract.classes, *answers)
    return np.where(decisions.rejected, 3.0, doubt + screened_behind(decisions).held)


def _greatest(unit: Ints, values: Floats) -> Floats:
    greatest = np.zeros(int(unit.max(initial=-1)) + 1)
    np.maximum.at(greatest, unit, values)
    return greatest


def plan_day(
    capacity: Capacity,
    unit: Ints,
    doubt: Floats,
    accepted: Bools,
    held: Bools,
    sample: Bools,
    tie_break: Floats,
) -> Plan:
    """The sample and the `held` rows are always done. `tie_break` has a number for each unit."""
    review, held, sample = (sum_by(unit, rows) > 0 for rows in (~accepted, held, sample))
    order = np.lexsort((tie_break, -_greatest(unit, doubt), ~review))
    optional = ~(held | sample)
    ahead = np.empty(len(order), np.intp)
    ahead[order] = np.cumsum(optional[order]) - optional[order]
    # Outside the sample, a unit of it would have had the room that it takes up.
    room = capacity.units - int((~optional).sum()) + sample
    done = held | (ahead < room)
    left = Place.WAITING if capacity.overflow == "wait" else Place.OVERFLOW
    cases = [sample, review & done, review, done]
    place = np.select(cases, [Place.SAMPLE, Place.REVIEW, left, Place.SPARE], "")
    return Plan(place[unit], (~done & ~(review & (left == Place.WAITING)))[unit])


def queue_order(bundle: Bundle, doubt: Floats, receipt: Ints, place: Array, salt: str) -> Ints:
    """The most doubtful units first, with the sample's receipts at random places in the day's work.

    Those that wait come last.
    """
    rows = np.flatnonzero(~np.isin(place, [Place.NONE, Place.OVERFLOW]))
    if not len(rows):
        return rows
    whole = (place[rows] == Place.SAMPLE) | (bundle.policy.unit == "receipt")
    unit = recode(np.where(whole, receipt[rows], len(receipt) + rows))
    drawn, spare, waiting = (
        sum_by(unit, place[rows] == each) > 0 for each in (Place.SAMPLE, Place.SPARE, Place.WAITING)
    )
    ordered = np.lexsort((-_greatest(unit, doubt[rows]), spare, waiting))
    ordered, position = ordered[~drawn[ordered]], np.empty(len(drawn))
    position[ordered] = (np.arange(len(ordered)) + 0.5) / max((~drawn & ~waiting).sum(), 0.25)
    position[drawn] = lottery(map(str, np.flatnonzero(drawn)), salt)
    parts = members(unit, len(drawn))
    return np.concatenate([rows[parts[each]] for each in np.argsort(position, kind="stable")])
