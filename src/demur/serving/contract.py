"""What a record must be before any confidence is computed for it."""

import json
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from demur.errors import DemurWarning, InputError, listing
from demur.serving.batch import Batch, Breach, Fault, Ids, Rejection
from demur.serving.scores import (
    SCORE_COLUMN,
    are_probabilities,
    log_probabilities,
    look_like_probabilities,
    match_classes,
)
from demur.statistics.arrays import (
    Array,
    Floats,
    as_array,
    as_column,
    as_numbers,
    as_text,
    with_zero_column,
)
from demur.statistics.blocks import spans

ARRAY_COLUMNS = ("receipt_ids", "sources", "images")
DISGUISED = "These logits look like probabilities. Give the scores from before the softmax."
IMPROPER = Rejection(Fault.BAD_PROBABILITIES, "they must be numbers from 0 to 1 that sum to 1")
QUALITY_PREFIX = "quality_"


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


def _number(value: Any) -> float:
    try:
        return float(value)
    except (ValueError, TypeError, OverflowError):
        return np.nan


@dataclass(frozen=True)
class Contract:
    """The part of a bundle that says whether a record is this model's. None is unknown."""

    model_revision: str | None
    classes: list[str]
    preprocessing: dict[str, Any] | None
    required_fields: list[str]
    lone_score: bool
    probability_floor: float | None

    @property
    def width(self) -> int:
        return len(self.classes)

    @property
    def measures(self) -> list[str]:
        """The fields that the guard reads."""
        return [field for field in self.required_fields if field.startswith(QUALITY_PREFIX)]

    @property
    def declaration_checks(self) -> dict[str, Callable[[Any], object]]:
        return {
            "model_revision": self._check_revision,
            "preprocessing": self._check_preprocessing,
            "classes": self._check_classes,
        }

    def _check_revision(self, declared: Any) -> None:
        revision, expected = as_text(declared), self.model_revision
        if expected is not None and revision != expected:
            if not revision:
                raise Breach(Fault.MISSING_FIELD, "model_revision")
            raise Breach(Fault.WRONG_MODEL_REVISION, f"{revision!r}, not {expected!r}")

    def _check_preprocessing(self, declared: Any) -> None:
        expected = self.preprocessing
        if expected is None or (given := parse_preprocessing(declared)) == expected:
            return
        if given is None:
            raise Breach(Fault.MISSING_FIELD, "preprocessing")
        for key in {**expected, **given}:
            if key not in given:
                raise Breach(Fault.MISSING_FIELD, f"preprocessing.{key}")
            if key not in expected or given[key] != expected[key]:
                raise Breach(
                    Fault.WRONG_PREPROCESSING, f"{key} is {given[key]!r}, not {expected.get(key)!r}"
                )

    def _check_declared(self, record: Mapping[str, Any]) -> None:
        self._check_revision(record.get("model_revision"))
        self._check_preprocessing(record.get("preprocessing"))

    def arrange(self, scores: Array, names: Sequence[str] | None, kind: str) -> Array:
        """Logits in the bundle's order. A row of improper probabilities becomes NaN."""
        classes, width = self.classes, scores.shape[1]
        if width == 1 and self.lone_score:
            names = names[-1:] if names else None
            if names and names[0] and match_classes(names, classes[1:]) is None:
                raise Breach(Fault.WRONG_LABEL_MAP, f"{listing(names)}, not {classes[1]!r}")
            scores = (
                np.c_[1 - scores.astype(float), scores]
                if kind == "prob"
                else with_zero_column(scores)
            )
        elif width != len(classes):
            raise Breach(Fault.WRONG_CLASS_COUNT, f"{width}, not {len(classes)}")
        elif names is not None and list(names) != classes:
            order = match_classes(names, classes)
            if order is None:
                raise Breach(Fault.WRONG_LABEL_MAP, f"{listing(names)}, not {listing(classes)}")
            scores = scores[:, order]
        if kind == "logit":
            return scores
        logits = log_probabilities(scores, self.probability_floor)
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
            raise Breach(Fault.WRONG_LABEL_MAP, "classes is not a list of names") from None
        if match_classes(names, self.classes) is None:
            raise Breach(Fault.WRONG_LABEL_MAP, f"{listing(names)}, not {listing(self.classes)}")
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
        raise Breach(Fault.MISSING_FIELD, "logits")

    def _row(self, record: Any) -> Array:
        if not isinstance(record, Mapping):
            raise Breach(Fault.MALFORMED_RECORD, f"a {type(record).__name__}, not a mapping")
        self._check_declared(record)
        kind, names, values = self._scores(record)
        try:
            scores = np.atleast_1d(as_array(values, "logits").astype(np.float64))
        except (ValueError, TypeError, OverflowError):
            raise Breach(Fault.NON_FINITE_LOGIT, "the scores are not all numbers") from None
        if scores.ndim != 1:
            raise Breach(Fault.WRONG_CLASS_COUNT, f"the scores have the shape {scores.shape}")
        logits: Array = self.arrange(scores[None], names, kind)[0]
        if kind == "prob" and np.isnan(logits).any():
            raise Breach(IMPROPER.fault, IMPROPER.detail)
        return logits

    def check_records(self, records: Iterable[Mapping[str, Any]]) -> Batch:
        if isinstance(records, Mapping | str) or hasattr(records, "columns"):
            raise InputError(
                f"records is a {type(records).__name__}. Give a list of mappings, one an image; "
                "from a data frame, to_dict('records') makes one."
            )
        listed = list(records)
        logits, rejections = np.zeros((len(listed), self.width)), {}
        for row, record in enumerate(listed):
            try:
                logits[row] = self._row(record)
            except Breach as breach:
                rejections[row] = breach.rejection
        receipt_ids, sources, images = (
            [as_text(r.get(field)) if isinstance(r, Mapping) else "" for r in listed]
            for field in ("receipt_id", "source", "image")
        )
        quality = {
            name: [_number(r.get(name)) if isinstance(r, Mapping) else np.nan for r in listed]
            for name in self.measures
        }
        return self.complete(Batch(logits, rejections, receipt_ids, sources, images), quality)

    def check_array(
        self,
        logits: Any,
        classes: Sequence[str] | None,
        declared: Mapping[str, Any],
        *columns: Any,
        quality: Any = None,
    ) -> Batch:
        """`columns` are the receipt ids, the sources and the image names."""
        scores = as_numbers(logits, "logits")
        if scores.ndim == 1 and (self.lone_score or not len(scores)):
            scores = scores[:, None]
        if scores.ndim != 2:
            raise InputError(f"logits: the shape is {scores.shape}. Give (images, classes).")
        rows, rejections, kind = len(scores), {}, "logit"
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
            rejections = dict.fromkeys(range(rows), breach.rejection)
        receipt_ids, sources, images = (
            _ids(column, name, rows) for column, name in zip(columns, ARRAY_COLUMNS, strict=True)
        )
        return self.complete(Batch(scores, rejections, receipt_ids, sources, images), quality)

    def _quality(self, columns: Any, rows: int) -> Floats | None:
        """NaN stands for a measure that is absent or no number."""
        if not self.measures:
            return None
        quality = np.full((rows, len(self.measures)), np.nan)
        for index, name in enumerate(self.measures):
            if columns is not None and name in columns:
                values = as_column(as_array(columns[name], name), name, rows)
                quality[:, index] = (
                    values if values.dtype.kind in "fiu" else [*map(_number, values)]
                )
        return quality

    def _finite_logits(self, batch: Batch) -> Array:
        logits, broken = batch.logits, []
        for span in spans(logits):
            if not (finite := np.isfinite(logits[span])).all():
                for at in np.flatnonzero(~finite.all(axis=1)).tolist():
                    row, column = span.start + at, int(finite[at].argmin())
                    detail = f"{self.classes[column]!r} is {logits[row, column]}"
                    batch.rejections.setdefault(row, Rejection(Fault.NON_FINITE_LOGIT, detail))
                    broken.append(row)
        if broken:
            logits = logits.copy()
            logits[broken] = 0
        return logits

    def complete(self, batch: Batch, quality_columns: Any = None) -> Batch:
        """Reject each row that lacks a required id or measure, or has a non-finite logit."""
        rows, rejections = len(batch.logits), batch.rejections
        for field, values in (("receipt_id", batch.receipt_ids), ("source", batch.sources)):
            if field not in self.required_fields or isinstance(values, np.ndarray):
                continue
            if values is None or not all(values):
                for row in range(rows):
                    if values is None or not values[row]:
                        rejections.setdefault(row, Rejection(Fault.MISSING_FIELD, field))
        if (quality := self._quality(quality_columns, rows)) is not None:
            absent, measures = ~np.isfinite(quality), self.measures
            for row, index in np.argwhere(absent).tolist():
                rejections.setdefault(row, Rejection(Fault.MISSING_FIELD, measures[index]))
            quality[absent] = 0
        return replace(batch, logits=self._finite_logits(batch), quality=quality)
