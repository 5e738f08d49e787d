"""Test every watch once, on one batch. If nothing has changed, the chance of any alarm is 5%."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from demur.errors import InputError
from demur.inputs.field_labels import read_field_labels
from demur.inputs.labels import Labels, has_labels, read_labels
from demur.inputs.records import spelt_sources
from demur.inputs.reshaping import rewritten_labels
from demur.inputs.rows import shared_placeholder
from demur.inputs.table import Table
from demur.live.collect.sample import whole_receipts
from demur.live.monitor.traffic import WHOLE, Lacking, Part, Traffic, images_of
from demur.live.monitor.watches import Alarm, Watch, new_sources, one_of_each, profile_of, watches
from demur.policy.promises import p_above_baseline
from demur.policy.wrong import EMPTY, UNSURE
from demur.serving.bundle import Bundle
from demur.serving.contract import Contract
from demur.serving.decisions import Decisions
from demur.statistics.arrays import Bools, Ints, recode
from demur.statistics.categories import Categories
from demur.statistics.intervals import Estimate, Mean, Share
from demur.statistics.splitting import composed

# The 5% is spent on the overall reviews, on all other overall figures, and on the slices'.
REVIEWS_LEVEL, OTHER_LEVEL, SLICES_LEVEL = 0.02, 0.015, 0.015
TWO_RULES = (
    "The study's figures rest on your own judgement in its column `correct`, but these labels are "
    "judged by `inputs.match` alone. If you are more lenient than that, the risk reads too high."
)


@dataclass(frozen=True)
class Verdict:
    """`near_alarms` are figures that read as over their limits, but raise no alarm."""

    alarms: list[Alarm]
    near_alarms: list[Alarm]


def levels(listed: Sequence[Watch]) -> list[float]:
    """The kinds share a part equally, and so do the watches of a kind."""

    def part(watch: Watch) -> tuple[str, float]:
        if watch.is_of_a_slice:
            return "slices", SLICES_LEVEL
        return ("reviews", REVIEWS_LEVEL) if watch.kind == "reviews" else ("other", OTHER_LEVEL)

    alike = Counter((part(watch), watch.kind) for watch in listed if not watch.tolerated)
    kinds = Counter(part for part, _ in alike)
    return [
        0 if w.tolerated else part(w)[1] / kinds[part(w)] / alike[part(w), w.kind] for w in listed
    ]


def _p_value(watch: Watch, found: Share | Mean) -> float:
    """A share that is past what is tolerated needs no test."""
    p_value = 0.0 if watch.limit is None or watch.tolerated else found.p_above(watch.limit)
    return max(p_value, 0.0 if watch.baseline is None else p_above_baseline(found, watch.baseline))


def judge(listed: Sequence[Watch], chances: Sequence[float], traffic: Traffic) -> Verdict:
    """`chances` are the watches' `levels`."""
    over, p_values = [], {}
    for watch, level in zip(listed, chances, strict=True):
        series = watch.series(traffic)
        events, rows = int(series.events.sum()), int(series.rows.sum())
        if rows and events / rows > ((watch.usual or 0) if watch.limit is None else watch.limit):
            found = series.pooled()
            over.append(seen := Alarm(watch, events, rows, interval=found.estimate()))
            if (p_value := _p_value(watch, found)) <= level:
                p_values[seen] = p_value
    clearest = set(one_of_each(sorted(p_values, key=p_values.__getitem__)))
    alarms = sorted(filter(clearest.__contains__, over), key=lambda alarm: alarm.watch.tolerated)
    return Verdict(alarms, one_of_each((seen for seen in over if seen.is_over_limit), but=alarms))


def check_batch(traffic: Traffic, tolerated: float) -> Verdict:
    """`tolerated` is the share of rejects, or of new sources, that raises no alarm."""
    sources = traffic.by_source if any(traffic.sources) else ()
    listed = watches(traffic.bundle, traffic.census(), sources, tolerated)
    return judge(listed, levels(listed), traffic)


@dataclass(frozen=True)
class LiveBatch:
    """Decisions with each row's receipt, source and true class index (-1 for none).

    `unknown_labels` counts the answers that name no class, such as `unsure`. `lacking` names
    the true classes that the model lacks, whose indices follow its own. A field's wrong value has
    the first such index, and no name.
    """

    decisions: Decisions
    receipt: Ints
    sources: Categories | None
    label: Ints
    unknown_labels: dict[str, int]
    notes: list[str]
    lacking: Sequence[str] = ()


@dataclass(frozen=True)
class LiveFigures:
    """`labelled` counts the accepted units behind `selective_risk`."""

    source: str | None
    records: int
    receipts: int
    reject_rate: float
    reviews_per_100: Estimate | None = None
    validation_reviews_per_100: float | None = None
    coverage: float | None = None
    mean_confidence: float | None = None
    validation_mean_confidence: float | None = None
    labelled: int = 0
    selective_risk: Estimate | None = None


@dataclass(frozen=True)
class Monitoring:
    bundle: Bundle
    verdict: Verdict
    overall: LiveFigures
    by_source: list[LiveFigures]
    by_field: dict[str, LiveFigures]
    new_sources: list[str]
    reject_reasons: dict[str, int]
    notes: list[str]
    unknown_labels: dict[str, int]
    lacking: Lacking


def _labels(contract: Contract, table: Table, rows: Ints, predicted: Ints) -> Labels | None:
    """Of these `rows`, if the table has any labels or, for fields, judgements."""
    if not (
        len(rows) and (has_labels(table) or (contract.has_fields and "correct" in table.columns))
    ):
        return None
    names = (n for n in table.columns if n.startswith("label") or n in ("predicted", "correct"))
    kept, match = table.only(rows, *names), contract.stated.match if contract.stated else None
    if match and contract.has_fields:
        read = read_field_labels(kept, match)
        indices = read.indices(predicted[rows], contract.width, read.blank | read.unsure)
        return Labels(indices, "name", unsure=+Counter({UNSURE: int(read.unsure.sum())}))
    known = (contract.classes, contract.reading.labels, contract.label_map)
    return read_labels(kept, *known, lone=contract.lone_score, blanks=True, live=True, match=match)


def _misreadings(
    table: Table, rows: Ints, receipt: Ints, labels: Labels, contract: Contract
) -> Iterator[str]:
    """How the `labels` of these `rows` of fields may say something else than people meant."""
    unlabelled = labels.indices < 0
    if np.isin(receipt[unlabelled], receipt[~unlabelled]).sum() > sum(labels.unsure.values()):
        yield (
            "Some fields of labelled receipts have a blank label, which counts as none. Where the "
            f"true value is empty, write {EMPTY}."
        )
    wrong = rows[labels.indices == contract.width]
    yield from rewritten_labels(table, wrong)
    judged = "correct" in table.columns and all(table.text("correct").take(wrong).to_pylist())
    if contract.judged and len(wrong) and not judged:
        yield f"{TWO_RULES} Give your judgement in a column `correct`."


def live_batch(bundle: Bundle, table: Table, decisions: Decisions) -> LiveBatch:
    """A record without a receipt id is a receipt of its own, with its picture's other fields."""
    if not len(table):
        table.refuse_faults()
    receipt, label, notes = np.arange(len(table)), np.full(len(table), -1), []
    contract = bundle.contract
    for column in filter(
        table.columns.__contains__, ["image"] * contract.has_fields + ["receipt_id"]
    ):
        ids = table.categories(column)
        named = np.array([bool(name) for name in ids.names])[ids.codes]
        first: dict[str, int] = {}
        spelt = np.array([first.setdefault(composed(n), at) for at, n in enumerate(ids.names)])
        receipt = recode(np.where(named, spelt[ids.codes], len(table) + receipt))
    if "receipt_id" in table.columns and (found := shared_placeholder(table)):
        notes.append(found[1])
    sources = spelt_sources(bundle, table) if "source" in table.columns else None
    unknown, lacking = {}, []
    # A rejected record may be anything, and its label is of no use.
    valid = np.flatnonzero(~decisions.rejected)
    if labels := _labels(contract, table, valid, decisions.predicted_index):
        label[valid], unknown, lacking = labels.indices, labels.unsure, labels.lacking
        notes += (
            _misreadings(table, valid, receipt[valid], labels, contract)
            if contract.has_fields
            else ()
        )
    return LiveBatch(decisions, receipt, sources, label, unknown, notes, lacking)


def _risk_sample(bundle: Bundle, batch: LiveBatch) -> tuple[Bools, list[str]]:
    """The accepted rows whose labels measure risk without bias, and any caveats."""
    decisions, labelled, notes = batch.decisions, batch.label >= 0, []
    if bundle.policy.unit == "receipt":
        labelled = whole_receipts(batch.receipt, labelled)
    sample = decisions.accepted & labelled
    if unused := int((decisions.accepted & (batch.label >= 0) & ~labelled).sum()):
        rows = "fields" if bundle.contract.has_fields else "images"
        notes.append(f"{unused} labels were not used: other {rows} of their receipts have none.")
    if not sample.any():
        notes.append("No accepted record has a label, so the real selective risk is unknown.")
    elif np.array_equal(sample, decisions.accepted):
        pass
    elif bundle.policy.spot_checks.share:
        if extra := int((sample & ~decisions.spot_check).sum()):
            notes.append(
                f"{extra} labels outside the spot checks were not used: they may be biased."
            )
        if missing := int((decisions.spot_check & ~sample).sum()):
            notes.append(f"{missing} spot-check records have no usable label, which may bias risk.")
        sample &= decisions.spot_check
    else:
        notes.append(
            "The bundle marks no spot checks, so the risk shown is unbiased only if the labelled "
            "receipts were picked at random."
        )
    return sample, notes


def _figures(whole: Traffic, part: Part) -> LiveFigures:
    traffic, (source, _) = whole.of(*part), part
    records, valid = traffic.rejects(), traffic.valid.images
    counts = (source, len(traffic.images), len(records.day), 1 - len(valid) / len(traffic.images))
    if not len(valid):
        return LiveFigures(*counts)
    reviews, risk = traffic.reviews(), traffic.risk().pooled()
    units = len(valid) if traffic.bundle.policy.unit == "image" else len(reviews.day)
    known = profile_of(traffic.bundle, *part)
    return LiveFigures(
        *counts,
        reviews_per_100=reviews.pooled().estimate().times(100),
        validation_reviews_per_100=100 * known.reviews.estimate().value if known else None,
        coverage=(units - int(reviews.events.sum())) / units,
        mean_confidence=float(valid["confidence"].mean()),
        validation_mean_confidence=known.mean_confidence if known else None,
        labelled=int(risk.total),
        selective_risk=risk.estimate() if risk.total else None,
    )


def monitor(bundle: Bundle, batch: LiveBatch, tolerated: float) -> Monitoring:
    if not len(decisions := batch.decisions):
        raise InputError("There is nothing to monitor. Give a file that has records.")
    sample, notes = _risk_sample(bundle, batch)
    images = images_of(
        receipt=batch.receipt,
        source=batch.sources.codes if batch.sources else 0,
        predicted=decisions.predicted_index,
        label=np.where(sample, batch.label, -1),
        confidence=decisions.confidence,
        accepted=decisions.accepted,
    )
    traffic = Traffic(bundle, images, batch.sources.names if batch.sources else [""])
    beyond = batch.label[batch.label >= bundle.contract.width] - bundle.contract.width
    named = Counter(batch.lacking[at] for at in beyond if batch.lacking)
    fields = traffic.by_class if bundle.contract.has_fields else {}
    rejects = (str(rejection.fault) for _, rejection in sorted(decisions.rejections.items()))
    return Monitoring(
        bundle=bundle,
        verdict=check_batch(traffic, tolerated),
        overall=_figures(traffic, WHOLE),
        by_source=[_figures(traffic, (name, None)) for name in traffic.by_source if batch.sources],
        by_field={name: _figures(traffic, (None, name)) for name in fields},
        new_sources=new_sources(bundle, traffic.census()),
        reject_reasons=dict(Counter(rejects)),
        notes=[*batch.notes, *notes],
        unknown_labels=batch.unknown_labels,
        lacking=Lacking(named, int((batch.label >= 0).sum())),
    )
