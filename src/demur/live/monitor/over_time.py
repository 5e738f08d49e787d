"""The figures of a run of batches, with its alarms."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from demur.errors import InputError, listing
from demur.live.collect.sample import unanswered
from demur.live.decide.batch_folder import DecidedBatch
from demur.live.monitor.traffic import Traffic
from demur.live.monitor.watches import MOST_SOURCES, Alarm, alarms
from demur.serving.bundle import Bundle
from demur.statistics.arrays import Bools, sum_by
from demur.statistics.intervals import Estimate, Share
from demur.statistics.sequential import Series

# One batch has too few labels, so each point of the risk's trend pools about this many.
POOLED_LABELS = 200


@dataclass(frozen=True)
class Trend:
    """Of one source, or of all. Each list has an entry a batch, None where it says nothing.

    `labelled` and `wrong` count the accepted units of the fair sample. `risk` pools them over the
    latest batches, and `overall_risk` over all.
    """

    source: str | None
    receipts: list[int]
    reviews_per_100: list[float | None]
    reject_rate: list[float | None]
    labelled: list[int]
    wrong: list[int]
    risk: list[Estimate | None]
    overall_risk: Estimate | None


@dataclass(frozen=True)
class Trends:
    """`left_out` names the batches that another bundle decided.

    `repeated` counts the receipts that an earlier batch had too, and `unanswered` those of the fair
    sample that came back blank or unsure.
    """

    bundle: Bundle
    batches: list[str]
    left_out: list[str]
    repeated: int
    unanswered: int
    overall: Trend
    by_source: list[Trend]
    alarms: list[Alarm]


def _daily(series: Series) -> tuple[list[int], list[int]]:
    events, rows = (sum_by(series.day, each, series.days) for each in (series.events, series.rows))
    return events.astype(int).tolist(), rows.astype(int).tolist()


def _rates(series: Series, scale: float) -> list[float | None]:
    return [
        scale * hits / rows if rows else None for hits, rows in zip(*_daily(series), strict=True)
    ]


def _pooled(series: Series, first: int, last: int) -> Estimate | None:
    part = series.where((first <= series.day) & (series.day <= last))
    return Share.of(part.events, part.rows).estimate() if len(part.day) else None


def _trend(traffic: Traffic, source: str | None, rows: Bools) -> Trend:
    risk, records = traffic.risk(rows), traffic.counts(traffic.rejected, rows)
    wrong, labelled = _daily(risk)
    so_far = np.cumsum(labelled)
    firsts = np.searchsorted(so_far, so_far - POOLED_LABELS, "right").tolist()
    return Trend(
        source=source,
        receipts=np.bincount(records.day, minlength=traffic.days).tolist(),
        reviews_per_100=_rates(traffic.reviews(rows), 100),
        reject_rate=_rates(records, 1),
        labelled=labelled,
        wrong=wrong,
        risk=[
            _pooled(risk, first, day) if labelled[day] else None for day, first in enumerate(firsts)
        ],
        overall_risk=_pooled(risk, 0, traffic.days),
    )


def trends(bundle: Bundle, batches: Sequence[DecidedBatch], tolerated: float) -> Trends:
    """The batches are taken in the order given."""
    seen: dict[str, DecidedBatch] = {}
    for batch in batches:
        if (first := seen.setdefault(batch.label.id, batch)) is not batch:
            raise InputError(f"{first.folder} and {batch.folder} are the same batch. Give it once.")
    own = [batch for batch in batches if batch.bundle.decides_like(bundle)]
    others = [str(batch.folder) for batch in batches if not batch.bundle.decides_like(bundle)]
    if not own:
        raise InputError(
            f"Another bundle decided {listing(others)}. Monitor each batch against the policy that "
            "decided it, which is the bundle.json in its folder."
        )
    traffic = Traffic.of(own)
    codes, names = traffic.sources.codes, traffic.sources.names
    largest = (
        np.argsort(-sum_by(codes), kind="stable")[:MOST_SOURCES].tolist() if any(names) else []
    )
    return Trends(
        bundle=bundle,
        batches=[str(batch.folder) for batch in own],
        left_out=others,
        repeated=sum(int(each.receipt.max()) + 1 for each in own) - int(traffic.receipt.max()) - 1,
        unanswered=sum(map(unanswered, own)),
        overall=_trend(traffic, None, np.ones(len(codes), np.bool_)),
        by_source=[_trend(traffic, names[code], codes == code) for code in largest],
        alarms=alarms(bundle, traffic, tolerated),
    )
