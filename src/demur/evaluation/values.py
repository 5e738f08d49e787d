"""The values that several runs read in the same fields, judged right or wrong by one rule."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from demur.evaluation.findings import Findings
from demur.evaluation.naming import with_columns
from demur.inputs.field_labels import are_same_text
from demur.inputs.table import flags
from demur.policy.wrong import Match
from demur.statistics.arrays import Bools

# Rules that part on no more than this share of a run's errors led to the same threshold.
FEW_ERRORS = 0.01


@dataclass(frozen=True)
class Judged:
    """`relabelled` rows had another label or judgement in some run.

    `rule` says what counts as right, and is None unless a run chose its threshold under another.
    """

    tables: list[Any]
    relabelled: Bools
    rule: str | None


def _match(run: Findings) -> Match:
    assert run.bundle.contract.stated
    return run.bundle.contract.stated.match


def _agree(texts: Any, labels: Any, match: Match) -> Bools:
    return are_same_text(texts.fill_null(""), labels.fill_null(""), match)


def _has_own_judgement(run: Findings) -> bool:
    """Whether its study's column `correct` says anything that its labels do not."""
    rows = run.predictions
    by_rule = _agree(rows["predicted"], rows["label"], _match(run))
    return bool(rows["label"].null_count or (by_rule != flags(rows["correct"])).any())


def judge_values(runs: Sequence[Findings], tables: Sequence[Any]) -> Judged:
    """By the last run's labels and `inputs.match`. The rows of the `tables` are lined up.

    A column `correct` judges one run's values, so it counts only if every run has one, or where no
    run has a label.
    """
    match = _match(runs[-1])
    by_hand = all(_match(run) == match and _has_own_judgement(run) for run in runs)
    labels = pc.coalesce(*(rows["label"].cast(pa.string()) for rows in reversed(tables)))
    unlabelled, relabelled = flags(pc.is_null(labels)), np.zeros(len(labels), np.bool_)
    judged: list[Any] = []
    rules_differ = False
    for rows in reversed(tables):
        own = flags(rows["correct"])
        changed = flags(pc.is_valid(rows["label"])) & ~_agree(rows["label"], labels, match)
        stands = unlabelled | (by_hand & ~changed)
        right = np.where(stands, own, _agree(rows["predicted"], labels, match))
        if judged:  # one value cannot be right in one run and wrong in another
            alike = flags(pc.equal(rows["predicted"], judged[0]["predicted"]))
            right = np.where(alike, flags(judged[0]["correct"]), right)
        relabelled |= changed | (stands & (right != own))
        rules_differ |= bool(((right != own) & ~changed).sum() > FEW_ERRORS * (~own).sum())
        judged.append(with_columns(rows, label=labels, correct=pa.array(right)))
    rule = f"a value is right if it equals its label under inputs.match={match}"
    if by_hand or unlabelled.all():
        rule = f"a value that {runs[-1].name} has too is right if its column `correct` says so"
    return Judged(judged[::-1], relabelled, rule if rules_differ else None)
