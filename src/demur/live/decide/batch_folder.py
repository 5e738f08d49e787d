"""A decided batch on disk: the folder that `demur decide --out` writes."""

import json
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from demur.errors import InputError
from demur.files import digest, read_json, write_json, write_text
from demur.inputs.dataset import codes
from demur.serving.bundle import Bundle
from demur.statistics.arrays import Array, Bools, Ints

FORMAT_VERSION = 1
UNSURE = -2  # as an answer's class index, where -1 is no answer


@dataclass(frozen=True)
class Label:
    """batch.json. `policy` is how the bundle was named on the command line."""

    id: str
    policy: str
    has_pictures: bool
    format_version: int = FORMAT_VERSION


@dataclass(frozen=True)
class ReviewAnswers:
    """answers.json: each answered image's class, or None for unsure.

    `joined` lists the receipts that were sent to the project's study.
    """

    labels: dict[str, str | None] = field(default_factory=dict)
    joined: list[str] = field(default_factory=list)


def item(batch: str, row: int) -> str:
    """A name for one row that no spreadsheet takes for a number or a date."""
    return f"b{batch}-{row}"


def picture_name(image: str) -> str:
    """As it is stored. A zip can hold a longer name than a file system allows."""
    parts = image.removeprefix("./").split("/")
    return "/".join(p if len(p.encode()) < 256 else digest(p) + p[-8:] for p in parts)


def keep_out_of_git(folder: Path) -> None:
    if not (folder / ".gitignore").exists():
        write_text(folder / ".gitignore", "# A batch holds customers' pictures and data.\n*\n")


@dataclass(frozen=True)
class DecidedBatch:
    """`rows` is decisions.parquet, in which every row has an image name and a receipt id."""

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
        label = read_json(folder / "batch.json", Label)
        return cls(folder, label, Bundle.load(folder / "bundle.json"), rows)

    def column(self, name: str) -> Array:
        return np.asarray(self.rows[name])

    @cached_property
    def receipt(self) -> Ints:
        return codes(self.rows["receipt_id"])

    def count(self, rows: Bools) -> int:
        """How many receipts have one of these rows."""
        return len(np.unique(self.receipt[rows]))

    @property
    def queued(self) -> Bools:
        queued: Bools = self.column("sample") | (self.column("decision") != "accept")
        return queued

    def records(self, rows: Ints) -> list[dict[str, Any]]:
        with pq.ParquetFile(self.folder / "records.parquet") as file:
            return list(file.read().take(rows).to_pylist())

    def picture(self, image: str) -> Path:
        return self.folder / "images" / picture_name(image)

    @property
    def answers(self) -> ReviewAnswers:
        path = self.folder / "answers.json"
        return read_json(path, ReviewAnswers) if path.exists() else ReviewAnswers()

    def save(self, answers: ReviewAnswers) -> None:
        if answers != self.answers:
            write_json(self.folder / "answers.json", answers)

    def answered(self, answers: ReviewAnswers) -> Ints:
        """Each row's class index, UNSURE or -1."""
        index = {name: at for at, name in enumerate(self.bundle.contract.classes)}
        given = {image: index[name] if name else UNSURE for image, name in answers.labels.items()}
        return np.array([given.get(image, -1) for image in self.column("image")], np.intp)
