"""What counts as a right value, with the near misses on either side of that rule."""

import re
from dataclasses import dataclass

from demur.evaluation.findings import Findings
from demur.evaluation.near_misses import (
    FAR,
    IDENTICAL,
    ONE_CHARACTER,
    SPELLING,
    Counted,
    Example,
    Kind,
    excerpts,
    shared_ends,
)
from demur.policy.wrong import EMPTY
from demur.reporting.grid import Grid

RULES = {
    "loose": "equals its label but for case, spaces and Unicode form",
    "exact": "equals its label exactly",
}
OWN_JUDGEMENT = "give your own judgement of each value, true or false, in a column `correct`"
HIDDEN_SPACE = re.compile(r"\A +| +\Z| {2,}")


def compared(answer: str, label: str) -> list[tuple[str, str, str]]:
    """Each in three pieces, of which the middle one differs. Nothing in them is invisible."""
    start, end = shared_ends(answer, label)

    def pieces(text: str) -> tuple[str, str, str]:
        # Marking a space keeps the length, so it is done on the whole.
        text, stop = HIDDEN_SPACE.sub(lambda spaces: "␣" * len(spaces[0]), text), len(text) - end
        parts = text[:start], re.sub(r"\A | \Z", "␣", text[start:stop]), text[stop:]
        a, b, c = ("".join(x if x.isprintable() else ascii(x)[1:-1] for x in p) for p in parts)
        return a, b if text else EMPTY, c

    return [pieces(answer), pieces(label)]


def visible(example: Example) -> list[str]:
    return [*map("".join, compared(example.predicted, example.label))]


def mistaken(answer: str, label: str | None) -> list[tuple[str, str, str]]:
    """Of whole values. A row that the study only judged has no label."""
    return compared(*excerpts(answer, answer if label is None else label))


@dataclass(frozen=True)
class Side:
    """The values that were counted `verdict`, and the `kinds` of them that are worth a look."""

    verdict: str
    counted: Counted
    kinds: list[Kind]

    @property
    def share(self) -> float:
        return sum(kind.count for kind in self.kinds) / self.counted.examined

    @property
    def whole(self) -> str:
        total, examined = self.counted.total, self.counted.examined
        sample = f"a sample of {examined:,} of " * (examined < total)
        return f"{sample}the {total:,} counted {self.verdict}"


@dataclass(frozen=True)
class Matching:
    rule: str
    findings: list[str]
    sides: list[Side]

    @property
    def examples(self) -> list[str]:
        """Lines for a terminal, with the shortest example of each kind."""
        lines = []
        for side in self.sides:
            for kind in side.kinds:
                one = min(kind.examples, key=lambda each: len(each.predicted + each.label))
                share = f"{kind.count / side.counted.examined:.1%}"
                lines.append([side.verdict, kind.differs_by, share, *visible(one)])
        headings = ["counted", "differs by", "share", "example answer", "its label"]
        return [Grid.of(headings, lines).as_text()] if lines else []


def _overruled(wrong: Counted, right: Counted) -> str:
    counts = [round(c.total * c.overruled / max(c.examined, 1)) for c in (right, wrong)]
    about = "about " * any(c.examined < c.total for c in (right, wrong))
    return (
        f"`correct` differs from that rule on {about}{sum(counts):,} of the "
        f"{wrong.total + right.total:,} that have a label: it calls {counts[0]:,} right that the "
        f"rule calls wrong, and {counts[1]:,} the other way."
    ) + " The counts are from a sample." * bool(about)


def matching(found: Findings) -> Matching | None:
    if not ((near := found.audit.near_misses) and (stated := found.bundle.contract.stated)):
        return None
    rule = f"it {RULES[stated.match]} (`inputs.match={stated.match}`)"
    if not near.wrong.total + near.right.total:
        return Matching("A value is right if the column `correct` says so.", [], [])
    first = "the column `correct` says so or, where that is blank, if " * near.judged
    rule = f"A value is right if {first}{rule}."
    wrong = Side("wrong", near.wrong, [k for k in near.wrong.kinds if k.differs_by != FAR])
    right = Side("right", near.right, [k for k in near.right.kinds if k.differs_by != IDENTICAL])
    lines, fields = [], f"Among the {found.audit.scored} fields,"
    if near.judged:
        lines.append(f"{fields} {_overruled(near.wrong, near.right)}")
    if wrong.kinds:
        said = f"{fields} {wrong.share:.1%} of {wrong.whole} are near misses."
        if written := [kind for kind in wrong.kinds if kind.differs_by != ONE_CHARACTER]:
            share = Side("wrong", near.wrong, written).share
            said += f" {share:.1%} differ only in how they are written." * (written != wrong.kinds)
        if written and not near.judged:
            spelt = any(kind.differs_by == SPELLING for kind in wrong.kinds)
            said += " To let case and spaces pass, set `inputs.match=loose`." * spelt
            said += f" To let {'other' if spelt else 'such'} near misses pass, {OWN_JUDGEMENT}."
        lines.append(said)
    if right.kinds:
        said = f"{fields} {right.share:.1%} of {right.whole} are not identical to their label."
        lines.append(said + " To count those wrong, set `inputs.match=exact`." * (not near.judged))
    return Matching(rule, lines, [side for side in (wrong, right) if side.kinds])
