"""What `demur decide --out` and `demur collect` print."""

import numpy as np

from demur.live.collect.collecting import Collected
from demur.live.collect.sample import Uneven
from demur.live.decide.batch_folder import DecidedBatch
from demur.reporting.text import counted, shown
from demur.statistics.staffing import work_like

NO_SAMPLE = (
    "This policy draws no fair sample, so no answer can join the study or measure live risk. To "
    "get one, put `spot_check_share: 0.02` under policy in params.yaml, rerun and promote."
)
KINDS = {"decision": "with the decision", "source": "from the source", "predicted": "answered"}


def decided_text(batch: DecidedBatch, new: bool) -> str:
    policy, past, folder = batch.bundle.policy, batch.bundle.baseline, batch.folder
    decision, sizes, most = batch.column("decision"), np.bincount(batch.receipt), policy.max_images
    unit = batch.receipt if policy.unit == "receipt" else np.arange(len(decision))
    parts = (batch.queued, decision != "accept", decision == "reject")
    total, held, rejects = (len(np.unique(unit[rows])) for rows in parts)
    lines = [] if new else [f"{folder} holds this batch already, and was left as it is."]
    lines.append(
        f"Decided {counted(len(sizes), 'receipt')} with {counted(len(decision), 'image')}. The "
        f"queue holds {counted(total, policy.unit)}: {held - rejects:,} to review, {rejects:,} "
        f"rejected, and {total - held:,} more for the fair sample of "
        f"{counted(batch.count(batch.column('sample')), 'receipt')}."
    )
    if past:
        staff_for = work_like(past.overall, len(sizes), policy.spot_checks.share)
        lines.append(
            f"Warning: That is above the {staff_for:,} to staff for in a batch of this size. "
            "Chance alone passes it narrowly on one day in twenty. `demur monitor` tells whether "
            "something has changed."
            if total > staff_for
            else f"That is within the {staff_for:,} to staff for in a batch of this size."
        )
    if most and sizes.max() > most:
        name = batch.column("receipt_id")[batch.receipt == sizes.argmax()][0]
        lines.append(
            f"Warning: The receipt '{shown(name)}' has {sizes.max():,} images, but `max_images` is "
            f"{most:,}, and the guarantee rests on that. Raise it, rerun and promote."
        )
    lines += [] if policy.spot_checks.share else [f"Note: {NO_SAMPLE}"]
    lines.append(
        f"Fill in the column `label` of {folder / 'queue.csv'}, or import "
        f"{folder / 'label-studio'} into Label Studio. Then run `demur collect`."
    )
    return "\n".join(lines)


def _uneven(gap: Uneven) -> str:
    return (
        f"Warning: Answers are missing unevenly in the sample: for {gap.own.hits:,} of "
        f"{gap.own.total:,} receipts {KINDS[gap.column]} '{shown(gap.value)}', against "
        f"{gap.rest.hits:,} of {gap.rest.total:,} others. That biases the study, so have them "
        "answered and collect again."
    )


def collected_text(batch: DecidedBatch, done: Collected, receipts: str) -> str:
    places = {
        f"from the fair sample joined the study in {receipts}": done.added,
        "in the study had a label corrected": done.corrected,
        "from the fair sample were in the study already": done.there_already,
        "from the fair sample wait for an answer, or hold a reject": done.incomplete,
        "went nowhere, since the study has that id or picture from elsewhere": done.known,
        f"are kept for training, in {batch.folder / 'training'}": done.for_training,
    }
    first, *_, last = places
    lines = [
        f"Of the queue's images, {done.answered:,} are answered, {done.unsure:,} unsure and "
        f"{done.blank:,} blank. Of its receipts:",
        *(f"  {n:,} {place}" for place, n in places.items() if n or place in (first, last)),
        *map(_uneven, done.uneven),
    ]
    lines += [] if batch.bundle.policy.spot_checks.share else [f"Note: {NO_SAMPLE}"]
    lines += ["Run `dvc repro` to use them."] if done.added or done.corrected else []
    return "\n".join(lines)
