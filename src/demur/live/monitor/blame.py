"""Which sources or fields are to blame. A bad one also moves the figures of all the others."""

from collections.abc import Mapping, Sequence

from demur.live.monitor.traffic import WHOLE
from demur.live.monitor.watches import Alarm, baseline_of, usual_for
from demur.serving.bundle import Bundle

NEARLY_ALL = 0.9
Receipts = Mapping[str | None, int]  # each source's count, and under None that of all


def _devices(alarms: Sequence[Alarm], receipts: Receipts) -> list[Alarm]:
    """What nearly all receipts show is no device's.

    A changed mix of receipts or of confidences harms none by itself.
    """
    harmful = [a for a in alarms if a.watch.source and a.watch.kind in ("risk", "reviews")]
    sizes = [receipts[source] for source in {a.watch.source for a in harmful}]
    return [] if len(sizes) > 1 and sum(sizes) >= NEARLY_ALL * receipts[None] else harmful


def _lies_in_fields(kind: str, alarms: Sequence[Alarm], bundle: Bundle) -> bool:
    """Whether some fields account for the alarms of this kind, and better than a source does.

    A rise is the more surprising, the fewer unchanged rows dilute it.
    """

    def surprise(alarm: Alarm) -> float:
        risk = usual_for(bundle, *alarm.watch.part).risk
        return alarm.surprise(
            risk.hits / (risk.total or 1) if kind == "risk" else alarm.watch.usual
        )

    found = {alarm.watch.part: surprise(alarm) for alarm in alarms if alarm.watch.kind == kind}
    whole, past = found.pop(WHOLE, 0), baseline_of(bundle)
    fields = {field: each for (_, field), each in found.items() if field is not None}
    rivals = [each for (_, field), each in found.items() if field is None and each > whole]
    rows = sum(each.images for name, each in past.by_field.items() if name in fields)
    return (
        bool(fields)
        and rows < NEARLY_ALL * past.overall.images
        and sum(fields.values()) >= NEARLY_ALL * whole
        and max(fields.values()) >= max(rivals, default=0)
    )


def to_blame(alarms: Sequence[Alarm], bundle: Bundle, receipts: Receipts) -> list[Alarm]:
    """The alarms that call for holding a source, or for mending a field."""
    kinds = ("risk", "confidence") if bundle.contract.has_fields else ()
    in_fields = {kind for kind in kinds if _lies_in_fields(kind, alarms, bundle)}
    if "confidence" in in_fields:
        in_fields.add("reviews")
    devices = _devices([a for a in alarms if a.watch.kind not in in_fields], receipts)
    return devices + [a for a in alarms if a.watch.kind in in_fields and a.watch.predicted]
