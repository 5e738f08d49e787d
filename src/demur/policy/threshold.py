"""The library's way to choose the confidence below which a person looks."""

import warnings
from collections.abc import Mapping
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np

from demur.errors import DemurWarning, InputError
from demur.policy.budget import Budget, check_costs
from demur.policy.chooser import ThresholdChoice as ThresholdChoice
from demur.policy.selection import Selector, require_classes
from demur.statistics.arrays import (
    Bools,
    Ints,
    as_array,
    as_codes,
    as_column,
    as_numbers,
    as_outcomes,
    as_text,
    refuse_first,
)
from demur.statistics.scaled import Answers
from demur.statistics.units import Grouping


def _classes(predicted: Any, rows: int) -> tuple[Ints, list[str]]:
    if predicted is None:
        raise InputError("costs and class_max_risk need `predicted`: give each row's class.")
    codes = as_codes(predicted, "predicted", rows)
    first = np.unique(codes, return_index=True)[1]
    return codes, [as_text(name) for name in as_array(predicted, "predicted").ravel()[first]]


def _by_name(values: Mapping[Any, float] | None, option: str) -> dict[str, float] | None:
    if values is not None and not isinstance(values, Mapping):
        raise InputError(f"{option} is {values!r:.60}. Give a mapping of classes to numbers.")
    return {as_text(key): value for key, value in values.items()} if values else None


def _held(held: Any, rows: int) -> Bools | None:
    if held is None:
        return None
    flags = as_column(as_numbers(held, "held"), "held", rows)
    refuse_first((flags != 0) & (flags != 1), flags, "held", "Give true or false, 1 or 0.")
    return flags.astype(np.bool_)


def choose_threshold(
    confidence: Any,
    correct: Any,
    *,
    receipts: Any = None,
    reviews_per_100: float | None = None,
    max_risk: float | None = None,
    unit: str = "receipt",
    assurance: float | None = 0.95,
    predicted: Any = None,
    costs: Mapping[Any, float] | None = None,
    class_max_risk: Mapping[Any, float] | None = None,
    held: Any = None,
    max_images: int | None = None,
) -> ThresholdChoice:
    """Choose a threshold on validation data: one confidence, outcome and receipt id an image.

    With `reviews_per_100` alone (10 if no budget is given) it is the highest threshold within
    that capacity. With `max_risk` it is the lowest within that selective risk and the capacity.
    The budget holds in the long run with chance `assurance`; None applies it to the observed
    rates, with no guarantee. Without `receipts` each row is a receipt.

    `costs` and `class_max_risk` are keyed by the classes in `predicted`, and give those classes
    thresholds of their own. Rows that are `held` go to review whatever their confidence, and
    count against the capacity. `max_images` is the most images that a receipt can ever have; under
    unit "image" it makes the bound on reviews a true one.

    The guarantee is void if these rows shaped the model, its calibration or the holds, or if later
    receipts come from another mix of devices, merchants or classes. A budget that cannot be met
    gives `budget_met` false and a DemurWarning.
    """
    scores, right = as_outcomes(confidence, correct)
    if unit not in ("receipt", "image"):
        raise InputError(f"unit is {unit!r}. Choose 'receipt' or 'image'.")
    prices, limits = _by_name(costs, "costs"), _by_name(class_max_risk, "class_max_risk")
    budget, rows = Budget.or_default(reviews_per_100, max_risk, assurance, limits), len(scores)
    check_costs(prices)
    codes = np.arange(rows) if receipts is None else as_codes(receipts, "receipts", rows)
    grouping = Grouping(codes, codes)
    if max_images is not None:
        most = int(grouping.sizes.max())
        if not isinstance(max_images, Integral) or max_images < most:
            raise InputError(
                f"max_images is {max_images!r}, but a receipt has {most} images. Give a whole "
                "number that no receipt passes."
            )
    elif receipts is None:
        max_images = 1
    index, classes = _classes(predicted, rows) if prices or limits else (0 * codes, [""])
    require_classes("costs", prices, classes)
    require_classes("class_max_risk", limits, classes)
    answers, holds = Answers(index, scores), _held(held, rows)
    selector = Selector(answers, ~right, holds, grouping, unit, classes, prices, max_images)
    choice = selector.select(budget).choice
    if not choice.budget_met:
        warnings.warn(f"The budget is not met. {choice.reason}", DemurWarning, stacklevel=2)
    keys = {as_text(key): key for key in (*(costs or ()), *(class_max_risk or ()))}
    own = {keys[name]: value for name, value in (choice.class_thresholds or {}).items()}
    return replace(choice, class_thresholds=own or None)
