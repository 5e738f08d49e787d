"""What `demur decide --out` and `demur collect` print."""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from demur.errors import listing
from demur.live.collect.answers import NO_ANSWER, UNSURE, ReviewedBatch
from demur.live.collect.collecting import Collected
from demur.live.collect.final import DISPUTES, LABELS, RECHECK_TASKS, RECHECKS
from demur.live.collect.merging import Effect
from demur.live.collect.sample import Uneven
from demur.live.decide.batch_folder import DecidedBatch
from demur.live.decide.queue import Place
from demur.live.decide.sheets import CONFIRM
from demur.policy.wrong import EMPTY
from demur.reporting.text import Words, counted, shown
from demur.statistics.arrays import Bools
from demur.statistics.staffing import work_like

NO_SAMPLE = (
    "This policy draws no fair sample, so no answer can join the study or measure live risk. To "
    "get one, put `spot_check_share: 0.02` under policy in params.yaml, rerun and promote."
)
NO_PROJECT = (
    "No study grew, since this folder is not a demur project. The answers are kept with the batch, "
    "for its final labels and for `monitor`. To add the fair sample to a study, collect them again "
    "from your project's folder. `demur init` makes a project from your labelled receipts."
)
TYPING = (
    "In a spreadsheet, format `label` as Text before typing, so that 007 and 14.20 stay as they "
    f"are. Where a value is shown and right, an x under `{CONFIRM}` will do. Write {EMPTY} for an "
    "empty value."
)
KINDS = {"decision": "with the decision", "source": "from the source", "predicted": "answered"}
EFFECTS = {
    Effect.SECOND: "Second opinions recorded: {}.",
    Effect.CORRECTED: "Answers replaced by another {answer}: {}.",
    Effect.WITHDRAWN: "Answers replaced by `unsure`, and so pending again: {}.",
    Effect.SETTLED: "Disputes settled: {}.",
    Effect.OUTDATED: "Answers passed over, since later ones have replaced them: {}. To bring one "
    "back, collect its row by itself with --correct and your own name as --reviewer.",
    Effect.UNWANTED: "Rechecks passed over, since no second opinion is wanted there: {}.",
    Effect.SAME_PERSON: "Warning: Rechecks by the person who gave the first answer: {}. Those "
    "are no second opinions, so give them to somebody else.",
    Effect.UNSURE_SECOND: "Rechecks answered `unsure`, which are still wanted: {}.",
}
MOST_NAMED = 10


def _words(batch: DecidedBatch) -> Words:
    return Words.of(batch.bundle.contract)


def _capacity(batch: DecidedBatch) -> Iterator[str]:
    if not (capacity := batch.label.capacity):
        return
    place, words, past = batch.column("place"), _words(batch), batch.bundle.baseline
    unit = words.unit(batch.bundle.policy.unit)
    work = batch.units(batch.queued & (place != Place.WAITING))
    yield f"The day's work is {counted(work, unit)}, for a capacity of {capacity.units:,}."
    if work > capacity.units:
        yield "Warning: The fair sample, rejects and holds are always done, and they pass it."
    if waiting := batch.units(place == Place.WAITING):
        yield f"{counted(waiting, unit)} to review will wait, at the end of the queue."
    if (over := place == Place.OVERFLOW).any():
        confidence = batch.column("confidence")[over]
        errors = (past.chance_of_error(confidence) if past else 1 - confidence).sum()
        yield (
            f"{counted(batch.units(over), unit)} to review did not fit, and took the model's "
            f"answer. Expect about {errors:,.1f} more wrong labels among their "
            f"{counted(len(confidence), words.row)}. No error budget covers those."
        )


def _final_labels(reviewed: ReviewedBatch) -> str:
    by, unsure = Counter(reviewed.by.tolist()), int((reviewed.label == UNSURE).sum())
    row = _words(reviewed.batch).row
    sources = {"model": "by the model", "reviewer": "by reviewers", "overflow": "by overflow"}
    given = "".join(f"{by[name]:,} {words}, " for name, words in sources.items() if by[name])
    return (
        f"Final labels of the {row}s, in {reviewed.batch.folder / LABELS}: {given}"
        f"{by['pending']:,} pending{f' (of which {unsure:,} unsure)' * bool(unsure)}."
    )


def decided_text(reviewed: ReviewedBatch, new: bool) -> str:
    batch = reviewed.batch
    policy, past, folder = batch.bundle.policy, batch.bundle.baseline, batch.folder
    decision, sizes, most = batch.column("decision"), np.bincount(batch.receipt), policy.max_images
    lines = [] if new else [f"{folder} holds this batch already, and was left as it is."]
    if not len(sizes):
        return "\n".join([*lines, f"The day has no receipts, so {folder} is an empty batch."])
    queued, sample, spare = (
        batch.queued,
        batch.column("sample"),
        batch.column("place") == Place.SPARE,
    )
    parts = (queued, queued & (decision != "accept"), decision == "reject", spare)
    row, unit = _words(batch).row, _words(batch).unit(policy.unit)
    total, held, rejects, extra = map(batch.units, parts)
    lines.append(
        f"Decided {counted(len(sizes), 'receipt')} with {counted(len(decision), row)}. The "
        f"queue holds {counted(total, unit)}: {held - rejects:,} to review, {rejects:,} "
        f"rejected, {f'{extra:,} next most doubtful to fill spare capacity, ' * bool(extra)}and "
        f"{total - held - extra:,} more for the fair sample of "
        f"{counted(batch.count(sample), 'receipt')}."
    )
    if past:
        staff_for = work_like(past.overall, len(sizes), policy.spot_checks.share)
        asked = batch.units(sample | (decision != "accept"))
        work = "That is" if asked == total else f"The policy itself asks for {asked:,}, which is"
        lines.append(
            f"Warning: {work} above the {staff_for:,} to staff for in a batch of this size. "
            "Chance alone passes it narrowly on one day in twenty. `demur monitor` tells whether "
            "something has changed."
            if asked > staff_for
            else f"{work} within the {staff_for:,} to staff for in a batch of this size."
        )
    lines += _capacity(batch)
    if "picture_hash" in batch.rows.column_names:
        lost = queued & (batch.column("picture_hash") == "") & (decision != "reject")
        if names := [*map(shown, dict.fromkeys(batch.column("image")[lost]))]:
            lines.append(
                f"Warning: --images lacks {len(names):,} of the queue's: {listing(names)}."
            )
    if most and sizes.max() > most:
        name = batch.column("receipt_id")[batch.receipt == sizes.argmax()][0]
        lines.append(
            f"Warning: The receipt '{shown(name)}' has {sizes.max():,} {row}s, but `max_images` is "
            f"{most:,}, and the guarantee rests on that. Raise it, rerun and promote."
        )
    lines += [] if policy.spot_checks.share else [f"Note: {NO_SAMPLE}"]
    lines.append(_final_labels(reviewed))
    lines.append(
        f"Fill in the column `label` of {folder / 'queue.csv'}, or import "
        f"{folder / 'label-studio'} into Label Studio. Then run `demur collect`."
    )
    lines += [TYPING] * batch.has_fields
    return "\n".join(lines)


def _uneven(gap: Uneven) -> str:
    return (
        f"Warning: Answers are missing unevenly in the sample: for {gap.own.hits:,} of "
        f"{gap.own.total:,} receipts {KINDS[gap.column]} '{shown(gap.value)}', against "
        f"{gap.rest.hits:,} of {gap.rest.total:,} others. That biases the study, so have them "
        "answered and collect again."
    )


def _receipts(batch: DecidedBatch, rows: Bools) -> str:
    names = [*dict.fromkeys(batch.column("receipt_id")[rows])]
    return f"{counted(len(names), 'receipt')}: {listing([*map(shown, names)], MOST_NAMED)}"


def _still_open(reviewed: ReviewedBatch) -> Iterator[str]:
    batch, label, folder = reviewed.batch, reviewed.label, reviewed.batch.folder
    if (blank := (reviewed.by == "pending") & (label == NO_ANSWER)).any():
        yield f"Answers are missing for {_receipts(batch, blank)}."
    if (label == UNSURE).any():
        yield f"Nobody could tell {_receipts(batch, label == UNSURE)}."
    if (had := reviewed.rechecked).any():
        names = reviewed.first_reviewer
        everyone, overturned = Counter(names[had]), Counter(names[reviewed.overturned])
        each = ", ".join(
            f"{shown(name or 'unnamed')} {overturned[name]:,} of {total:,}"
            for name, total in everyone.items()
        )
        yield (
            f"Of {counted(everyone.total(), 'rechecked first answer')}, {overturned.total():,} "
            f"overturned{f' ({each})' if any(everyone) else ''}."
        )
    if wanted := int((reviewed.awaits == "recheck").sum()):
        yield (
            f"A second opinion is wanted on {counted(wanted, 'answer')} of the fair sample, where "
            "reviewer and model differ. Until then the first answer counts. Have another person "
            f"fill in {folder / RECHECKS}, or import {folder / RECHECK_TASKS}, and collect that."
        )
    if (disputed := reviewed.awaits == "lead").any():
        yield (
            f"The model and both reviewers all differ on {_receipts(batch, disputed)}. Have a lead "
            f"fill in {folder / DISPUTES}, and collect that with --correct."
        )


def collected_text(done: Collected, receipts: str | None) -> str:
    """`receipts` names the study, and outside a project there is none."""
    batch, label = done.reviewed.batch, done.reviewed.label
    places = {
        f"from the fair sample joined the study in {receipts}": done.added,
        "of those got a new id, since the study has theirs for other pictures": done.renamed,
        "from the fair sample filled in unlabelled receipts of the study": done.filled,
        "in the study had a label corrected": done.corrected,
        "left the study's labelled receipts, since an answer is now unsure": done.withdrawn,
        "from the fair sample were in the study already": done.there_already,
        "from the fair sample wait for an answer, or hold a reject": done.incomplete,
        "went nowhere, since the study has that id or picture from elsewhere": done.known,
        f"are kept for training, in {batch.folder / 'training'}": done.for_training,
    }
    first, *_, last = places
    always = (first, last) if receipts else (last,)
    row, answer = _words(batch).row, "value" if batch.has_fields else "class"
    counts = (label >= 0, label == UNSURE, (label == NO_ANSWER) & batch.queued)
    answered, unsure, blank = (int(each.sum()) for each in counts)
    lines = [
        f"Of the queue's {row}s, {answered:,} are answered, {unsure:,} unsure and "
        f"{blank:,} blank. Of its receipts:",
        *(f"  {n:,} {place}" for place, n in places.items() if n or place in always),
        *(
            text.format(f"{n:,}", answer=answer)
            for each, text in EFFECTS.items()
            if (n := done.effects[each])
        ),
        *map(_uneven, done.uneven),
    ]
    if done.restored.any():
        lines.append(
            f"Note: The study had lost, and has got back, {_receipts(batch, done.restored)}. "
            "To keep one out, answer it `unsure` and collect that with --correct."
        )
    if blank and not done.effects:
        read = f"columns `label` and `{CONFIRM}` are" if batch.has_fields else "column `label` is"
        lines.append(f"Warning: No answer was found. Only the {read} read.")
    if done.known and done.by_id_alone:
        lines.append(
            "Warning: Without pictures, nothing shows whether those that went nowhere "
            "are the study's receipts, or others under the same ids. If your ids start again, put "
            "the date in front of each, and decide the day again."
        )
    if done.unjudged:
        lines.append(
            "Warning: The study has your own judgement in its column `correct`, but `inputs.match` "
            f"alone calls {done.unjudged:,} of the new rows wrong. Judge those your own way in "
            "that column before the next run, or its figures will mix two rules."
        )
    if not receipts:
        lines.append(f"Note: {NO_PROJECT}")
    if done.apart:
        lines.append(
            f"Note: {done.apart}. So the answers are kept with the batch, for its final labels "
            "and for `monitor`, and the study is left as it is."
        )
    lines += [_final_labels(done.reviewed), *_still_open(done.reviewed)]
    lines += [] if batch.bundle.policy.spot_checks.share else [f"Note: {NO_SAMPLE}"]
    changed = done.added or done.filled or done.corrected or done.withdrawn
    return "\n".join(lines + ["Run `dvc repro` to use them."] * bool(changed))


def others_text(others: Counter[str]) -> str:
    return (
        f"Answers to another batch, which were left for it: {others.total():,}. Their items start "
        f"with {listing([f'b{name}' for name in +others])}. To collect every batch at once, give "
        "the folder that holds them."
    )
