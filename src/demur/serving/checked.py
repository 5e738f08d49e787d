"""Records that have been checked against a contract, and why some of them broke it."""

from dataclasses import dataclass, replace
from enum import StrEnum

from demur.statistics.arrays import Array, Floats
from demur.statistics.splitting import first_spellings

Ids = list[str] | Array


class Fault(StrEnum):
    NON_FINITE_LOGIT = "non_finite_logit"
    BAD_PROBABILITIES = "bad_probabilities"
    BAD_CONFIDENCE = "bad_confidence"
    OTHER_SCALE = "other_scale"
    WRONG_CLASS_COUNT = "wrong_class_count"
    WRONG_LABEL_MAP = "wrong_label_map"
    WRONG_MODEL_REVISION = "wrong_model_revision"
    WRONG_PREPROCESSING = "wrong_preprocessing"
    MISSING_FIELD = "missing_field"
    MALFORMED_RECORD = "malformed_record"
    UNREADABLE_IMAGE = "unreadable_image"


@dataclass(frozen=True)
class Rejection:
    fault: Fault
    detail: str

    def __str__(self) -> str:
        return f"{self.fault}: {self.detail}"


class Breach(Exception):
    """A record breaks the contract."""

    def __init__(self, fault: Fault, detail: str) -> None:
        self.rejection = Rejection(fault, detail)


@dataclass(frozen=True)
class Arranged:
    """Scores in the bundle's order. `misreading` is why the block as a whole cannot be trusted."""

    scores: Array
    rejections: dict[int, Rejection]
    misreading: str | None = None


@dataclass(frozen=True)
class Checked:
    """The model's scores, and the rejection of each row that has one.

    Scores are logits in the contract's class order, or else a class and a confidence a row. Where
    answers are free text, they are the `values`, and `fields` are the fields' names.

    Ids are text, with "" for none, or an integer array. `quality` has a column for each of the
    contract's `measures`. `suspects` are the receipts that rows too broken to read may belong to.
    Once the contract has completed a batch, all its numbers are finite.
    """

    scores: Array
    rejections: dict[int, Rejection]
    receipt_ids: Ids | None
    sources: Ids | None
    images: Ids | None
    quality: Floats | None = None
    suspects: frozenset[str] = frozenset()
    fields: list[str] | None = None
    values: list[str] | None = None

    def in_one_spelling(self) -> "Checked":
        """Ids that differ only in how their accents are stored are one receipt's."""
        if not isinstance(ids := self.receipt_ids, list) or "".join(ids).isascii():
            return self
        spelt = first_spellings([*ids, *self.suspects])
        return replace(self, receipt_ids=spelt[: len(ids)], suspects=frozenset(spelt[len(ids) :]))
