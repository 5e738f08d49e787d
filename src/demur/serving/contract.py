"""What a record must be before any confidence is computed for it."""

import json
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from demur.errors import DemurWarning, InputError, listing
from demur.serving.checked import Arranged, Breach, Checked, Fault, Ids, Rejection
from demur.serving.reading import QUALITY_PREFIX, Reading, match_classes, plain, respellings
from demur.serving.scores import Layout, as_number, scores_of, stated_classes
from demur.serving.stated import NO_ANSWER, Stated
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
from demur.statistics.categories import Categories
from demur.statistics.likeliest import completed
from demur.statistics.misreading import Kind, are_percentages, are_probabilities, misreading
from demur.statistics.softmax import log_probabilities, with_complement

ARRAY_COLUMNS = ("receipt_ids", "sources", "images")
IMPROPER = Rejection(Fault.BAD_PROBABILITIES, "they must be numbers from 0 to 1 that sum to 1")
PERCENTAGES = Rejection(Fault.BAD_PROBABILITIES, "they look like percentages; divide them by 100")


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


def _ids(rows: int, name: str, values: Any) -> Ids | None:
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


@dataclass(frozen=True)
class Contract:
    """The part of a bundle that says whether a record is this model's. None is unknown.

    A record's source that differs from one of `sources` only in case or spacing is that source.
    `label_map` has the study's labels as this model knows them, or None for a class that it lacks.
    With `partial_scores`, a record may score only its likeliest classes. With `stated`, it has an
    answer and one confidence in place of scores.
    """

    model_revision: str | None
    classes: list[str]
    preprocessing: dict[str, Any] | None
    required_fields: list[str]
    lone_score: bool
    probability_floor: float | None
    reading: Reading = Reading()  # noqa: RUF009 (it is frozen)
    sources: tuple[str, ...] = ()
    label_map: dict[str, str | None] | None = None
    partial_scores: bool = False
    stated: Stated | None = None

    @property
    def has_fields(self) -> bool:
        """Whether answers are free text, and the `classes` are the names of their fields."""
        return bool(self.stated and self.stated.fields)

    @property
    def judged(self) -> bool:
        return bool(self.stated and self.stated.judged)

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
            **({} if self.stated else {"classes": self._check_classes}),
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
                detail = f"{key} is {given[key]!r}, not {expected.get(key)!r}"
                raise Breach(Fault.WRONG_PREPROCESSING, detail)

    def _check_declared(self, record: Mapping[str, Any]) -> None:
        self._check_revision(record.get("model_revision"))
        self._check_preprocessing(record.get("preprocessing"))

    def _order(self, width: int, names: Sequence[str] | None) -> list[int] | None:
        """Where each class stands among the scores, or None if they need no reordering."""
        classes = self.classes
        if width == 1 and self.lone_score:
            names = names[-1:] if names else None
            if names and names[0] and match_classes(names, classes[1:]) is None:
                raise Breach(Fault.WRONG_LABEL_MAP, f"{listing(names)}, not {classes[1]!r}")
            return None
        if width != len(classes):
            raise Breach(Fault.WRONG_CLASS_COUNT, f"{width}, not {len(classes)}")
        if names is None or list(names) == classes:
            return None
        if (order := match_classes(names, classes)) is None:
            raise Breach(Fault.WRONG_LABEL_MAP, f"{listing(names)}, not {listing(classes)}")
        return order

    def _widened(self, scores: Array, names: Sequence[str]) -> tuple[Array, Sequence[str]]:
        """With NaN for the classes that the scores do not name."""
        named = set(map(plain, names))
        rest = [name for name in self.classes if plain(name) not in named]
        return np.column_stack([scores, np.full((len(scores), len(rest)), np.nan)]), [*names, *rest]

    def arrange(self, scores: Array, names: Sequence[str] | None, kind: Kind) -> Arranged:
        """Judge a block of scores, and turn it into this model's logits. All records pass here."""
        if self.partial_scores and names and len(names) == scores.shape[1]:
            scores, names = self._widened(scores, names)
        rows, width = scores.shape
        try:
            order = self._order(width, names)
        except Breach as breach:
            rejections = dict.fromkeys(range(rows), breach.rejection)
            return Arranged(np.zeros((rows, self.width)), rejections)
        problem = misreading(scores, kind, names)
        if self.partial_scores and self.probability_floor:
            scores = completed(scores, kind, self.probability_floor)
        if width == 1:
            scores = with_complement(scores) if kind == "prob" else with_zero_column(scores)
        elif order is not None:
            scores = scores[:, order]
        if kind == "logit":
            return Arranged(scores, {}, problem)
        improper = np.flatnonzero(~are_probabilities(scores))
        causes = [PERCENTAGES if each else IMPROPER for each in are_percentages(scores[improper])]
        logits = log_probabilities(scores, self.probability_floor)
        logits[improper] = 0
        return Arranged(logits, dict(zip(improper.tolist(), causes, strict=True)), problem)

    def _check_classes(self, declared: Any) -> list[str] | None:
        """A label map that a record states beside its scores, as a list or as JSON text."""
        try:
            names = stated_classes(declared)
        except ValueError:
            raise Breach(Fault.WRONG_LABEL_MAP, "classes is not a list of names") from None
        if names is not None and match_classes(names, self.classes) is None:
            raise Breach(Fault.WRONG_LABEL_MAP, f"{listing(names)}, not {listing(self.classes)}")
        return names

    def check_records(self, records: Iterable[Mapping[str, Any]]) -> Checked:
        if isinstance(records, Mapping | str) or hasattr(records, "columns"):
            raise InputError(
                f"records is a {type(records).__name__}. Give a list of mappings, one an image; "
                "from a data frame, to_dict('records') makes one."
            )
        listed = []
        rejections: dict[int, Rejection] = {}
        for row, record in enumerate(records):
            if not isinstance(record, Mapping):
                detail, record = f"a {type(record).__name__}, not a mapping", {}
                rejections[row] = Rejection(Fault.MALFORMED_RECORD, detail)
            listed.append(self.reading.standardised(record))
        return self.check_standard(listed, rejections, "records")

    def _logits(
        self, records: Sequence[Mapping[str, Any]], rejections: dict[int, Rejection]
    ) -> Arranged:
        blocks: dict[Layout, dict[int, Array]] = {}
        for row, record in enumerate(records):
            try:
                if row not in rejections:
                    stated = self._check_classes(record.get("classes"))
                    layout, scores = scores_of(record, stated, self.classes)
                    blocks.setdefault(layout, {})[row] = scores
            except Breach as breach:
                rejections[row] = breach.rejection
        logits, problem = np.zeros((len(records), self.width)), None
        for layout, block in blocks.items():
            rows, scores = list(block), np.array(list(block.values()), np.float64)
            arranged = self.arrange(scores, layout.names, layout.kind)
            logits[rows], problem = arranged.scores, problem or arranged.misreading
            rejections |= {rows[at]: why for at, why in arranged.rejections.items()}
        return Arranged(logits, rejections, problem)

    def _answers(
        self, stated: Stated, records: Sequence[Mapping[str, Any]], rejections: dict[int, Rejection]
    ) -> Arranged:
        """An empty answer is a value of a field, but an absent one is no answer."""
        for row, record in enumerate(records):
            if record.get("predicted") is None:
                rejections.setdefault(row, NO_ANSWER)
        written = [record.get("confidence") for record in records]
        names, sources = (
            Categories.of([as_text(record.get(name)) for record in records])
            for name in (stated.class_column, "source")
        )
        confidence = np.array([*map(stated.number, written)], np.float64)
        confidence[list(rejections)] = np.nan
        arranged = stated.arrange(self.classes, names, confidence, written.__getitem__, sources)
        return replace(arranged, rejections=arranged.rejections | rejections)

    def check_standard(
        self, records: Sequence[Mapping[str, Any]], rejections: dict[int, Rejection], place: object
    ) -> Checked:
        """Check records whose keys are demur's names. `rejections` are those known already."""

        def texts(name: str) -> list[str]:
            return [as_text(record.get(name)) for record in records]

        for row, record in enumerate(records):
            try:
                self._check_declared(record)
            except Breach as breach:
                rejections.setdefault(row, breach.rejection)
        if self.stated:
            arranged = self._answers(self.stated, records, rejections)
        else:
            arranged = self._logits(records, rejections)
        if arranged.misreading:
            raise InputError(f"{place}: {arranged.misreading}")
        receipt_ids, sources, images = map(texts, ("receipt_id", "source", "image"))
        batch = Checked(arranged.scores, arranged.rejections, receipt_ids, sources, images)
        if self.has_fields:
            batch = replace(batch, fields=texts("field"), values=texts("predicted"))
        quality = {name: [as_number(each.get(name)) for each in records] for name in self.measures}
        return self.complete(batch, quality)

    def check_array(
        self,
        logits: Any,
        classes: Sequence[str] | None,
        declared: Mapping[str, Any],
        *columns: Any,
        quality: Any = None,
    ) -> Checked:
        """`columns` are the receipt ids, the sources and the image names."""
        scores = as_numbers(logits, "logits")
        if scores.ndim == 1 and (self.lone_score or not len(scores)):
            scores = scores[:, None]
        if scores.ndim != 2:
            raise InputError(f"logits: the shape is {scores.shape}. Give (images, classes).")
        rows = len(scores)
        kind: Kind = "logit"
        if classes is None and hasattr(logits, "columns"):
            kind, classes = self.reading.frame_classes(logits.columns)
        names = None if classes is None else [*map(as_text, classes)]
        arranged = Arranged(scores, {}) if self.stated else self.arrange(scores, names, kind)
        if arranged.misreading:
            warnings.warn(arranged.misreading, DemurWarning, stacklevel=3)
        scores, rejections = arranged.scores, arranged.rejections
        try:
            self._check_declared(declared)
        except Breach as breach:
            rejections = dict.fromkeys(range(rows), breach.rejection)
        receipt_ids, sources, images = map(partial(_ids, rows), ARRAY_COLUMNS, columns)
        return self.complete(Checked(scores, rejections, receipt_ids, sources, images), quality)

    def _quality(self, columns: Any, rows: int) -> Floats | None:
        """NaN stands for a measure that is absent or no number."""
        if not self.measures:
            return None
        quality = np.full((rows, len(self.measures)), np.nan)
        for index, name in enumerate(self.measures):
            if columns is not None and name in columns:
                values = as_column(as_array(columns[name], name), name, rows)
                numeric = values.dtype.kind in "fiu"
                quality[:, index] = values if numeric else [*map(as_number, values)]
        return quality

    def _finite_logits(self, batch: Checked) -> Array:
        logits, broken = batch.scores, []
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

    def _with_fields(self, batch: Checked, given: list[str]) -> Checked:
        """Fields get the study's spelling. Without an id, those of one picture are one receipt."""
        assert self.stated
        spelt = {self.stated.key(name): name for name in self.classes}
        usual = {name: spelt.get(self.stated.key(name), name) for name in {*given}}
        ids, images = batch.receipt_ids, batch.images
        if isinstance(images, list) and not isinstance(ids, np.ndarray):
            ids = [own or image for own, image in zip(ids or images, images, strict=True)]
        return replace(batch, fields=[*map(usual.__getitem__, given)], receipt_ids=ids)

    def complete(self, batch: Checked, quality_columns: Any = None) -> Checked:
        """Reject each row that lacks a required id or measure, or has a non-finite logit."""
        rows, rejections = len(batch.scores), batch.rejections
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
        if self.sources and isinstance(sources := batch.sources, list):
            usual = respellings(dict.fromkeys(sources), self.sources)
            batch = replace(batch, sources=[*map(usual.get, sources, sources)]) if usual else batch
        if self.has_fields and batch.fields is not None:
            batch = self._with_fields(batch, batch.fields)
        return replace(batch, scores=self._finite_logits(batch), quality=quality)
