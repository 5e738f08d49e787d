"""Everything that serving a policy needs, in one checksummed JSON file."""

import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, fields
from functools import lru_cache
from operator import attrgetter
from os import PathLike
from pathlib import Path
from typing import Any, Generic, TypeVar, cast

from pydantic import ConfigDict, ValidationError, with_config

from demur.calibration.calibrator import AnyCalibrator, SourceMap, SourceTemperature
from demur.errors import InputError, explain, listing
from demur.files import adapter, digest, write_json
from demur.parts import deciding_digest
from demur.policy.budget import Budget
from demur.policy.policy import Policy
from demur.policy.screening import Unit
from demur.serving.checked import Checked
from demur.serving.contract import Contract
from demur.serving.decisions import Decision, Decisions, ReceiptDecision, decide
from demur.statistics.profile import Reference

T = TypeVar("T")
Content = dict[str, Any]
REMEDY = "Copy it again from the run that made it."
# Format 1 was flat, and `Bundle` still answers to these names, in this order.
FLAT_FIELDS = {
    "model_revision": "contract.model_revision",
    "classes": "contract.classes",
    "preprocessing": "contract.preprocessing",
    "required_fields": "contract.required_fields",
    "lone_score": "contract.lone_score",
    "probability_floor": "contract.probability_floor",
    "temperature": "calibrator.temperature",
    "sources": "calibrator.sources",
    "unseen_source": "policy.screening.sources.unseen",
    "threshold": "policy.threshold",
    "unit": "policy.screening.unit",
    "budget": "policy.budget",
    "budget_met": "policy.budget_met",
    "guarantee": "policy.guarantee",
    "spot_check_share": "policy.spot_checks.share",
    "spot_check_salt": "policy.spot_checks.salt",
    "validation": "baseline",
}


def with_flat_fields(content: Content, flat: Mapping[str, Any]) -> Content:
    """Put each flat field in its place in the parts. An unknown one is left for the reader."""
    placed = {FLAT_FIELDS.get(name, name): value for name, value in flat.items()}
    if isinstance(sources := flat.get("sources"), Mapping):
        placed["policy.screening.sources.seen"] = list(sources) or None
    for place, value in placed.items():
        *parents, name = place.split(".")
        holder = content
        for parent in parents:
            holder = holder.setdefault(parent, {})
        holder[name] = value
    return content


# Each step takes the content of the format that it is keyed by, and gives that of the next.
STEPS: dict[int, Callable[[Content], Content]] = {
    1: lambda flat: with_flat_fields({}, flat),
    2: lambda content: content,  # format 3 only adds fields that have defaults
}
FORMAT_VERSION = max(STEPS) + 1


@lru_cache(maxsize=1)  # an audit reads the same bytes in several steps
def _checksum(text: str | bytes) -> str:
    # Tools such as jq write 1.0 as 1, which is no edit.
    content = json.loads(text, parse_int=float)
    return digest({key: value for key, value in content.items() if key != "checksum"})


def write_content(path: Path, parts: Content) -> None:
    content = {"format_version": FORMAT_VERSION, **parts}
    write_json(path, {**content, "checksum": _checksum(json.dumps(content))})


def read_content(path: Path) -> Content:
    """The bundle's parts as plain data, in the present format."""
    try:
        content = json.loads(text := path.read_bytes())
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}. Give the path of a bundle.json.") from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is damaged: not valid JSON ({error}). {REMEDY}") from None
    version = content.get("format_version") if isinstance(content, dict) else None
    if type(version) is not int or version < 1:
        raise InputError(f"{path} is not a bundle: it has no valid format_version. {REMEDY}")
    if version > FORMAT_VERSION:
        raise InputError(
            f"{path} has the newer format_version {version}, and this demur reads up to "
            f"{FORMAT_VERSION}. Upgrade demur."
        )
    if content.pop("checksum", None) != _checksum(text):
        raise InputError(
            f"{path} was edited or damaged: its checksum does not match. An edited bundle "
            f"has no guarantee, so change the config and run again instead. {REMEDY}"
        )
    del content["format_version"]
    for step in range(version, FORMAT_VERSION):
        content = STEPS[step](content)
    return cast(Content, content)


class _InPart(Generic[T]):
    """A read-only attribute whose value one of the parts holds."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._get = attrgetter(FLAT_FIELDS[name])

    def __get__(self, bundle: object, owner: type) -> T:
        return cast(T, self if bundle is None else self._get(bundle))


@with_config(ConfigDict(extra="forbid"))
@dataclass(frozen=True, init=False)
class Bundle:
    """A calibrated accept-or-review policy for one frozen model. Get one with `Bundle.load`.

    The contract says whether a record is this model's, the calibrator gives its probabilities,
    and the policy accepts it or sends it to review. Monitoring tests against the baseline.
    A model that gives only an answer and a confidence has no `temperature`.
    """

    contract: Contract
    calibrator: AnyCalibrator
    policy: Policy
    baseline: Reference | None

    model_revision = _InPart[str | None]()
    classes = _InPart[list[str]]()
    preprocessing = _InPart[dict[str, Any] | None]()
    required_fields = _InPart[list[str]]()
    lone_score = _InPart[bool]()
    probability_floor = _InPart[float | None]()
    temperature = _InPart[float | None]()
    sources = _InPart[dict[str, SourceTemperature] | dict[str, SourceMap]]()
    unseen_source = _InPart[str]()
    threshold = _InPart[float]()
    unit = _InPart[Unit]()
    budget = _InPart[Budget]()
    budget_met = _InPart[bool]()
    guarantee = _InPart[str]()
    spot_check_share = _InPart[float]()
    spot_check_salt = _InPart[str]()
    validation = _InPart[Reference | None]()

    def __init__(self, *flat: Any, **given: Any) -> None:
        """From the four parts by name. Any attribute above may be given too, or in their place."""
        changes = dict(zip(FLAT_FIELDS, flat, strict=False)) | given
        vars(self).update({f.name: changes.pop(f.name) for f in fields(self) if f.name in changes})
        if changes or len(vars(self)) < len(fields(self)):
            content = with_flat_fields(asdict(self) if vars(self) else {}, changes)
            vars(self).update(vars(self._of(content, "The bundle is incomplete or wrong", "")))

    @classmethod
    def _of(cls, content: Content, problem: str, remedy: str) -> "Bundle":
        try:
            return adapter(cls).validate_python(content)
        except ValidationError as error:
            raise InputError(f"{problem}: {explain(error)}. {remedy}") from None

    @classmethod
    def load(cls, path: str | PathLike[str]) -> "Bundle":
        """Read a bundle.json. A damaged, edited or newer file raises InputError."""
        problem = f"{path} is damaged, or from a newer demur"
        return cls._of(read_content(Path(path)), problem, f"{REMEDY} Or upgrade demur.")

    def save(self, path: str | PathLike[str]) -> None:
        """Write the bundle atomically. The same bundle always gives the same bytes."""
        write_content(Path(path), json.loads(adapter(Bundle).dump_json(self)))

    @property
    def policy_digest(self) -> str:
        """The same for two bundles that decide alike, whatever budgets led to them."""
        return deciding_digest(self.calibrator, self.policy)

    def decides_like(self, other: "Bundle") -> bool:
        """The same model, decisions and spot checks, whatever budgets led to them."""
        model = attrgetter("contract.model_revision", "contract.classes")
        policy = attrgetter("policy_digest", "policy.spot_checks")
        return bool(model(self) == model(other) and policy(self) == policy(other))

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
        return self.decide_checked(self.contract.check_records(records))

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
        quality: Any = None,
    ) -> Decisions:
        """Decide an (n, classes) array, whose columns are `classes` or else the bundle's.

        `receipt_ids`, `sources` and `images` hold one value a row. A bundle with a guard needs
        `quality`: a mapping or a data frame with a column for each `quality_<name>` field. Keep
        a receipt's images in one call.
        """
        if stated := self.contract.stated:
            raise InputError(
                "This bundle's model gives an answer and a confidence, not logits. Call "
                f"decide_records with the keys {listing(stated.columns)}."
            )
        declared = {"model_revision": model_revision, "preprocessing": preprocessing}
        columns = (receipt_ids, sources, images)
        batch = self.contract.check_array(logits, classes, declared, *columns, quality=quality)
        return self.decide_checked(batch)

    def decide_checked(self, batch: Checked) -> Decisions:
        """Decide what the contract has checked. This is for demur's own readers."""
        return decide(self.contract.classes, self.calibrator, self.policy, batch.in_one_spelling())
