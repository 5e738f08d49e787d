"""A temperature for each source that has the data for one."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from demur.calibration.config import Solver
from demur.calibration.methods import StoredCorrection
from demur.calibration.temperature import fit
from demur.errors import InputError
from demur.statistics.arrays import Array, Ints, recode, sum_by
from demur.statistics.blocks import Subset, spans
from demur.statistics.categories import Categories
from demur.statistics.intervals import ALPHA, holm
from demur.statistics.paired import Difference, difference, ratio
from demur.statistics.runs import by_run
from demur.statistics.softmax import losses


@dataclass(frozen=True)
class SourceFit:
    """`temperature` is None where the source cannot have its own, and `reason` says why."""

    receipts: int
    receipts_with_errors: int
    temperature: float | None
    reason: str
    correction: StoredCorrection | None = None

    def has_enough(self, receipts: int, errors: int) -> bool:
        return self.receipts >= receipts and self.receipts_with_errors >= errors


def fit_sources(
    logits: Array,
    labels: Ints,
    receipt: Ints,
    sources: Categories,
    solver: Solver,
    *,
    min_receipts: int,
    min_errors: int,
) -> dict[str, SourceFit]:
    wrong = np.concatenate([logits[span].argmax(axis=1) for span in spans(logits)]) != labels
    names, order, runs = sources.in_runs()
    receipt, of_receipts = runs.recode(receipt[order])
    with_errors = sum_by(receipt, wrong[order]) > 0
    counts = by_run(of_receipts.lengths(len(with_errors)), of_receipts.sum(with_errors).astype(int))
    fits = {}
    for name, span, (receipts, errors) in zip(names, runs.spans, counts, strict=True):
        temperature, reason = None, f"{receipts:,} calibration receipts, {errors:,} with errors"
        if receipts < min_receipts or errors < min_errors:
            reason = f"thin: {reason}; it needs {min_receipts} and {min_errors}"
        else:
            try:
                result = fit(Subset(logits, order[span]), labels[order[span]], solver)
                status = result.status
            except InputError:
                status = "no better than chance"
            if status == "converged":
                temperature = result.temperature
            else:
                reason = f"degenerate fit: {status.replace('_', ' ')}"
        fits[name] = SourceFit(receipts, errors, temperature, reason)
    return fits


def source_gains(
    logits: Array,
    labels: Ints,
    cluster: Ints,
    sources: Categories,
    fits: Mapping[str, SourceFit],
    shared: float,
) -> dict[str, Difference]:
    """The sources whose own temperature credibly lowers their NLL on these held-out rows."""
    changes = {}
    for name, rows in sources.groups():
        if name in fits and (own := fits[name].temperature) is not None:
            part, codes = Subset(logits, rows), recode(cluster[rows])
            before, after = (
                ratio(sum_by(codes, losses(part, labels[rows], temperature)), sum_by(codes))
                for temperature in (shared, own)
            )
            if change := difference(before, after):
                changes[name] = change
    one_sided = [c.p_value / 2 if c.change < 0 else 1.0 for c in changes.values()]
    return {n: changes[n] for n, p in zip(changes, holm(one_sided), strict=True) if p <= ALPHA}
