"""Slices that are worked out together get the figures that each gets alone."""

from dataclasses import asdict, astuple

import numpy as np
import pytest

from demur.evaluation.figures import proper_scores, sliced_figures
from demur.evaluation.slices import audit_slices
from demur.statistics.categories import Categories
from demur.statistics.intervals import Share
from demur.statistics.outcomes import Outcomes
from demur.statistics.profile import _profiles, reference
from demur.statistics.softmax import score_rows
from demur.statistics.units import Grouping
from tests.simulation import overconfident


def numbers(value):
    if isinstance(value, dict):
        value = [*value.values(), *(key for key in value if isinstance(key, int))]
    if isinstance(value, list | tuple):
        return [number for each in value for number in numbers(each)]
    return [-1 if value is None else value]


def same(found, expected):
    return numbers(asdict(found)) == pytest.approx(numbers(asdict(expected)), rel=1e-9)


@pytest.mark.parametrize("unit", ["image", "receipt"])
@pytest.mark.parametrize("values", [3, 200])
@pytest.mark.parametrize("merchants", [False, True])
@pytest.mark.workflow
def test_together_and_alone(unit, values, merchants):
    random, rows = np.random.default_rng(0), 900
    logits, labels = overconfident(random, rows, 4)
    scores, predicted = score_rows(logits, labels, 2.0, 10), logits.argmax(axis=1)
    receipt = np.unique(random.integers(400, size=rows), return_inverse=True)[1]
    grouping = Grouping(receipt, receipt // 3 if merchants else receipt)
    outcomes = Outcomes(predicted != labels, scores.confidence > 0.7, grouping)
    # Most receipts lie in one slice, some in several, and one value never occurs.
    codes = np.where(
        random.random(rows) < 0.8, receipt % values, random.integers(values, size=rows)
    )
    column = Categories(codes, [str(value) for value in range(values + 1)])
    found = audit_slices({"c": column}, outcomes, scores, scores, unit=unit, max_risk=0.1, bins=10)
    baseline = reference(outcomes, scores.confidence, predicted, column, unit)
    for each, (name, own) in zip(found, column.groups(), strict=True):
        part, sizes = outcomes.take(own), outcomes.take(own).per_cluster()
        assert (each.value, each.policy.images) == (name, len(own))
        assert same(each.policy, *sliced_figures(part, unit, "image"))
        assert same(each.after, *proper_scores(scores, own, part, 10))
        assert same(each.risk_by_unit, part.tally(unit).risk)
        alone = _profiles(part, scores.confidence[own], predicted[own], baseline.edges, unit)
        assert same(baseline.by_source[name], *alone)
        for index, share in baseline.by_source[name].predicted.items():
            plain = Share.of(part.per_cluster(predicted[own] == index), sizes)
            assert astuple(share) == pytest.approx(astuple(plain))
