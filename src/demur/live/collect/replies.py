"""Reviewers' answers, from a filled queue or from one of Label Studio's exports."""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from demur.errors import InputError, listing
from demur.inputs.labels import value_of
from demur.inputs.table import read_table
from demur.live.collect.given import KEYS, Given
from demur.live.collect.label_studio import from_csv, from_json, is_export
from demur.live.decide.batch_folder import DecidedBatch, item
from demur.live.decide.label_studio import choice
from demur.serving.reading import Columns, plain
from demur.statistics.splitting import composed

NO_ANSWER = ("unsure", "not_sure", "unclear", "unreadable", "?")
MOST_LISTED = 30


@dataclass(frozen=True)
class Reply:
    """Each answered image's class, or None for unsure, and what must be settled first."""

    labels: dict[str, str | None]
    problems: list[str]


def _from_table(path: Path) -> Iterator[Given]:
    table = read_table(path, ["label"], Columns())
    if table.faults:
        table.refuse_faults()
    if is_export(table):
        yield from from_csv(table)
        return
    if not {"item", "image"} & table.columns.keys():
        raise InputError(f"{path} has no column 'image' or 'item'. Keep the queue's columns.")
    blank = [""] * len(table)
    columns = [table.text(key).to_pylist() if key in table.columns else blank for key in KEYS]
    for number, *cells in zip(table.numbers.tolist(), *columns, strict=True):
        yield Given(f"row {number}", *cells)


def _as_saved(written: str, own: str) -> bool:
    """Whether a spreadsheet could have made `written` of `own`, as it makes 7 of 007."""
    written, own = composed(written), composed(own)
    if written in ("", own, f"'{own}") or written.casefold() == own.casefold():
        return True
    try:
        tolerance = 1e-2 if "e+" in written.lower() else 1e-14
        return math.isclose(float(written.replace(",", ".")), float(own), rel_tol=tolerance)
    except ValueError:
        return all(re.fullmatch(r"\d+([-/.:]\d+)+( [\d:]+)?", text) for text in (written, own))


def _as_typed(name: str) -> str:
    """Without the control characters, which nobody can see or type."""
    return plain(re.sub(r"[\x00-\x1f\x7f]", "", name))


def _class_of(label: str, classes: Sequence[str]) -> str | None:
    """By name alone, since a reviewer knows of no index. It must fit just one class."""
    for spell in (str, choice, plain, _as_typed, value_of):
        for text in (label, label.removeprefix("'")):
            fitting = [name for name in classes if spell(name) == spell(text) not in (None, "")]
            if len(fitting) == 1:
                return fitting[0]
    return None


class _Queue:
    def __init__(self, batch: DecidedBatch) -> None:
        self.images, self._ids = batch.column("image"), batch.column("receipt_id")
        rows = batch.queued.nonzero()[0].tolist()
        self._by_item = {item(batch.label.id, row): row for row in rows}
        spellings = (lambda name: composed(f"'{name}"), composed, str)
        self._by_image = {spell(self.images[row]): row for spell in spellings for row in rows}

    def rows(self, given: Given) -> list[int] | None:
        """None unless all the ids agree with one place in this queue."""
        named = [self._by_item.get(each) for each in given.item.split()]
        image = given.image.replace("\\", "/")
        found = named or [self._by_image.get(image, self._by_image.get(composed(image)))]
        rows = [row for row in found if row is not None]
        if len(rows) < len(found) or not _as_saved(given.receipt_id, self._ids[rows[0]]):
            return None
        return rows if not named or _as_saved(given.image, self.images[rows[0]]) else None


def read_reply(path: Path, batch: DecidedBatch) -> Reply:
    queue, classes, reply = _Queue(batch), batch.bundle.contract.classes, Reply({}, [])
    places: dict[str, str] = {}
    class_of = cache(lambda label: _class_of(label, classes))
    for given in from_json(path) if path.suffix.lower() == ".json" else _from_table(path):
        label = class_of(given.label)
        if (rows := queue.rows(given)) is None:
            what = f"{given.image or given.item!r:.80} of the receipt {given.receipt_id!r}"
            reply.problems.append(f"{given.place}: {what} is not in this batch's queue")
        elif given.label and label is None and plain(given.label) not in NO_ANSWER:
            known = f"{listing(classes, 12)} or 'unsure'"
            reply.problems.append(f"{given.place}: the label {given.label!r:.80} is not {known}")
        elif given.label:
            for image in queue.images[rows]:
                earlier = reply.labels.get(image)
                if label and earlier and earlier != label:
                    clash = f"{label!r}, but {places[image]} has {earlier!r}"
                    reply.problems.append(f"{given.place}: {image!r} is labelled {clash}")
                elif not earlier:
                    reply.labels[image], places[image] = label, given.place
    return reply


def refuse_unsettled(path: Path, problems: Sequence[str]) -> None:
    if problems:
        more = [f"and {len(problems) - MOST_LISTED:,} more"] * (len(problems) > MOST_LISTED)
        lines = "".join(f"\n  {line}" for line in [*problems[:MOST_LISTED], *more])
        raise InputError(f"{path}: nothing was written. Settle these, and collect again:{lines}")
