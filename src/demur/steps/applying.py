"""Decide labelled data with the serving code, so that what is reported is what is served."""

from itertools import islice

import numpy as np

from demur.errors import InputError
from demur.inputs.dataset import Dataset
from demur.policy.wrong import are_wrong
from demur.serving.bundle import Bundle
from demur.serving.decisions import Decisions
from demur.statistics.outcomes import Outcomes


def _source_names(bundle: Bundle, data: Dataset) -> list[str] | None:
    """Each row's source, if that may change its decision."""
    matters = bundle.calibrator.needs_source or bundle.policy.screening.holds
    if not (data.sources and matters):
        return None
    names: list[str] = np.array(data.sources.names, object)[data.sources.codes].tolist()
    return names


def apply_bundle(bundle: Bundle, data: Dataset) -> tuple[Decisions, Outcomes]:
    signature = data.signature
    decisions = bundle.decide_batch(
        data.logits,
        # Numbers group as the ids do, and spot checks, which hash the text, change no decision.
        receipt_ids=data.grouping.receipt,
        sources=_source_names(bundle, data),
        classes=signature.classes,
        model_revision=signature.model_revision,
        preprocessing=signature.preprocessing,
        quality=data.quality,
    )
    for row, rejection in islice(decisions.rejections.items(), 1):
        raise InputError(
            f"Row {data.rows['_row'][row]}: the bundle would reject it ({rejection}), so it "
            "cannot be scored. Fill in what is missing, or delete the row."
        )
    wrong = are_wrong(decisions.predicted_index, data.labels)
    return decisions, Outcomes(wrong, decisions.accepted, data.grouping)
