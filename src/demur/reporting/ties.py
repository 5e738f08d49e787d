"""What it costs that answers share a confidence, in a team lead's words."""

from demur.evaluation.findings import Findings
from demur.policy.ties import Ties
from demur.reporting.own_scale import Thresholds
from demur.reporting.text import Words

FINER = "a finer confidence: more levels, or more digits, if the model's maker offers them"


def _fact(found: Findings, ties: Ties) -> str:
    policy, scale = found.bundle.policy, Thresholds.of(found)
    unit = Words.of(found.bundle.contract).unit(policy.unit)
    # Otherwise the score stands for another confidence in each class or source.
    plain = len(scale.maps) == 1 and not policy.class_thresholds
    level = f"the confidence {scale.own(ties.score)}" if plain else "one confidence"
    several = unit == "receipt" and found.scored.policy.images > found.scored.policy.receipts
    return (
        f"{ties.share:.{0 if ties.share > 0.1 else 1}%} of the validation {unit}s tie at {level}"
        f"{' (their lowest)' * several}, and a threshold takes all of them or none."
    )


def _unused(found: Findings, ties: Ties) -> str:
    tied, untied = ties.tied, ties.untied
    whole = f" A capacity of {ties.capacity} would review them all." * bool(ties.capacity)
    # Nothing but the margin keeps the level from fitting.
    near = " So might more receipts, which need no labels." * bool(whole and found.plan.forgone)
    return (
        f"They are all accepted, so only {tied.reviews:.1f} of your "
        f"{found.bundle.policy.budget.reviews_per_100:g} reviews per 100 receipts are used. If "
        f"they could be parted, even at random, {untied.reviews:.1f} would be, and wrong accepts "
        f"per 100 receipts would fall from {tied.wrong_accepts:.1f} to {untied.wrong_accepts:.1f}. "
        f"That takes {FINER}.{whole}{near}"
    )


def ties_text(found: Findings) -> str:
    if not (ties := found.plan.ties):
        return ""
    fact, tied, untied = _fact(found, ties), ties.tied, ties.untied
    if ties.miss_the_budget:
        return (
            f"Ties are the cause: {fact} If they could be parted, even at random, the budget would "
            f"be met with {untied.reviews:.1f} reviews per 100 receipts. That takes {FINER}."
        )
    if (wrong := ties.surest_wrong) is not None:
        over = wrong > (found.bundle.policy.budget.max_risk or 0)
        return (
            f"Ties {'stand in the way' if over else 'add to it'}: {fact} At that confidence or "
            f"above, {wrong:.2%} are wrong, which is {'over' if over else 'too near'} the budget. "
            f"To pick out the better ones takes {FINER}."
        )
    if not ties.are_costly:
        return (
            f"Ties cost little here: {fact} Parting them at random would barely move the reviews."
        )
    if not found.bundle.policy.budget.risk_sets_threshold(tied.met):
        return f"Ties leave capacity unused: {fact} {_unused(found, ties)}"
    return (
        f"Ties cost reviews: {fact} Accepting them cannot be shown to keep the error budget, so "
        "they all go to review. If they could be parted, even at random, reviews per 100 receipts "
        f"would fall from {tied.reviews:.1f} to {untied.reviews:.1f}. That takes {FINER}."
    )
