"""What the options that are on did, in plain words."""

from collections.abc import Iterator

from demur.policy.reasons import Reason
from demur.reporting.advice import setting
from demur.reporting.findings import Findings
from demur.reporting.text import shown

HOLDS = {
    Reason.UNSEEN_SOURCE: "blank or new sources",
    Reason.HELD_SOURCE: "sources that always go to review",
    Reason.UNUSUAL_PICTURE: "unusual pictures",
    Reason.PHOTOS_DISAGREE: "photos that disagree",
}
CORRECTIONS = {
    "bias": "a bias for each class",
    "vector": "a bias and a slope for each class",
    "matrix": "a bias for each class and a full matrix",
}
# A degradation counts as caught from this share of its units on.
CAUGHT = 0.9


def option_words(found: Findings) -> list[str]:
    """A word for each option that is on, for the name of a run."""
    policy, method = found.bundle.policy, found.calibrated.method
    screening = policy.screening
    words = {
        method: method != "temperature",
        "fused": screening.fusion,
        "guarded": screening.guard,
        "costs": policy.costs,
        "class limits": policy.budget.class_max_risk,
        "held sources": screening.sources.reviewed,
    }
    return [word for word, on in words.items() if on]


def holds_text(per_100: dict[str, float]) -> str:
    return ", ".join(
        f"{rate:.1f} for {HOLDS[Reason(name)]}" for name, rate in per_100.items() if rate
    )


def _calibrator(found: Findings) -> Iterator[str]:
    fitted, changes, sources = (
        found.calibrated,
        found.scored.changes,
        found.bundle.calibrator.sources,
    )
    chose = "The calibrator auto chose" if fitted.method == "auto" else "The calibrator fitted"
    if fitted.overall.correction:
        yield f"{chose} {CORRECTIONS[fitted.overall.method]}, on top of the temperature."
    elif fitted.candidates:
        yield f"{chose} the temperature alone: no correction did clearly better."
    elif fitted.method != "temperature":
        yield f"The calibrator {fitted.method} had too few receipts or errors to fit a correction."
    if own := sum(bool(source.correction) for source in sources.values()):
        yield f"{own:,} of the {len(sources):,} sources have a correction of their own."
    if changes:
        yield (
            f"Calibration changed the class of {changes.changed:,} of "
            f"{found.scored.policy.images:,} {found.audit.scored} images: {changes.to_right:,} "
            f"from wrong to right, and {changes.to_wrong:,} from right to wrong."
        )
    if fitted.by_source and not any(source.own for source in sources.values()):
        why = "none has enough calibration receipts and errors for a sound fit"
        yield (
            "The calibrator by_source gave no source its own temperature: "
            f"{why if sources else 'the data have no source column'}."
        )


def _guard(found: Findings) -> Iterator[str]:
    degraded = [each for each in found.stress.conditions[1:] if each.guarded is not None]
    shares = {each.name: each.guarded or 0 for each in degraded}
    if caught := [name for name, share in shares.items() if share >= CAUGHT]:
        yield f"The guard holds at least {CAUGHT:.0%} under {', '.join(caught)}."
    if missed := [f"{name} ({1 - share:.0%})" for name, share in shares.items() if share < CAUGHT]:
        yield f"The guard lets more pass under {', '.join(missed)}."


def option_notes(found: Findings) -> list[str]:
    policy, scored, lines = found.bundle.policy, found.scored, [*_calibrator(found)]
    if policy.screening.fusion:
        lines.append(
            "Photos are fused, so risk now counts a receipt's one answer. Without fusing, a "
            "receipt is wrong if any photo is, so a lower risk than an unfused run's is partly a "
            "change of measure and no gain. `demur compare` counts both runs alike."
        )
    if any(scored.held.values()):
        per_100 = {name: 100 * n / scored.policy.receipts for name, n in scored.held.items()}
        lines.append(
            f"Holds count among the reviews. Per 100 {found.audit.scored} receipts they are "
            f"{holds_text(per_100)}."
        )
    if policy.screening.sources.unseen == "review" and not policy.screening.sources.holds_unseen:
        lines.append("The data have no source column, so no source can be held as new.")
    return [*lines, *_guard(found)]


def class_ways_out(found: Findings) -> Iterator[str]:
    missed = found.plan.missed_classes
    for name, ways in missed.items():
        which = f"the class '{shown(name)}'"
        if needed := ways.reviews_per_100_needed:
            yield f"Add reviewers: with {which}, this needs {needed:g} reviews per 100 receipts."
        if more := ways.more_validation_receipts:
            yield f"Label more: {which} needs at least about {more:,} more validation receipts."
        if ways.risk_within_reach is None:
            yield f"For {which}, no looser limit would be enough by itself."
    if looser := {name: w.risk_within_reach for name, w in missed.items() if w.risk_within_reach}:
        limits = (found.bundle.policy.budget.class_max_risk or {}) | looser
        yield f"Accept more risk: put {setting('policy.class_max_risk', limits)}."
