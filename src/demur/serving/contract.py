"""What a record must be before any confidence is computed for it."""

import json
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from demur.errors import DemurWarning, InputError, listing
from demur.serving.scores import (
    SCORE_COLUMN,
    are_probabilities,
    log_probabilities,
    look_like_probabilities,
    match_classes,
)
from demur.statistics.arrays import (
    Array,
    as_array,
    as_column,
    as_numbers,
    as_text,
    with_zero_column,
)

if TYPE_CHECKING:
    from demur.serving.bundle import Bundle

Ids = list[str] | Array
ARRAY_COLUMNS = ("receipt_ids", "sources", "images")
DISGUISED = "These logits look like probabilities. Give the scores from before the softmax."
IMPROPER = "bad_probabilities: they must be numbers from 0 to 1 that sum to 1"


class Breach(Exception):
    """A record breaks the contract. The message is its reason for rejection."""


@dataclass(frozen=True)
class Batch:
    """Logits in the bundle's class order, and the reason for each row that is to be rejected.

    Ids are text, with "" for none, or an integer array. `suspects` are the receipts that rows
    too broken to read may belong to.
    """

    logits: Array
    faults: dict[int, str]
    receipt_ids: Ids | None
    sources: Ids | None
    images: Ids | None
    suspects: frozenset[str] = frozenset()


def parse_preprocessing(value: object) -> dict[str, Any] | None:
    """A mapping or a JSON object, as plain data. Other text is one field called `name`."""
    if isinstance(value, Mapping):
        value = json.dumps({str(k): v for k, v in value.items()}, default=_plain_value)
    text = as_text(value)
    try:
        parsed = json.loads(text) if text.startswith("{") else {"name": text}
    except (ValueError, RecursionError):
        parsed = {"name": text}
    return parsed if text else None


def _plain_value(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else str(value)


def _ids(values: Any, name: str, rows: int) -> Ids | None:
    if values is None:
        return None
    if not isinstance(values, list | tuple):
        array = as_column(as_array(values, name), name, rows)
        if array.dtype.kind in "iu":
            return array
        values = array.tolist()
    if len(values) != rows:
        raise InputError(f"{name}: {len(values)} values for {rows} rows. Give one value a row.")
    try:
        return list(map(str.strip, values))
    except TypeError:
        return list(map(as_text, values))


def _frame_classes(columns: Iterable[Any]) -> tuple[str, list[str] | None]:
    """A data frame's columns name its classes, unless they only count from 0."""
    names = list(columns)
    if names == list(range(len(names))):
        return "logit", None
    found = [match for name in names if (match := SCORE_COLUMN.fullmatch(str(name)))]
    if len(found) < len(names):
        return "logit", [as_text(name) for name in names]
    return found[0][1].lower(), [match[2] or "" for match in found]


class Contract:
    def __init__(self, bundle: "Bundle") -> None:
        self._bundle = bundle
        self.width = len(bundle.classes)
        self.declaration_checks: dict[str, Callable[[Any], object]] = {
            "model_revision": self._check_revision,
            "preprocessing": self._check_preprocessing,
            "classes": self._check_classes,
        }

    def _check_revision(self, declared: Any) -> None:
        revision, expected = as_text(declared), self._bundle.model_revision
        if expected is not None and revision != expected:
            if not revision:
                raise Breach("missing_field: model_revision")
            raise Breach(f"wrong_model_revision: {revision!r}, not {expected!r}")

    def _check_preprocessing(self, declared: Any) -> None:
        expected = self._bundle.preprocessing
        if expected is None or (given := parse_preprocessing(declared)) == expected:
            return
        if given is None:
            raise Breach("missing_field: preprocessing")
        for key in {**expected, **given}:
            if key not in given:
                raise Breach(f"missing_field: preprocessing.{key}")
            if key not in expected or given[key] != expected[key]:
                raise Breach(
                    f"wrong_preprocessing: {key} is {given[key]!r}, not {expected.get(key)!r}"
                )

    def _check_declared(self, record: Mapping[str, Any]) -> None:
        self._check_revision(record.get("model_revision"))
        self._check_preprocessing(record.get("preprocessing"))

    def arrange(self, scores: Array, names: Sequence[str] | None, kind: str) -> Array:
        """Logits in the bundle's order. A row of improper probabilities becomes NaN."""
        classes, width = self._bundle.classes, scores.shape[1]
        if width == 1 and self._bundle.lone_score:
            names = names[-1:] if names else None
            if names and names[0] and match_classes(names, classes[1:]) is None:
                raise Breach(f"wrong_label_map: {listing(names)}, not {classes[1]!r}")
            scores = (
                np.c_[1 - scores.astype(float), scores]
                if kind == "prob"
                else with_zero_column(scores)
            )
        elif width != len(classes):
            raise Breach(f"wrong_class_count: {width}, not {len(classes)}")
        elif names is not None and list(names) != classes:
            order = match_classes(names, classes)
            if order is None:
                raise Breach(f"wrong_label_map: {listing(names)}, not {listing(classes)}")
            scores = scores[:, order]
        if kind == "logit":
            return scores
        logits = log_probabilities(scores, self._bundle.probability_floor)
        logits[~are_probabilities(scores)] = np.nan
        return logits

    def _check_classes(self, declared: Any) -> list[str] | None:
        """A label map that a record states beside its scores, as a list or as JSON text."""
        if not isinstance(declared, list | tuple | np.ndarray) and not as_text(declared):
            return None
        try:
            listed = json.loads(declared) if isinstance(declared, str) else declared
            names = [as_text(name) for name in listed]
        except (ValueError, TypeError, RecursionError):
            raise Breach("wrong_label_map: classes is not a list of names") from None
        if match_classes(names, self._bundle.classes) is None:
            raise Breach(f"wrong_label_map: {listing(names)}, not {listing(self._bundle.classes)}")
        return names

    def _scores(self, record: Mapping[str, Any]) -> tuple[str, list[str] | None, Any]:
        names = self._check_classes(record.get("classes"))
        for field, kind in (("logits", "logit"), ("probabilities", "prob")):
            if isinstance(values := record.get(field), Mapping):
                return kind, [as_text(name) for name in values], list(values.values())
            if values is not None and not (isinstance(values, float) and np.isnan(values)):
                return kind, names, values
        found = [(m, v) for k, v in record.items() if (m := SCORE_COLUMN.fullmatch(str(k).strip()))]
        for kind in ("logit", "prob"):
            if flat := [(m[2] or "", v) for m, v in found if m[1].lower() == kind]:
                return kind, [name for name, _ in flat], [value for _, value in flat]
        raise Breach("missing_field: logits")

    def _row(self, record: Any) -> Array:
        if not isinstance(record, Mapping):
            raise Breach(f"malformed_record: a {type(record).__name__}, not a mapping")
        self._check_declared(record)
        kind, names, values = self._scores(record)
        try:
            scores = np.atleast_1d(as_array(values, "logits").astype(np.float64))
        except (ValueError, TypeError, OverflowError):
            raise Breach("non_finite_logit: the scores are not all numbers") from None
        if scores.ndim != 1:
            raise Breach(f"wrong_class_count: the scores have the shape {scores.shape}")
        logits: Array = self.arrange(scores[None], names, kind)[0]
        if kind == "prob" and np.isnan(logits).any():
            raise Breach(IMPROPER)
        return logits

    def check_records(self, records: Iterable[Mapping[str, Any]]) -> Batch:
        if isinstance(records, Mapping | str) or hasattr(records, "columns"):
            raise InputError(
                f"records is a {type(records).__name__}. Give a list of mappings, one an image; "
                "from a data frame, to_dict('records') makes one."
            )
        listed = list(records)
        logits, faults = np.zeros((len(listed), self.width)), {}
        for row, record in enumerate(listed):
            try:
                logits[row] = self._row(record)
            except Breach as breach:
                faults[row] = str(breach)
        receipt_ids, sources, images = (
            [as_text(r.get(field)) if isinstance(r, Mapping) else "" for r in listed]
            for field in ("receipt_id", "source", "image")
        )
        return self.complete(Batch(logits, faults, receipt_ids, sources, images))

    def check_array(
        self,
        logits: Any,
        classes: Sequence[str] | None,
        declared: Mapping[str, Any],
        *columns: Any,
    ) -> Batch:
        """`columns` are the receipt ids, the sources and the image names."""
        scores = as_numbers(logits, "logits")
        if scores.ndim == 1 and (self._bundle.lone_score or not len(scores)):
            scores = scores[:, None]
        if scores.ndim != 2:
            raise InputError(f"logits: the shape is {scores.shape}. Give (images, classes).")
        rows, faults, kind = len(scores), {}, "logit"
        if classes is None and hasattr(logits, "columns"):
            kind, classes = _frame_classes(logits.columns)
        if kind == "logit" and look_like_probabilities(scores):
            warnings.warn(DISGUISED, DemurWarning, stacklevel=3)
        try:
            self._check_declared(declared)
            names = None if classes is None else [as_text(name) for name in classes]
            scores = self.arrange(scores, names, kind)
        except Breach as breach:
            scores = np.zeros((rows, self.width))
            faults = dict.fromkeys(range(rows), str(breach))
        receipt_ids, sources, images = (
            _ids(column, name, rows) for column, name in zip(columns, ARRAY_COLUMNS, strict=True)
        )
        return self.complete(Batch(scores, faults, receipt_ids, sources, images))

    def complete(self, batch: Batch) -> Batch:
        """Add a fault for each row that lacks a required id."""
        for field, values in (("receipt_id", batch.receipt_ids), ("source", batch.sources)):
            if field not in self._bundle.required_fields or isinstance(values, np.ndarray):
                continue
            if values is None or not all(values):
                for row in range(len(batch.logits)):
                    if values is None or not values[row]:
                        batch.faults.setdefault(row, f"missing_field: {field}")
        return batch
