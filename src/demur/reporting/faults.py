"""Why a run is unfit to promote, in plain words."""

from demur.evaluation.findings import Findings
from demur.evaluation.gate import fitness
from demur.policy.promises import Promise
from demur.reporting.text import number, shown
from demur.statistics.intervals import Estimate


def broken_text(promise: Promise, found: Estimate, unit: str) -> str:
    limit = promise.limit or 0
    if promise.figure == "reviews":
        return f"there are {found.value:.1f} reviews per 100 receipts, on a budget of {limit:g}"
    which = "" if promise.predicted is None else f" answered '{shown(promise.predicted)}'"
    return (
        f"{found.value:.1%} of the accepted {unit}s{which} are wrong, on a budget of "
        f"{100 * limit:g}%"
    )


def faults(run: Findings, subject: str) -> list[str]:
    """Whole sentences about `subject`, such as "The challenger"."""
    own, unit = fitness(run), run.bundle.policy.unit
    lines = [f"{subject} misses its budget."] * own.missed
    for promise, found in own.broken:
        lines.append(
            f"{subject} breaks its budget on the {run.measured.split} split, by more than chance "
            f"explains: {broken_text(promise, found, unit)}."
        )
    if own.mostly_wrong:
        risk = number(run.measured.policy.selective_risk, ".1%")
        lines.append(
            f"{subject} is wrong more often than right: {risk} of the accepted {unit}s are wrong."
        )
    return lines
