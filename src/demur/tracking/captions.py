"""What a run is called in the MLflow UI: its name, its columns of words and its description."""

from demur.evaluation.findings import Findings
from demur.evaluation.gate import basis, fitness, standing
from demur.reporting.option_notes import option_words
from demur.reporting.text import Words, markdown, shown
from demur.reporting.verdict import verdict
from demur.tracking.metrics import own_risk
from demur.tracking.view import ANY_PHOTO, ONE_ANSWER

USUAL_ASSURANCE = 0.95


def _deciding_figure(found: Findings) -> str:
    policy, cost = found.scored.policy, found.scored.cost_per_100
    if basis([found.bundle.policy]).deciding == "reviews_per_100" or not policy.selective_risk:
        return f"{policy.reviews_per_100.value:.1f} reviews"
    return f"cost {cost.value:.1f}" if cost else f"{policy.selective_risk.value:.2%} wrong"


def _budget(found: Findings) -> list[str]:
    policy, budget = found.bundle.policy, found.bundle.policy.budget
    parts = [
        "" if budget.reviews_per_100 is None else f"{budget.reviews_per_100:g} per 100",
        "" if budget.max_risk is None else f"risk {100 * budget.max_risk:g}%",
        f"by {Words.of(found.bundle.contract).row}" if policy.unit == "image" else "",
    ]
    return [*filter(None, parts)]


def _options(found: Findings) -> list[str]:
    return ["by source"] * found.calibrated.by_source + option_words(found)


def run_name(found: Findings, identity: str) -> str:
    """The one column under every view, and a narrow one. What makes a figure flatter goes first."""
    assurance = found.bundle.policy.budget.assurance
    stated = "empirical" if assurance is None else f"{100 * assurance:g}% assurance"
    cautions = [
        *[standing(found).word] * (not fitness(found).fit),
        *["validation only"] * (not found.audit.test_set),
        *[stated] * ((assurance or 0) < USUAL_ASSURANCE),
    ]
    parts = [
        shown(found.provenance.model_name)[:60],
        *_options(found),
        *_budget(found),
        *[stated] * ((assurance or 0) > USUAL_ASSURANCE),
        identity[:6],
    ]
    lead = f"[{', '.join(cautions)}] " if cautions else ""
    return f"{lead}{_deciding_figure(found)}: {', '.join(parts)}"


def column_tags(found: Findings) -> dict[str, str]:
    assurance = found.bundle.policy.budget.assurance
    missed = "" if found.bundle.policy.budget_met else "MISSED: "
    return {
        "verdict": standing(found).word,
        "budget": missed + ", ".join(_budget(found)),
        "assurance": "none" if assurance is None else f"{100 * assurance:g}%",
        "options": ", ".join(_options(found)) or "none",
        "scored_on": found.audit.scored,
    }


def description(found: Findings, reviews_per_person: int, warnings: list[str]) -> str:
    said = verdict(found, reviews_per_person)
    paragraphs = [said.headline, said.budget, said.outcome, said.staffing, *warnings]
    contract = found.bundle.contract
    if contract.stated:
        paragraphs.append(
            "This model gives one confidence for an answer, so its nll and brier are those of "
            "being right. They cannot be set beside those of a model that scores every class, "
            "which `demur compare` allows for."
        )
    if ANY_PHOTO in (risks := own_risk(found, found.audit.scored)) and contract.has_fields:
        paragraphs.append(f"Here a receipt is wrong if any of its fields is, as in {ANY_PHOTO}.")
    elif ANY_PHOTO in risks:
        paragraphs.append(
            f"Here a receipt is wrong if any of its photos is, as in the column {ANY_PHOTO}. The "
            f"column {ONE_ANSWER} counts one answer a receipt, to line up with runs that fuse."
        )
    paragraphs += ["The artifact report.html has it all."]
    return "\n\n".join(map(markdown, paragraphs))[:4000]
