"""New answers beside those that a batch has: which are first, second, repeats or corrections."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from pathlib import Path

import numpy as np

from demur.live.collect.answers import Answer, ReviewAnswers, ReviewedBatch, Same, Standing
from demur.live.collect.chance import are_corrections, only_by_chance
from demur.live.collect.replies import Replies, Reply
from demur.live.collect.sample import disagreeing
from demur.live.decide.batch_folder import DecidedBatch, item
from demur.policy.wrong import compared_as
from demur.serving.reading import plain

SETTLE = "keep one, or in Label Studio mark one as the ground truth"


class Effect(Enum):
    """What an answer did."""

    NOTHING = auto()
    FIRST = auto()
    SECOND = auto()
    CORRECTED = auto()
    WITHDRAWN = auto()
    SETTLED = auto()
    OUTDATED = auto()
    UNWANTED = auto()
    SAME_PERSON = auto()
    UNSURE_SECOND = auto()
    CLASH = auto()


@dataclass(frozen=True)
class Merged:
    """`items` are those that were answered. The other sets hold rows.

    Only the labels of the `changed`, and of the `insisted` under --correct, may replace the
    study's. The `respelt` have another of the study's own labels than before, and the `fresh` a
    new answer to the queue.
    """

    reviewed: ReviewedBatch
    effects: Counter[Effect] = field(default_factory=Counter)
    problems: list[str] = field(default_factory=list)
    items: set[str] = field(default_factory=set)
    changed: set[int] = field(default_factory=set)
    insisted: set[int] = field(default_factory=set)
    respelt: set[int] = field(default_factory=set)
    fresh: set[int] = field(default_factory=set)


def _same_person(one: Answer, other: Answer) -> bool:
    """Unnamed reviewers count as different people."""
    return bool(one.reviewer) and plain(one.reviewer) == plain(other.reviewer)


def _on_recheck(new: Answer, earlier: Sequence[Answer], standing: Standing | None) -> Effect:
    if not standing or standing.awaits != "recheck":
        return Effect.UNWANTED
    if new.label is None:
        return Effect.UNSURE_SECOND
    gave_one = any(_same_person(new, each) for each in earlier if each.is_sure)
    return Effect.SAME_PERSON if gave_one else Effect.SECOND


def effect_of(
    new: Answer,
    earlier: Sequence[Answer],
    standing: Standing | None,
    correct: bool,
    copy: bool,
    same: Same,
) -> Effect:
    """`new.kind` says whether it answers the queue or a recheck.

    Exports repeat old answers, and those must not undo a second opinion even under `correct`. So
    they count only if given under another name, in a file that is no `copy` of an earlier one.
    """
    if new.kind == "second" and not (standing and standing.second):
        return _on_recheck(new, earlier, standing)
    if standing is None:
        return Effect.FIRST
    present, alike = standing.present, [each for each in earlier if each.says_as(new, same)]
    own = [each for each in alike if each.kind == new.kind]
    repeated = bool(own) and (copy or any(plain(new.reviewer) == plain(e.reviewer) for e in own))
    insists = correct and not (standing.second and repeated)
    if new.says_as(present, same):
        if insists and standing.awaits == "lead":
            return Effect.SETTLED
        respelt = insists and not repeated and not new.says_as(present)
        return Effect.CORRECTED if respelt else Effect.NOTHING
    if present.label is None and not standing.second and not (alike and not correct):
        return Effect.FIRST
    if insists:
        changed = Effect.SETTLED if standing.awaits == "lead" else Effect.CORRECTED
        return changed if new.is_sure else Effect.WITHDRAWN
    if new.kind == "second" and (own or new.label is None):
        return Effect.NOTHING
    return Effect.OUTDATED if alike else Effect.CLASH


RECORDED = {Effect.FIRST, Effect.SECOND, Effect.CORRECTED, Effect.WITHDRAWN, Effect.SETTLED}


def _where(reply: Reply) -> str:
    reviewer = reply.answer.reviewer
    return f"{reply.place} ({reviewer!r:.60})" if reviewer else reply.place


def _merge_round(
    before: ReviewedBatch, replies: Sequence[Reply], correct: bool, merged: Merged
) -> ReviewedBatch:
    """The answers to the queue, or those to the recheck."""
    batch, recorded, standings = before.batch, before.answers, before.standings
    keys, same, chosen = batch.keys, batch.same, dict[int, tuple[Reply, Effect]]()
    copies = {
        reply.file
        for reply in replies
        if (was := standings.get(reply.row))
        and (was.awaits != "lead" and was.present.kind != "ruling")
        and reply.answer.says_as(was.present, same)
    }
    for reply in replies:
        row, new, was = reply.row, reply.answer, standings.get(reply.row)
        effect = effect_of(new, recorded.of(keys[row]), was, correct, reply.file in copies, same)
        if reply.settles and was and was.awaits == "lead" and new.is_sure:
            effect = Effect.SETTLED
            if not correct:
                merged.problems.append(f"{reply.file} settles disputes; add --correct to do that")
        if correct:
            merged.insisted.add(row)
        merged.items.add(item(batch.label.id, row, recheck=new.kind == "second"))
        rival = chosen[row][0] if row in chosen else None
        if effect == Effect.CLASH and was:
            said = (was.second if new.kind == "second" else None) or was.present
            merged.problems.append(
                f"{_where(reply)}: {batch.described(row)} was collected as {said.shown!r} and "
                f"is now {new.shown!r}; add --correct if that is meant"
            )
        elif effect not in RECORDED:
            merged.effects[effect] += 1
        elif rival is None or (new.is_sure and not rival.answer.is_sure):
            chosen[row] = reply, effect
        elif new.is_sure and not new.says_as(rival.answer, same):
            merged.problems.append(
                f"{_where(reply)}: {batch.described(row)} is labelled {new.shown!r}, but "
                f"{_where(rival)} has {rival.answer.shown!r}; {SETTLE}"
            )
    history = {}
    for row, (reply, effect) in chosen.items():
        ruling = row in standings and standings[row].second
        answer = replace(reply.answer, kind="ruling") if ruling else reply.answer
        history[keys[row]] = [*recorded.of(keys[row]), answer]
        merged.effects[effect] += 1
        if effect != Effect.SECOND and row in standings:
            merged.respelt.update(
                [row] * (answer.study_label != standings[row].present.study_label)
            )
        merged.fresh.update([row] * (answer.kind == "first"))
    if not history:
        return before
    checked = before.checked
    present = {
        keys[r]: Standing.of(history[keys[r]], checked[r], same).present.label for r in chosen
    }
    labels = dict(sorted((recorded.labels | present).items()))
    answers: ReviewAnswers = replace(recorded, labels=labels, history=recorded.history | history)
    return ReviewedBatch(batch, answers)


def come_apart(merges: Sequence[Merged], replies: Replies) -> Iterator[str]:
    """Each file is tested whole, whichever batches it holds, and only if it says something new."""
    pairs, new = defaultdict[Path, dict[object, tuple[str, str, float]]](dict), set[Path]()
    of_fields = set[Path]()
    for merged in merges:
        batch = merged.reviewed.batch
        predicted, confidence = batch.column("predicted"), batch.column("confidence")
        classes = {*batch.bundle.contract.classes}
        for reply in replies.of_batch.get(batch.label.id, []):
            row, label = reply.row, reply.answer.label
            new.update([reply.file] * (row in merged.fresh))
            if reply.answer.kind != "first" or label is None or predicted[row] is None:
                continue
            if batch.has_fields:  # unlike a receipt's photos, each has a value of its own
                typed, read = (compared_as(each, "loose") for each in (label, predicted[row]))
                pairs[reply.file][batch.label.id, row] = typed, read, confidence[row]
                of_fields.add(reply.file)
            elif label in classes:
                receipt = batch.label.id, batch.receipt[row]
                pairs[reply.file][receipt] = label, predicted[row], confidence[row]
    for file in sorted(new & pairs.keys()):
        given, said, sure = zip(*pairs[file].values(), strict=True)
        labels, model = np.split(np.unique([*given, *said], return_inverse=True)[1], 2)
        by_chance = only_by_chance(labels, model, np.array(sure))
        if by_chance and not (file in of_fields and are_corrections(given, said)):
            noun = "fields" if file in of_fields else "receipts"
            yield (
                f"the answers in {file} agree with the model only by chance "
                f"({int((labels == model).sum()):,} of {len(labels):,} {noun}). Was the "
                "column 'label' sorted by itself? Undo that, or add --insist if the answers are "
                "right"
            )


def merge(batch: DecidedBatch, replies: Sequence[Reply], correct: bool) -> Merged:
    """Nothing is written."""
    merged = Merged(reviewed := ReviewedBatch(batch, ReviewAnswers.load(batch)))
    for kind in ("first", "second"):
        own = [reply for reply in replies if reply.answer.kind == kind]
        reviewed = _merge_round(reviewed, own, correct, merged)
    before = merged.reviewed.standings
    merged.changed.update(
        row
        for row, now in reviewed.standings.items()
        if row not in before or not now.present.says_as(before[row].present)
    )
    merged.problems.extend(disagreeing(batch, reviewed.label))
    return replace(merged, reviewed=reviewed)
