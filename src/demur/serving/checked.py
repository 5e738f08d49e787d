"""Records that have been checked against a contract, and why some of them broke it."""

from dataclasses import dataclass, replace
from enum import StrEnum

from demur.statistics.arrays import Array, Floats
from demur.statistics.splitting import first_spellings

Ids = list[str] | Array


class Fault(StrEnum):
    NON_FINITE_LOGIT = "non_finite_logit"
    BAD_PROBABILITIES = "bad_probabilities"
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
class Checked:
    """Logits in the contract's class order, and the rejection of each row that has one.

    Ids are text, with "" for none, or an integer array. `quality` has a column for each of the
    contract's `measures`. `suspects` are the receipts that rows too broken to read may belong to.
    Once the contract has completed a batch, all its numbers are finite.
    """

    logits: Array
    rejections: dict[int, Rejection]
    receipt_ids: Ids | None
    sources: Ids | None
    images: Ids | None
    quality: Floats | None = None
    suspects: frozenset[str] = frozenset()

    def in_one_spelling(self) -> "Checked":
        """Ids that differ only in how their accents are stored are one receipt's."""
        if not isinstance(ids := self.receipt_ids, list) or "".join(ids).isascii():
            return self
        spelt = first_spellings([*ids, *self.suspects])
        return replace(self, receipt_ids=spelt[: len(ids)], suspects=frozenset(spelt[len(ids) :]))
