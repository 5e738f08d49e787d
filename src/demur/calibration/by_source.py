"""A temperature, or a map of confidences, for each source that has the data for one."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np

from demur.calibration.beta import ConfidenceMap, fit_map
from demur.calibration.config import Solver
from demur.calibration.methods import StoredCorrection
from demur.calibration.temperature import fit
from demur.errors import InputError
from demur.statistics.arrays import Array, Bools, Floats, Ints, recode, sum_by
from demur.statistics.blocks import Subset, spans
from demur.statistics.categories import Categories
from demur.statistics.intervals import ALPHA, holm
from demur.statistics.paired import Difference, difference, ratio
from demur.statistics.runs import by_run
from demur.statistics.softmax import losses


@dataclass(frozen=True)
class SourceFit:
    """A source that cannot have a `temperature` or a `map` of its own has a `reason`."""

    receipts: int
    receipts_with_errors: int
    temperature: float | None
    reason: str
    correction: StoredCorrection | None = None
    map: ConfidenceMap | None = None

    @property
    def has_own(self) -> bool:
        return self.temperature is not None or self.map is not None

    def has_enough(self, receipts: int, errors: int) -> bool:
        return self.receipts >= receipts and self.receipts_with_errors >= errors


def _counted(
    wrong: Bools, receipt: Ints, sources: Categories, needs: tuple[int, int]
) -> Iterator[tuple[str, Ints, SourceFit]]:
    """Each source with its rows, and nothing fitted yet."""
    names, order, runs = sources.in_runs()
    receipt, of_receipts = runs.recode(receipt[order])
    with_errors = sum_by(receipt, wrong[order]) > 0
    counts = by_run(of_receipts.lengths(len(with_errors)), of_receipts.sum(with_errors).astype(int))
    for name, span, (receipts, errors) in zip(names, runs.spans, counts, strict=True):
        reason = f"{receipts:,} calibration receipts, {errors:,} with errors"
        if not (found := SourceFit(receipts, errors, None, reason)).has_enough(*needs):
            found = replace(found, reason=f"thin: {reason}; it needs {needs[0]} and {needs[1]}")
        yield name, order[span], found


def _degenerate(found: SourceFit, status: str) -> SourceFit:
    return replace(found, reason=f"degenerate fit: {status.replace('_', ' ')}")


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
    def fitted(rows: Ints, found: SourceFit) -> SourceFit:
        try:
            result = fit(Subset(logits, rows), labels[rows], solver)
        except InputError:
            return _degenerate(found, "no better than chance")
        if result.status != "converged":
            return _degenerate(found, result.status)
        return replace(found, temperature=result.temperature)

    wrong = np.concatenate([logits[span].argmax(axis=1) for span in spans(logits)]) != labels
    needs = min_receipts, min_errors
    return {
        name: fitted(rows, found) if found.has_enough(*needs) else found
        for name, rows, found in _counted(wrong, receipt, sources, needs)
    }


def fit_source_maps(
    share: Floats,
    wrong: Bools,
    receipt: Ints,
    sources: Categories,
    scale: float,
    needs: tuple[int, int],
) -> dict[str, SourceFit]:
    """A source `needs` so many receipts, and so many with errors."""

    def fitted(rows: Ints, found: SourceFit) -> SourceFit:
        result = fit_map(share[rows], ~wrong[rows], scale)
        if result.status != "converged":
            return _degenerate(found, "every answer is wrong")
        return replace(found, map=result.map)

    return {
        name: fitted(rows, found) if found.has_enough(*needs) else found
        for name, rows, found in _counted(wrong, receipt, sources, needs)
    }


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
