"""Why a run is unfit to promote, in plain words."""

from typing import TYPE_CHECKING

from demur.evaluation.gate import Objection
from demur.reporting.text import shown

if TYPE_CHECKING:
    from demur.evaluation.contender import Contender


def objection_text(objection: Objection, unit: str) -> str:
    found, limit = objection.found.value, objection.limit
    if objection.kind == "reviews":
        return f"there are {found:.1f} reviews per 100 receipts, on a budget of {limit:g}"
    which = "" if objection.predicted is None else f" answered '{shown(objection.predicted)}'"
    budget = f", on a budget of {100 * limit:g}%" if objection.kind == "risk" else ""
    return f"{found:.1%} of the accepted {unit}s{which} are wrong{budget}"


def faults(run: "Contender", subject: str) -> list[str]:
    """Whole sentences about `subject`, such as "The challenger"."""
    lines = [] if run.bundle.policy.budget_met else [f"{subject} misses its budget."]
    for each in run.objections:
        what = (
            "is wrong more often than right"
            if each.kind == "mostly_wrong"
            else "breaks its budget on the test split, by more than chance explains"
        )
        lines.append(f"{subject} {what}: {objection_text(each, run.bundle.policy.unit)}.")
    return lines
