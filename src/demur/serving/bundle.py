"""Everything that serving a policy needs, in one checksummed JSON file."""

import json
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any, Literal

from pydantic import TypeAdapter, ValidationError

from demur.errors import InputError, explain, listing
from demur.files import digest, write_json
from demur.policy.budget import Budget
from demur.serving.contract import Contract
from demur.serving.decisions import Decision, Decisions, ReceiptDecision, apply_policy
from demur.statistics.profile import Reference

FORMAT_VERSION = 1


@dataclass(frozen=True)
class SourceTemperature:
    """The temperature that a source is served with, whether it is its own, and why."""

    temperature: float
    own: bool
    reason: str


@dataclass(frozen=True)
class Bundle:
    """A calibrated accept-or-review policy for one frozen model. Get one with `Bundle.load`."""

    model_revision: str | None
    classes: list[str]
    preprocessing: dict[str, Any] | None
    required_fields: list[str]
    lone_score: bool
    probability_floor: float | None
    temperature: float
    sources: dict[str, SourceTemperature]
    unseen_source: Literal["global", "review"]
    threshold: float
    unit: Literal["receipt", "image"]
    budget: Budget
    budget_met: bool
    guarantee: str
    spot_check_share: float
    spot_check_salt: str
    validation: Reference | None

    @classmethod
    def load(cls, path: str | PathLike[str]) -> "Bundle":
        """Read a bundle.json. A damaged, edited or newer file raises InputError."""
        remedy = "Copy it again from the run that made it."
        try:
            content = json.loads(Path(path).read_bytes())
        except OSError as error:
            raise InputError(f"{path}: {error.strerror}. Give the path of a bundle.json.") from None
        except (ValueError, RecursionError) as error:
            raise InputError(f"{path} is damaged: not valid JSON ({error}). {remedy}") from None
        version = content.get("format_version") if isinstance(content, dict) else None
        if type(version) is not int or version < 1:
            raise InputError(f"{path} is not a bundle: it has no valid format_version. {remedy}")
        if version > FORMAT_VERSION:
            raise InputError(
                f"{path} has the newer format_version {version}, and this demur reads up to "
                f"{FORMAT_VERSION}. Upgrade demur."
            )
        if content.pop("checksum", None) != _checksum(content):
            raise InputError(
                f"{path} was edited or damaged: its checksum does not match. An edited bundle "
                f"has no guarantee, so change the config and run again instead. {remedy}"
            )
        if content.get("threshold", 0) is None:
            content["threshold"] = math.inf
        try:
            return TypeAdapter(cls).validate_python(content)
        except ValidationError as error:
            raise InputError(f"{path} is damaged: {explain(error)}. {remedy}") from None

    def save(self, path: str | PathLike[str]) -> None:
        """Write the bundle atomically. The same bundle always gives the same bytes."""
        fields = json.loads(TypeAdapter(Bundle).dump_json(self))
        content = {"format_version": FORMAT_VERSION, **fields}
        write_json(Path(path), {**content, "checksum": _checksum(content)})

    @cached_property
    def _contract(self) -> Contract:
        return Contract(self)

    def decide(self, record: Mapping[str, Any]) -> Decision:
        """Decide one record. Under unit `receipt` it is taken for its receipt's only image."""
        return self.decide_records([record])[0]

    def decide_receipt(self, records: Iterable[Mapping[str, Any]]) -> ReceiptDecision:
        """Decide all the images of one receipt together."""
        images = list(self.decide_records(records))
        ids = sorted({image.receipt_id for image in images} - {""})
        if len(ids) > 1 or not images:
            raise InputError(
                f"decide_receipt got {len(images)} records with the receipt ids [{listing(ids)}]. "
                "Give the images of one receipt, or use decide_records."
            )
        return ReceiptDecision.of(ids[0] if ids else "", images)

    def decide_records(self, records: Iterable[Mapping[str, Any]]) -> Decisions:
        """Decide each record, in order. Keep a receipt's images in one call."""
        return apply_policy(self, self._contract.check_records(records))

    def decide_batch(
        self,
        logits: Any,
        *,
        receipt_ids: Any = None,
        sources: Any = None,
        images: Any = None,
        classes: Sequence[str] | None = None,
        model_revision: str | None = None,
        preprocessing: Mapping[str, Any] | str | None = None,
    ) -> Decisions:
        """Decide an (n, classes) array, whose columns are `classes` or else the bundle's.

        `receipt_ids`, `sources` and `images` hold one value a row. Keep a receipt's images in
        one call.
        """
        declared = {"model_revision": model_revision, "preprocessing": preprocessing}
        batch = self._contract.check_array(logits, classes, declared, receipt_ids, sources, images)
        return apply_policy(self, batch)


def _checksum(content: Any) -> str:
    # Tools such as jq write 1.0 as 1, which is no edit.
    return digest(json.loads(json.dumps(content), parse_int=float))
