"""Decide labelled data with the serving code, so that what is reported is what is served."""

from collections.abc import Mapping

import numpy as np

from demur.inputs.dataset import Dataset
from demur.serving.bundle import Bundle, SourceTemperature
from demur.serving.decisions import Decisions
from demur.statistics.outcomes import Outcomes


def source_matters(sources: Mapping[str, SourceTemperature], unseen_source: str) -> bool:
    return unseen_source == "review" or any(source.own for source in sources.values())


def source_names(bundle: Bundle, data: Dataset) -> list[str] | None:
    """Each row's source, if that can change its decision."""
    if not (data.sources and source_matters(bundle.sources, bundle.unseen_source)):
        return None
    names: list[str] = np.array(data.sources.names, object)[data.sources.codes].tolist()
    return names


def apply_bundle(bundle: Bundle, data: Dataset) -> tuple[Decisions, Outcomes]:
    signature = data.signature
    decisions = bundle.decide_batch(
        data.logits,
        # Numbers group as the ids do, and spot checks, which hash the text, change no decision.
        receipt_ids=data.grouping.receipt,
        sources=source_names(bundle, data),
        classes=signature.classes,
        model_revision=signature.model_revision,
        preprocessing=signature.preprocessing,
    )
    wrong = decisions.predicted_index != data.labels
    return decisions, Outcomes(wrong, decisions.accepted, data.grouping)
