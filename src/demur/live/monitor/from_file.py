"""A decided file as the batch that monitoring tests."""

import numpy as np

from demur.inputs.labels import has_labels, read_labels
from demur.inputs.records import spelt_sources
from demur.inputs.rows import shared_placeholder
from demur.inputs.table import Table
from demur.live.monitor.one_batch import LiveBatch
from demur.serving.bundle import Bundle
from demur.serving.decisions import Decisions
from demur.statistics.arrays import recode


def live_batch(bundle: Bundle, table: Table, decisions: Decisions) -> LiveBatch:
    """A record without a receipt id counts as a receipt of its own."""
    if not len(table):
        table.refuse_faults()
    receipt, label, notes = np.arange(len(table)), np.full(len(table), -1), []
    if "receipt_id" in table.columns:
        ids = table.categories("receipt_id")
        named = np.array([bool(name) for name in ids.names])[ids.codes]
        receipt = recode(np.where(named, ids.codes, len(table) + receipt))
        notes += [found[1]] if (found := shared_placeholder(table)) else []
    sources = spelt_sources(bundle, table) if "source" in table.columns else None
    unknown, contract = {}, bundle.contract
    # A rejected record may be anything, and its label is of no use.
    if has_labels(table) and len(valid := np.flatnonzero(~decisions.rejected)):
        kept = table.only(valid, *(name for name in table.columns if name.startswith("label")))
        labels = read_labels(
            kept, contract.classes, contract.reading.labels, lone=contract.lone_score, optional=True
        )
        label[valid], unknown = labels.indices, labels.unknown
    return LiveBatch(decisions, receipt, sources, label, unknown, notes)
