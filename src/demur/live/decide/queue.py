"""The review queue: which rows people see, and in what order."""

from dataclasses import dataclass

import numpy as np

from demur.policy.costs import class_costs
from demur.serving.bundle import Bundle
from demur.serving.decisions import Decisions, screened_behind
from demur.statistics.arrays import Bools, Floats, Ints, members, recode
from demur.statistics.splitting import lottery

SAMPLE = "sample"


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


def _doubt(bundle: Bundle, decisions: Decisions) -> Floats:
    """A reject is the most doubtful, and a hold comes before any low confidence."""
    costs = class_costs(bundle.policy.costs or {}, bundle.contract.classes)
    doubt = costs[decisions.predicted_index] / costs.max() * (1 - decisions.confidence)
    return np.where(decisions.rejected, 3.0, doubt + screened_behind(decisions).held)


def queue_order(
    bundle: Bundle, decisions: Decisions, receipt: Ints, sample: Bools, salt: str
) -> Ints:
    """The most doubtful units first, with the sample's receipts at random places among them."""
    rows = np.flatnonzero(sample | ~decisions.accepted)
    if not len(rows):
        return rows
    whole = sample[rows] | (bundle.policy.unit == "receipt")
    unit = recode(np.where(whole, receipt[rows], len(receipt) + rows))
    count = int(unit.max()) + 1
    doubt, drawn = np.zeros(count), np.zeros(count, np.bool_)
    np.maximum.at(doubt, unit, _doubt(bundle, decisions)[rows])
    drawn[unit] = sample[rows]
    ordered = np.flatnonzero(~drawn)[np.argsort(-doubt[~drawn], kind="stable")]
    place = np.empty(count)
    place[ordered] = (np.arange(len(ordered)) + 0.5) / max(len(ordered), 1)
    place[drawn] = lottery(map(str, np.flatnonzero(drawn)), salt)
    parts = members(unit, count)
    return np.concatenate([rows[parts[each]] for each in np.argsort(place, kind="stable")])
