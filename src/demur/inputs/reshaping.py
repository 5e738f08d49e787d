"""Whether a cell may be what a spreadsheet made of another text, as it makes 7 of 007."""

import math
import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from demur.inputs.spreadsheet import FAILED, MONTH, MONTHS
from demur.inputs.table import Table
from demur.statistics.arrays import Ints

NUMBER = re.compile(
    r"(?P<sign>[-+(]?)(?P<before>[$€£¥]? ?)(?P<whole>\d{1,3}(?:[,. ]\d{3})+|\d*)"
    r"(?:(?P<mark>[.,])(?P<decimals>\d*))?(?P<power>[eE][-+]?\d+)?(?P<after> ?[%€$]?)\)?"
)
# How a spreadsheet writes a number, and numbers that it would not have left as they are.
BARE = re.compile(r"-?(0|[1-9]\d*)([.,]\d*[1-9])?|-?\d+[.,]\d\d%")
PADDED = re.compile(r"-?(0\d+|\d*[.,]\d*0)")
SCIENTIFIC = re.compile(r"-?\d([.,]\d+)?[eE][-+]\d\d+")
SERIAL = re.compile(r"[2-6]\d{4}([.,]\d+)?|0[.,]\d{3,}")
SUM = re.compile(r"[=+-][\d .()]+([-+*/][\d .()]+)*")
PART = rf"(?:\d{{1,4}}|{MONTH})"
DAY = rf"{PART}(?P<by>[-/.])(?:{PART}(?P=by){PART}|(?<!\.){PART})"
DAY += rf"|(?=.*{MONTH}){PART}(?:[.,]? {PART}){{1,2}}"
TIME = r"(?P<hour>\d\d?):(?P<minute>\d\d)(?P<second>:\d\d)?(?P<half> ?[ap]m)?"
MOMENT = re.compile(rf"(?P<day>{DAY})?(?:(?:^|[ T]){TIME})?", re.IGNORECASE)
# No spreadsheet writes a month so.
CAPITALS = re.compile(r"[A-Z]{3}")
LONGEST, MOST_LOOKED_AT = 60, 5000
# So many reshaped labels show that a column was not kept as text, whatever else has survived.
SEVERAL = 3
# The share of a model's wrong values that may look reshaped by its own slips.
SLIPS = 0.01
# The share of a field's numbers or dates whose form shows that a cell has lost it: in any file,
# and in one that a spreadsheet is known to have been at.
USUAL, OCCASIONAL = 0.8, 0.1


@dataclass(frozen=True)
class Form:
    """How a number or a date is written, whatever its digits.

    A number has its `decimals`, and the `width` of its whole part. A date has its `pattern`.
    """

    mark: str = ""
    decimals: int = 0
    width: int = 0
    padded: bool = False
    dressed: bool = False
    pattern: str = ""
    short: bool = False


def _number(text: str) -> re.Match[str] | None:
    found = NUMBER.fullmatch(text) if len(text) <= LONGEST else None
    return found if found and (found["whole"] or found["decimals"]) else None


def _moment(text: str) -> re.Match[str] | None:
    return MOMENT.fullmatch(text) if len(text) <= LONGEST and re.search(r"\d", text) else None


def form_of(text: str) -> Form | None:
    if number := _number(text):
        whole, decimals = number["whole"], number["decimals"] or ""
        dressed = bool(number["before"] or number["after"] or not f"0{whole}".isdigit())
        padded = len(whole) > 1 and whole[0] == "0"
        return Form(number["mark"] or "", len(decimals), len(whole), padded, dressed)
    if moment := _moment(text):
        parts = re.findall(r"\d+", moment["day"] or moment["hour"])
        pattern = re.sub(r"[a-z]+", "a", re.sub(r"\d\d?", "9", text.lower()))
        padded, short = any(part[0] == "0" for part in parts), min(map(len, parts), default=0) == 1
        return Form(padded=padded, pattern=pattern, short=short)
    return None


def _amounts(number: re.Match[str]) -> list[float]:
    """1,234 is one number in one country, and another in the next."""
    whole, sign = number["whole"], "-" * (number["sign"] in ("-", "("))
    digits = [f"0{re.sub('[,. ]', '', whole)}.{number['decimals'] or ''}"]
    digits += [re.sub("[, ]", ".", whole)] * (
        not number["mark"] and len(re.findall(r"\D", whole)) == 1
    )
    found = [float(f"{sign}{each}{number['power'] or ''}") for each in digits]
    return found + [each / 100 for each in found if "%" in number["after"]]


def _day(text: str) -> Counter[int]:
    """Its numbers in any order, since countries differ in that."""
    parts = re.findall(rf"\d+|{MONTH}", text.lower())
    return Counter(int(p) % 100 if p.isdigit() else MONTHS.index(p[:3]) + 1 for p in parts)


def _same_moment(cell: re.Match[str], text: re.Match[str], typed: bool) -> bool:
    """A spreadsheet may add the year, or drop the seconds."""
    if cell["day"] != text["day"]:
        day = cell["day"] or ""
        rewritten = typed or "/" in day or form_of(cell[0]) != form_of(text[0])
        years = {*re.findall(r"\d{4}", f"{day} {text['day']}")}
        return rewritten and bool(text["day"]) and len(years) < 2 and _day(text["day"]) <= _day(day)
    times = [(int(each["hour"] or 0) % 12, each["minute"] or "00") for each in (cell, text)]
    forms = [
        (len(each["hour"] or ""), bool(each["second"]), len(each["half"] or ""))
        for each in (cell, text)
    ]
    return times[0] == times[1] and forms[0] != forms[1]


def is_mangled(cell: str) -> bool:
    """Whatever was typed, it was hardly this."""
    return bool(FAILED.fullmatch(cell) or SCIENTIFIC.fullmatch(cell))


def is_made_of(cell: str, text: str, *, typed: bool = False) -> bool:
    """Of two texts that differ. Only a cell that is `typed` as a number loses a currency sign."""
    if is_mangled(cell) or cell == f"={text}" or cell == text.upper() in ("TRUE", "FALSE"):
        return True
    if BARE.fullmatch(cell) and (made := _number(cell)):
        if number := _number(text):
            plainer = number["before"] or cell == text.replace(",", ".")
            # A spreadsheet keeps 15 digits, so only a longer number is rounded.
            close = 1e-14 if len(cell) > 15 and cell.endswith("0") else 0
            pairs = ((one, other) for one in _amounts(made) for other in _amounts(number))
            same = any(math.isclose(*pair, rel_tol=close or 1e-16) for pair in pairs)
            if same and (typed or not plainer):
                return True
        elif SUM.fullmatch(text) and (typed or not made["mark"]):
            return True
        return bool(SERIAL.fullmatch(cell) and _moment(text))
    if not (moment := _moment(cell)) or CAPITALS.search(cell):
        return False
    # To some spreadsheets 14.05 is a day in May.
    if other := _moment(text):
        return _same_moment(moment, other, typed)
    return bool(re.fullmatch(r"\d\d?\.\d\d?", text) and _day(text) <= _day(moment["day"] or ""))


def rewritten_labels(table: Table, wrong: Ints, *, beyond_slips: bool = False) -> list[str]:
    """What to say if a spreadsheet may be why these rows of fields are wrong.

    A model drops a zero or adds one too, so only so many of them are `beyond_slips`.
    """
    if "label" not in table.columns:
        return []
    drawn = np.random.default_rng(0).permutation(wrong)[:MOST_LOOKED_AT]
    names = filter(table.columns.__contains__, ("label", "predicted", "correct"))
    part = table.only(np.sort(drawn), *names)
    cells = zip(*(part.text(name).to_pylist() for name in part.columns), strict=True)
    made = [(a, b) for a, b, *judged in cells if not any(judged) and is_made_of(a, b)]
    if not made or (beyond_slips and len(made) < max(SEVERAL, SLIPS * len(drawn))):
        return []
    count = f"{'about ' * (len(drawn) < len(wrong))}{len(made) * len(wrong) // len(drawn):,}"
    return [
        f"A spreadsheet may have rewritten {count} of the labels, such as "
        f"{made[0][0]!r:.60} for {made[0][1]!r:.60}, and those count as wrong. Store the "
        "labels as text, or give your own judgement in a column `correct`."
    ]


def _is_intact(cell: str, own: Form, model: str) -> bool:
    """Whether a date has a form that no spreadsheet gives, or the one that the model saw."""
    seen = form_of(model)
    alike = bool(seen and seen.pattern and not _has_lost(cell, own, seen, False))
    # Or the model has dropped or misread one character.
    alike |= any(
        cell[:at] + cell[at + 1 :] in (model, model[:at] + model[at + 1 :])
        for at in range(len(cell))
    )
    return bool(CAPITALS.search(cell)) or (alike and not own.short)


def _has_lost(cell: str, own: Form, usual: Form, typed: bool) -> bool:
    """Whether a value of the `usual` form would come out in the cell's `own`."""
    if own.pattern:
        padding = (own.short and not usual.short) or (own.padded and usual.short)
        return own.pattern != usual.pattern or padding
    if not BARE.fullmatch(cell):
        return False
    if usual.pattern:
        return bool(SERIAL.fullmatch(cell))
    other_mark = bool(own.mark and usual.mark) and own.mark != usual.mark
    zeros = usual.padded and own.width < usual.width
    return own.decimals < usual.decimals or other_mark or zeros or (typed and usual.dressed)


class Habit:
    """The forms of one field's numbers and dates, as the model read them in a batch.

    They show what a cell has lost even where the model's own value is wrong.
    """

    def __init__(self, values: Iterable[str]) -> None:
        counted = Counter(filter(None, values))
        forms = [(form, count) for text, count in counted.items() if (form := form_of(text))]
        # 120 is padded too where its neighbours are 007 and 045.
        widths = {form.width for form, _ in forms if form.padded and form.width}
        self._forms, self._values = Counter[Form](), counted.total()
        for form, count in forms:
            self._forms[replace(form, padded=True) if form.width in widths else form] += count

    def example(self, cell: str) -> str:
        """A made-up value of this cell's kind, or for a bare number, of the field's."""
        usual = (form for form, _ in self._forms.most_common(1))
        kinds = (form for form in (form_of(cell), *usual) if form and (form.pattern or form.mark))
        return next(("01/02/2003" if form.pattern else "1.50" for form in kinds), "007")

    def misses(self, cell: str, model: str, *, typed: bool, suspect: bool) -> bool:
        if not (own := form_of(cell)) or (own.pattern and _is_intact(cell, own, model)):
            return False
        lost = sum(n for form, n in self._forms.items() if _has_lost(cell, own, form, typed))
        if suspect:
            # The model's comma for a point is a common slip, and a CSV would have kept it.
            beside = form_of(model if typed else model.replace(",", "."))
            return lost > OCCASIONAL * self._values or bool(
                beside and _has_lost(cell, own, beside, typed)
            )
        return lost > max(USUAL * self._forms.total(), self._values / 2)
