"""Which of a batch's answers join the study, and whether the sample is still fair."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from demur.inputs.dataset import categories
from demur.live.decide.batch_folder import DecidedBatch
from demur.policy.wrong import NONE_OF_THESE
from demur.statistics.arrays import Bools, Ints, sum_by
from demur.statistics.categories import Categories
from demur.statistics.intervals import ALPHA, Share, holm


@dataclass(frozen=True)
class Uneven:
    """Sample receipts of one kind lack an answer more often than the rest."""

    column: str
    value: str
    own: Share
    rest: Share


def whole_receipts(receipt: Ints, rows: Bools) -> Bools:
    """The rows of those receipts all of whose rows are among `rows`."""
    whole: Bools = (sum_by(receipt, ~rows) == 0)[receipt]
    return whole


def _asked(batch: DecidedBatch) -> Bools:
    """The rows of those sample receipts that have no reject."""
    usable = batch.column("sample") & (batch.column("decision") != "reject")
    return whole_receipts(batch.receipt, usable)


def joining(batch: DecidedBatch, answered: Ints) -> Bools:
    """The rows of sample receipts that are answered in full. Nothing else keeps the study fair."""
    return whole_receipts(batch.receipt, _asked(batch) & (answered >= 0))


def unanswered(batch: DecidedBatch, answered: Ints) -> int:
    """The sample receipts with a blank or unsure answer, in a batch that has been collected."""
    missing = _asked(batch) & (answered < 0)
    return batch.count(missing) if (answered != -1).any() else 0


def disagreeing(batch: DecidedBatch, answered: Ints) -> Iterator[str]:
    """Where photos are fused, a receipt has one label."""
    seen: dict[str, int] = {}
    ids, names = batch.column("receipt_id"), [*batch.bundle.contract.classes, NONE_OF_THESE]
    for row in np.flatnonzero(answered >= 0) if batch.bundle.policy.screening.fusion else ():
        if (first := seen.setdefault(ids[row], answered[row])) != answered[row]:
            both = f"{names[first]!r} and {names[answered[row]]!r}"
            yield f"the receipt {ids[row]!r} has the labels {both}, but its photos are fused"


def uneven_gaps(batch: DecidedBatch, answered: Ints) -> list[Uneven]:
    """Fisher's tests by decision, source and predicted class, Holm-adjusted."""
    receipt, decision, eligible = batch.receipt, batch.column("decision"), _asked(batch)
    rows = np.flatnonzero(eligible)[np.unique(receipt[eligible], return_index=True)[1]]
    missing = ~joining(batch, answered)[rows]
    reviewed = (~whole_receipts(receipt, decision == "accept"))[rows].astype(np.intp)
    columns = {"decision": Categories(reviewed, ["accept", "review"])}
    kinds = ["source", *["predicted"] * (not batch.has_fields)]
    columns |= {name: categories(batch.rows[name].take(rows)) for name in kinds}
    tested = []
    for column, values in columns.items() if missing.any() else ():
        for value, part in values.groups():
            own = Share(int(missing[part].sum()), len(part), 1)
            rest = Share(int(missing.sum()) - own.hits, len(rows) - own.total, 1)
            tested += [Uneven(column, value, own, rest)] if rest.total else []
    p_values = holm([each.own.p_above_share(each.rest) for each in tested])
    return [each for each, p_value in zip(tested, p_values, strict=True) if p_value <= ALPHA]
