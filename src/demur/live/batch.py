"""A decided file as the batch that monitoring tests."""

import numpy as np

from demur import limits
from demur.inputs.dataset import categories
from demur.inputs.labels import label_indices
from demur.inputs.table import Table
from demur.live.monitor import LiveBatch
from demur.serving.bundle import Bundle
from demur.serving.decisions import Decisions
from demur.statistics.arrays import recode


def live_batch(bundle: Bundle, table: Table, decisions: Decisions) -> LiveBatch:
    """A record without a receipt id counts as a receipt of its own."""
    if not len(table):
        table.refuse_faults()
    receipt, label, sources = np.arange(len(table)), np.full(len(table), -1), None
    if "receipt_id" in table.columns:
        ids = categories(table.text("receipt_id"))
        named = np.array([bool(name) for name in ids.names])[ids.codes]
        receipt = recode(np.where(named, ids.codes, len(table) + receipt))
    if "source" in table.columns:
        sources = categories(table.text("source"))
        remedy = "A source is a device or a channel."
        limits.check_limit(len(sources.names), limits.SLICE_VALUES, "sources", table.path, remedy)
    if "label" in table.columns:
        # A rejected record may be anything, and its label is of no use.
        valid, columns = ~decisions.rejected, table.columns.items()
        kept = Table(table.path, {n: c.filter(valid) for n, c in columns}, table.numbers[valid], {})
        label[valid] = label_indices(kept, bundle.classes, "auto", optional=True)
    return LiveBatch(decisions, receipt, sources, label)
