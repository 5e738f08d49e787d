"""What the options that are on did, in plain words."""

from collections.abc import Iterator

from demur.evaluation.findings import Findings
from demur.evaluation.outputs import BETA
from demur.reporting.text import Words

# A degradation counts as caught from this share of its units on.
CAUGHT = 0.9


def option_words(found: Findings) -> list[str]:
    """A word for each option that is on, for the name of a run."""
    policy, method = found.bundle.policy, found.calibrated.method
    words = [
        method * (method not in ("temperature", BETA)),
        *(hold.word for hold in reversed(policy.screening.holds)),
        "costs" * bool(policy.costs),
        f"{Words.of(found.bundle.contract).kind} limits" * bool(policy.budget.class_max_risk),
    ]
    return [word for word in words if word]


def holds_text(found: Findings, per_100: dict[str, float]) -> str:
    holds = [hold for hold in found.bundle.policy.screening.holds if per_100.get(hold.reason)]
    return ", ".join(f"{per_100[hold.reason]:.1f} for {hold.subject}" for hold in holds)


def _calibrator(found: Findings) -> Iterator[str]:
    fitted, changes = found.calibrated, found.scored.changes
    sources = found.bundle.calibrator.sources
    chose = "The calibrator auto chose" if fitted.method == "auto" else "The calibrator fitted"
    if fitted.method == BETA and fitted.overall.status == "converged":
        yield (
            "The model's confidence was calibrated: a rising curve (beta calibration), fitted on "
            f"{found.split.sides['calibration'].receipts:,} receipts, turns it into the "
            "chance of being right, and changes no answer."
        )
    elif fitted.overall.correction:
        yield f"{chose} {fitted.overall.correction.description}, on top of the temperature."
    elif fitted.candidates:
        yield f"{chose} the temperature alone: no correction did clearly better."
    elif fitted.method not in ("temperature", BETA):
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
        what = "calibration" if fitted.method == BETA else "temperature"
        yield (
            f"The calibrator by_source gave no source its own {what}: "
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
            "Photos are fused. A fused receipt is wrong only if its one answer is, so its risk "
            "falls even when nothing has improved. `demur compare` counts fused and unfused runs "
            "alike."
        )
    if any(scored.held.values()):
        per_100 = {name: 100 * n / scored.policy.receipts for name, n in scored.held.items()}
        lines.append(
            f"Holds count among the reviews. Per 100 {found.audit.scored} receipts they are "
            f"{holds_text(found, per_100)}."
        )
    if policy.screening.sources.unseen == "review" and not policy.screening.sources.holds_unseen:
        lines.append("The data have no source column, so no source can be held as new.")
    return [*lines, *_guard(found)]
