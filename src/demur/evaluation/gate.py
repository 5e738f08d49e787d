"""May a policy be used, and is it better than that one? Every command and report asks here."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Literal

from demur.errors import InputError
from demur.evaluation.findings import Findings
from demur.policy.policy import Policy
from demur.policy.promises import Promise, promises
from demur.statistics.intervals import ALPHA, Estimate
from demur.statistics.paired import Difference

HALF = 0.5
# Without an error budget, nobody has said that more than this share may be wrong.
HIGH_RISK = 0.1
LARGEST_RISK_MARGIN = 0.2

Deciding = Literal["selective_risk", "reviews_per_100", "cost_per_100"]
Verdict = Literal["better", "worse", "cannot tell"]


def is_mostly_wrong(risk: float | None) -> bool:
    return (risk or 0) > HALF


def is_useless(
    risk: float | None, against_commonest: Callable[[], Difference | None], fields: bool
) -> bool:
    """Often wrong, and not shown to beat always naming the commonest class. Free text has none."""
    often = (risk or 0) > HIGH_RISK and not fields
    return often and not ((change := against_commonest()) and change.high < 0)


@dataclass(frozen=True)
class Fitness:
    """A policy on its own merits.

    `missed`: validation could not meet the budget. `broken`: the promises that the scored split
    breaks, each with what it found.
    """

    missed: bool
    broken: list[tuple[Promise, Estimate]]
    mostly_wrong: bool
    useless: bool

    @property
    def fails_on_test(self) -> bool:
        return bool(self.broken) or self.mostly_wrong or self.useless

    @property
    def fit(self) -> bool:
        return not (self.missed or self.fails_on_test)


def fitness(run: Findings) -> Fitness:
    policy, figures = run.bundle.policy, run.measured.policy
    risk = figures.selective_risk
    measured: dict[tuple[str, str | None], Estimate | None] = {
        ("reviews", None): figures.reviews_per_100,
        ("risk", None): risk,
        **{("risk", each.name): each.selective_risk for each in run.measured.classes},
    }
    return Fitness(
        missed=not policy.budget_met,
        broken=[
            (promise, found)
            for promise in promises(policy)
            if (found := measured[promise.figure, promise.predicted]) and promise.broken_by(found)
        ],
        mostly_wrong=is_mostly_wrong(risk.value if risk else None),
        useless=is_useless(
            risk.value if risk else None,
            lambda: run.against_commonest,
            run.bundle.contract.has_fields,
        ),
    )


class Question(Enum):
    """What a person must settle before a fit policy is used."""

    ERROR_RATE = auto()
    INPUTS = auto()
    RELABELLING = auto()
    UNFAIR_DRAW = auto()
    UNTESTED = auto()


@dataclass(frozen=True)
class Standing:
    """The verdict on one run, which the summary, the report and MLflow all give."""

    own: Fitness
    questions: list[Question]

    @property
    def word(self) -> Literal["Ready", "Needs a decision", "Do not use"]:
        return (
            "Do not use" if not self.own.fit else "Needs a decision" if self.questions else "Ready"
        )


def standing(run: Findings) -> Standing:
    risk, unbudgeted = run.measured.policy.selective_risk, run.bundle.policy.budget.max_risk is None
    is_open = {
        Question.ERROR_RATE: unbudgeted and risk and risk.value > HIGH_RISK,
        Question.INPUTS: run.provenance.warnings,
        Question.RELABELLING: run.measured.to_relabel,
        Question.UNFAIR_DRAW: run.plan.unlabelled and run.plan.unlabelled.differs,
        Question.UNTESTED: run.measured.split != "test",
    }
    return Standing(fitness(run), [question for question in Question if is_open[question]])


class Obstacle(Enum):
    """Why two runs get no verdict."""

    BUDGETS = auto()
    COSTS = auto()
    FUSING = auto()
    MATCHING = auto()
    CLASSES = auto()
    FIELDS = auto()
    RELABELLING = auto()
    TRADE = auto()


def count_differently(policies: Sequence[Policy]) -> bool:
    """A fused receipt is wrong if its one answer is, and another if any of its photos is."""
    return len({bool(each.screening.fusion) for each in policies if each.unit == "receipt"}) > 1


@dataclass(frozen=True)
class Basis:
    """How runs are judged: by the `deciding` figure, with every run priced at `costs`.

    Under `can_trade` nothing holds the reviews in place, so that more of them can buy a lower cost.
    """

    deciding: Deciding
    costs: dict[str, float] | None
    can_trade: bool
    obstacles: list[Obstacle]


def basis(policies: Sequence[Policy], *, rules_differ: bool = False) -> Basis:
    """The last policy is the challenger's. Its costs also price the runs that have none.

    With `rules_differ`, the runs did not all take the same answers for right.
    """
    last = policies[-1]
    met = any(each.budget_met for each in policies if each.budget == last.budget)
    by_risk = last.budget.risk_sets_threshold(met)
    own_costs = [each.costs or None for each in policies]
    priced_alike = all(each in (None, last.costs) for each in own_costs)
    costs = own_costs[-1] if priced_alike else None
    adopts_costs = bool(costs) and None in own_costs
    deciding: Deciding = "cost_per_100" if costs else "selective_risk"
    if by_risk and not adopts_costs:
        deciding = "reviews_per_100"
    stands = {
        Obstacle.BUDGETS: any((p.budget, p.unit) != (last.budget, last.unit) for p in policies),
        Obstacle.COSTS: not priced_alike,
        Obstacle.FUSING: by_risk and count_differently(policies),
        Obstacle.MATCHING: by_risk and rules_differ,
    }
    return Basis(deciding, costs, by_risk and adopts_costs, [o for o in stands if stands[o]])


def verdict_on(change: Difference | None, p_value: float | None = None) -> Verdict:
    """`p_value` replaces the change's own, where that is one of many."""
    if change is None or (change.p_value if p_value is None else p_value) > ALPHA:
        return "cannot tell"
    return "better" if change.change < 0 else "worse"


@dataclass(frozen=True)
class Judgement:
    """A challenger against the champion. With `obstacles` there is no `verdict` and no `change`.

    `margin` is how much worse the challenger may be, on the scale of the deciding figure.
    `adds_hold`: a hold is paid for on the test split, but is meant for receipts that it may lack.
    """

    deciding: Deciding
    obstacles: list[Obstacle]
    change: Difference | None
    verdict: Verdict | None
    margin: float | None
    adds_hold: bool

    @property
    def within_margin(self) -> bool:
        return bool(self.change and self.margin is not None and self.change.high <= self.margin)

    @property
    def is_worse(self) -> bool:
        return self.verdict == "worse" and not self.within_margin


def judge(
    champion: Policy,
    challenger: Policy,
    on: Basis,
    changes: dict[str, Difference | None],
    margin: float | None,
) -> Judgement:
    if on.deciding == "selective_risk" and margin is not None and margin > LARGEST_RISK_MARGIN:
        raise InputError(
            f"A margin of {margin:g} would allow {100 * margin:g} points more risk. Give a share "
            f"of at most {LARGEST_RISK_MARGIN:g}, such as 0.005 for half a point."
        )
    change, obstacles = changes[on.deciding], on.obstacles
    on_reviews = verdict_on(changes["reviews_per_100"])
    if on.can_trade and not obstacles and on_reviews not in ("cannot tell", verdict_on(change)):
        obstacles = [Obstacle.TRADE]
    adds_hold = bool(challenger.screening.precautions - champion.screening.precautions)
    if obstacles:
        return Judgement(on.deciding, obstacles, None, None, margin, adds_hold)
    return Judgement(on.deciding, [], change, verdict_on(change), margin, adds_hold)


def passes(challenger: Findings, judgement: Judgement) -> bool:
    """A comparison fails only on evidence. A promotion needs evidence: see `ruling`."""
    return fitness(challenger).fit and not judgement.is_worse


@dataclass(frozen=True)
class Terms:
    """What the person who compares or promotes is willing to let pass, and on which classes."""

    margin: float | None = None
    label_map: dict[str, str] = field(default_factory=dict)
    allow_unclear: bool = False
    force: bool = False


class Ruling(Enum):
    MISSED = auto()
    NEEDS_FORCE = auto()
    FIRST = auto()
    EARNED = auto()
    WORSE = auto()
    NEEDS_ALLOWING = auto()
    ALLOWED = auto()

    @property
    def promotes(self) -> bool:
        return self in (Ruling.FIRST, Ruling.EARNED, Ruling.ALLOWED)


def ruling(own: Fitness, judgement: Judgement | None, terms: Terms, *, vacant: bool) -> Ruling:
    """The promotion rule. There is no `judgement` where the two runs cannot be set side by side.

    The place is `vacant` until a champion that meets its budget holds it.
    """
    if own.missed:
        return Ruling.MISSED
    if own.fails_on_test and not terms.force:
        return Ruling.NEEDS_FORCE
    if vacant:
        return Ruling.FIRST
    if judgement and (judgement.verdict == "better" or judgement.within_margin):
        return Ruling.EARNED
    if judgement and judgement.is_worse and not judgement.adds_hold:
        return Ruling.WORSE
    return Ruling.ALLOWED if terms.allow_unclear else Ruling.NEEDS_ALLOWING
