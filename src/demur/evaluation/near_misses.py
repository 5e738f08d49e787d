"""How fields' values differ from their labels, among those counted wrong and right."""

import re
from dataclasses import dataclass
from decimal import Decimal

import numpy as np

from demur.inputs.dataset import Dataset
from demur.inputs.table import flags
from demur.policy.wrong import Match, compared_as, is_same_text
from demur.statistics.arrays import Bools

# Of the wrong values, and of the right ones. It puts a share within about 3 points.
MOST_EXAMINED = 1200
MOST_EXAMPLES, MOST_LETTERS, LEAD_IN = 3, 48, 12
IDENTICAL, SPELLING, FAR = "identical", "case or spaces", "something else"
ONE_CHARACTER = "one character"
# Of shorter values, one character is most of what they say.
FEWEST_LETTERS = 3
AMOUNT = re.compile(r"(-?(?:[0-9]{1,3}(?:[.,'][0-9]{3})+?|[0-9]*))(?:[.,]([0-9]+))?")
AROUND_AMOUNT = re.compile(r"([^0-9-]*)(.*?)([^0-9]*)", re.DOTALL)
DIGITS = re.compile("[0-9]+")
NO_LETTER = re.compile(r"[\W_]+")


@dataclass(frozen=True)
class Example:
    field: str
    predicted: str
    label: str


@dataclass(frozen=True)
class Kind:
    """`count` of the examined values differ from their labels by this."""

    differs_by: str
    count: int
    examples: list[Example]


@dataclass(frozen=True)
class Counted:
    """The `total` values with a label that got one verdict, of which `examined` were looked at.

    `overruled` of those have it from the column `correct`, against the rule.
    """

    total: int
    examined: int
    overruled: int
    kinds: list[Kind]


@dataclass(frozen=True)
class NearMisses:
    """`judged` says that the study has a column `correct`."""

    judged: bool
    wrong: Counted
    right: Counted


def _shared_start(one: str, other: str) -> int:
    """How many characters they have in common before the first that differs."""
    differing = (at for at, (a, b) in enumerate(zip(one, other, strict=False)) if a != b)
    return next(differing, min(len(one), len(other)))


def shared_ends(answer: str, label: str) -> tuple[int, int]:
    """The characters before and after what differs. Case counts only if nothing else does."""
    if not is_same_text(answer, label, "loose"):
        answer, label = ("".join(c.lower()[0] for c in text) for text in (answer, label))
    start = _shared_start(answer, label)
    return start, _shared_start(answer[start:][::-1], label[start:][::-1])


def excerpts(answer: str, label: str) -> tuple[str, str]:
    """Long values are cut alike, around the first place where they differ."""
    longest = max(len(answer), len(label))
    start = max(min(shared_ends(answer, label)[0] - LEAD_IN, longest - MOST_LETTERS), 0)
    end = start + MOST_LETTERS

    def cut(text: str) -> str:
        return "…" * (start > 0) + text[start:end] + "…" * (len(text) > end)

    return cut(answer), cut(label)


def _amount(text: str) -> Decimal | None:
    """A lone mark is a decimal one, whether it is a point or a comma."""
    if not (text[-1:].isdigit() and (found := AMOUNT.fullmatch(text))):
        return None
    whole, fraction = found.groups("0")
    if not found[2] and len(parts := re.split("[.,]", whole)) == 2:
        whole, fraction = parts
    return Decimal(f"{re.sub(r'[^0-9-]', '', whole)}.{fraction}")


def _one_apart(shorter: str, longer: str) -> bool:
    if len(longer) < FEWEST_LETTERS or len(longer) - len(shorter) > 1:
        return False
    at = _shared_start(shorter, longer)
    return shorter[at + (len(shorter) == len(longer)) :] == longer[at + 1 :]


def differs_by(answer: str, label: str) -> str:
    """The slightest kind of difference that explains it."""
    if answer == label:
        return IDENTICAL
    shorter, longer = sorted((compared_as(answer, "loose"), compared_as(label, "loose")), key=len)
    if shorter == longer:
        return SPELLING
    # A currency that both have must not hide that they are amounts.
    parts = [found for each in (shorter, longer) if (found := AROUND_AMOUNT.fullmatch(each))]
    dressed = len({(each[1], each[3]) for each in parts}) == 1
    amounts = [_amount(each[2] if dressed else each[0]) for each in parts]
    bare = NO_LETTER.sub("", shorter)
    alike = bool(bare) and bare == NO_LETTER.sub("", longer)
    if None not in amounts:
        # 1,234 is 1234 in some countries, but 14.20 is 1420 in none.
        if amounts[0] == amounts[1] or (alike and amounts[0] == 1000 * (amounts[1] or 0)):
            return "number format"
    elif alike and DIGITS.findall(shorter) == DIGITS.findall(longer):
        return "punctuation"
    return ONE_CHARACTER if _one_apart(shorter, longer) else FAR


def _kind(name: str, found: list[tuple[str, str, str]]) -> Kind:
    """Its examples are of different fields, as far as there are any."""
    one_a_field = {each[0]: each for each in found}.values()
    shown = [*dict.fromkeys([*one_a_field, *found])][:MOST_EXAMPLES]
    return Kind(name, len(found), [Example(field, *excerpts(*both)) for field, *both in shown])


def _counted(data: Dataset, which: Bools, match: Match, right: bool) -> Counted:
    every = np.flatnonzero(which)
    drawn = np.random.default_rng(0).choice(every, min(len(every), MOST_EXAMINED), replace=False)
    rows = np.sort(drawn)
    fields = [data.signature.classes[int(index)] for index in data.scores[rows, 0]]
    answers, labels = (data.rows[n].take(rows).to_pylist() for n in ("_value", "_true_value"))
    kinds: dict[str, list[tuple[str, str, str]]] = {}
    for each in zip(fields, answers, labels, strict=True):
        kinds.setdefault(differs_by(*each[1:]), []).append(each)
    pairs = zip(answers, labels, strict=True) if data.signature.judged else ()
    overruled = sum(is_same_text(*pair, match) != right for pair in pairs)
    found = sorted((_kind(*each) for each in kinds.items()), key=lambda kind: -kind.count)
    return Counted(len(every), len(rows), overruled, found)


def near_misses(data: Dataset, wrong: Bools) -> NearMisses | None:
    """None unless the answers are free text."""
    if not ((stated := data.signature.stated) and stated.fields):
        return None
    known = flags(data.rows["_true_value"].is_valid())
    return NearMisses(
        judged=data.signature.judged,
        wrong=_counted(data, known & wrong, stated.match, right=False),
        right=_counted(data, known & ~wrong, stated.match, right=True),
    )
