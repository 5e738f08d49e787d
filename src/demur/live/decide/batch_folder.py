"""A decided batch on disk: the folder that `demur decide --out` writes."""

import json
import re
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from demur.errors import InputError
from demur.files import digest, read_json, write_text
from demur.inputs.dataset import codes
from demur.inputs.images import Unreadable
from demur.live.decide.queue import Capacity, Place, Plan
from demur.policy.wrong import is_same_text
from demur.serving.bundle import Bundle
from demur.statistics.arrays import Array, Bools, Ints

FORMAT_VERSION = 2
ITEM = re.compile(r"b([0-9a-f]{10})-([0-9]{1,9})(-recheck)?")


@dataclass(frozen=True)
class Origin:
    """How the policy was named on the command line, and the run and version that this meant."""

    policy: str
    run_id: str | None = None
    version: str | None = None


@dataclass(frozen=True)
class Label:
    """batch.json, with the fields of its `Origin`. Format 1 ends at `format_version`."""

    id: str
    policy: str
    has_pictures: bool
    format_version: int = FORMAT_VERSION
    decided_at: str | None = None
    run_id: str | None = None
    version: str | None = None
    capacity: Capacity | None = None


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


def with_plan(rows: Any, plan: Plan) -> Any:
    rows = rows.append_column("place", pa.array(plan.place, pa.string()))
    return rows.append_column("let_through", pa.array(plan.let_through))


def item(batch: str, row: int, *, recheck: bool = False) -> str:
    """A name for one row that no spreadsheet takes for a number or a date. ITEM reads it."""
    return f"b{batch}-{row}{'-recheck' * recheck}"


def picture_name(image: str) -> str:
    """As it is stored. A zip can hold a longer name than a file system allows."""
    parts = image.removeprefix("./").split("/")
    return "/".join(p if len(p.encode()) < 256 else digest(p) + p[-8:] for p in parts)


def keep_out_of_git(folder: Path) -> None:
    if not (folder / ".gitignore").exists():
        write_text(folder / ".gitignore", "# A batch holds customers' pictures and data.\n*\n")


@dataclass(frozen=True)
class DecidedBatch:
    """`rows` is decisions.parquet, in which every row has an image name and a receipt id.

    Its columns `place` and `let_through` hold the day's `Plan`. Where answers are free text, a row
    is one `field` of its image.
    """

    folder: Path
    label: Label
    bundle: Bundle
    rows: Any

    @classmethod
    def load(cls, folder: Path) -> "DecidedBatch":
        try:
            version = json.loads((folder / "batch.json").read_bytes())["format_version"]
            if version > FORMAT_VERSION:
                raise InputError(f"{folder} has the newer format {version}. Upgrade demur.")
            with pq.ParquetFile(folder / "decisions.parquet") as file:
                rows = file.read()
        except InputError:
            raise
        except (OSError, ValueError, KeyError, TypeError, pa.ArrowException):
            raise InputError(
                f"{folder} is not a whole decided batch. Give a folder that `demur decide --out` "
                "has finished."
            ) from None
        if "place" not in rows.column_names:  # format 1 knew no capacity
            accepted = np.asarray(rows["decision"]) == "accept"
            rows = with_plan(rows, Plan.unlimited(accepted, np.asarray(rows["sample"])))
        label = read_json(folder / "batch.json", Label)
        return cls(folder, label, Bundle.load(folder / "bundle.json"), rows)

    @cached_property
    def _columns(self) -> dict[str, Array]:
        return {}

    def column(self, name: str) -> Array:
        """Made once, since text is slow to convert, and so read-only."""
        if name not in self._columns:
            self._columns[name] = np.asarray(self.rows[name])
            self._columns[name].flags.writeable = False
        return self._columns[name]

    @property
    def has_fields(self) -> bool:
        return self.bundle.contract.has_fields

    @cached_property
    def keys(self) -> list[str]:
        """What names each row: its image, and after a tab any field, or a nameless one's row."""
        images: list[str] = self.column("image").tolist()
        if not self.has_fields:
            return images
        named = enumerate(zip(images, self.column("field"), strict=True))
        return [f"{image}\t{field or f'{chr(9)}{row}'}" for row, (image, field) in named]

    def described(self, row: int) -> str:
        field = f"the field {self.column('field')[row]!r} of " if self.has_fields else ""
        return f"{field}{self.column('image')[row]!r}"

    @cached_property
    def predicted_index(self) -> Ints:
        """The place among the classes of each row's class or field, and -1 for a reject."""
        names = self.rows["field" if self.has_fields else "predicted"]
        places = pc.index_in(names, pa.array(self.bundle.contract.classes)).fill_null(-1)
        return np.where(np.asarray(self.rows["predicted"].is_null()), -1, places).astype(np.intp)

    def same(self, one: str | None, other: str | None) -> bool:
        """Whether two answers are one: the same class, or values that the bundle's rule matches."""
        stated = self.bundle.contract.stated
        if one is None or other is None or not (stated and stated.fields):
            return one == other
        return is_same_text(one, other, stated.match)

    @cached_property
    def receipt(self) -> Ints:
        return codes(self.rows["receipt_id"])

    @cached_property
    def unit(self) -> Ints:
        """Each row's receipt, or the row itself where the policy's unit is the image."""
        return self.receipt if self.bundle.policy.unit == "receipt" else np.arange(len(self.rows))

    def units(self, rows: Bools) -> int:
        return int(np.count_nonzero(np.bincount(self.unit[rows])))

    def count(self, rows: Bools) -> int:
        """How many receipts have one of these rows."""
        return int(np.count_nonzero(np.bincount(self.receipt[rows])))

    @property
    def queued(self) -> Bools:
        return ~np.isin(self.column("place"), [Place.NONE, Place.OVERFLOW])

    def records(self, rows: Ints) -> list[dict[str, Any]]:
        with pq.ParquetFile(self.folder / "records.parquet") as file:
            return list(file.read().take(rows).to_pylist())

    def picture(self, image: str) -> Path:
        return self.folder / "images" / picture_name(image)

    def read_picture(self, image: str) -> bytes:
        if not self.picture(image).is_file():
            raise Unreadable("missing")
        return self.picture(image).read_bytes()


def load_batches(folder: Path) -> list[DecidedBatch]:
    """The batch itself, or those directly inside a folder of batches."""
    inside = sorted(path.parent for path in folder.glob("*/batch.json"))
    folders = inside if inside and not (folder / "batch.json").exists() else [folder]
    batches: dict[str, DecidedBatch] = {}
    for batch in map(DecidedBatch.load, folders):
        if (first := batches.setdefault(batch.label.id, batch)) is not batch:
            raise InputError(f"{first.folder} and {batch.folder} are the same batch. Keep one.")
    return list(batches.values())
