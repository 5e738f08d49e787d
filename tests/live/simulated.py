"""Days of synthetic traffic whose true rates are known."""

import numpy as np

from demur.live.monitor.traffic import Traffic
from demur.statistics.categories import Categories
from demur.statistics.outcomes import Outcomes
from demur.statistics.profile import reference
from demur.statistics.units import Grouping
from tests.samples import bundle_of


def traffic(random, days, receipts, unit="receipt", risk=0.02, images=1):
    """Two sources. A tenth of the receipts are reviewed, and every accept is checked.

    A receipt's images share their confidence and their luck. `risk` may have one entry a day.
    """
    day = np.repeat(np.arange(days), receipts)
    rank, predicted, source = random.random(len(day)), *random.integers(2, size=(2, len(day)))
    wrong = random.random(len(day)) < np.broadcast_to(risk, days)[day]
    rows = np.repeat(np.arange(len(day)), random.integers(1, images + 1, len(day)))
    sources = Categories(source[rows], ["phone", "scanner"])
    decided = (np.zeros(len(rows), bool), rank[rows] > 0.1, predicted[rows], 0.5 + rank[rows] / 2)
    return Traffic(unit, days, day[rows], rows, sources, *decided, (predicted ^ wrong)[rows])


def bundle_for(random, budget, unit="receipt", images=1):
    seen = traffic(random, 1, 1000, unit, images=images)
    outcomes = Outcomes(
        seen.predicted != seen.label, seen.accepted, Grouping(seen.receipt, seen.receipt)
    )
    past = reference(outcomes, seen.confidence, seen.predicted, seen.sources, unit)
    return bundle_of(classes=["a", "b"], validation=past, budget=budget, unit=unit)
