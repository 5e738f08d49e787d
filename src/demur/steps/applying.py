"""Decide labelled data with the serving code, so that what is reported is what is served."""

from demur.inputs.dataset import Dataset
from demur.serving.bundle import Bundle
from demur.serving.decisions import Decisions
from demur.statistics.figures import Outcomes


def source_names(data: Dataset) -> list[str] | None:
    sources = data.sources
    return [sources.names[code] for code in sources.codes.tolist()] if sources else None


def apply_bundle(bundle: Bundle, data: Dataset) -> tuple[Decisions, Outcomes]:
    signature = data.signature
    decisions = bundle.decide_batch(
        data.logits,
        # Numbers group as the ids do, and spot checks, which hash the text, change no decision.
        receipt_ids=data.grouping.receipt,
        sources=source_names(data),
        classes=signature.classes,
        model_revision=signature.model_revision,
        preprocessing=signature.preprocessing,
    )
    wrong = decisions.predicted_index != data.labels
    return decisions, Outcomes(wrong, decisions.accepted, data.grouping)
