"""The table of a receipts folder's images, be it a file of the user's or made from the folder."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, NoReturn

import numpy as np
import pyarrow as pa

from demur.errors import InputError
from demur.files import digest, file_digest
from demur.inputs.table import Table

Layout = Literal["manifest", "metadata", "folders"]
# The column that says which of train/, validation/ and their like an image lies in.
PART = "split_folder"


@dataclass(frozen=True)
class Manifest(Table):
    """Without a manifest file, `path` is the folder, and `places` says where each row is from."""

    layout: Layout = "manifest"
    places: Sequence[str] = ()
    has_ids: bool = True

    @classmethod
    def of_texts(cls, folder: Path, texts: Mapping[str, Sequence[str]], **rest: Any) -> "Manifest":
        """The texts are not trimmed, since a file's name can begin with a space."""
        columns = {name: pa.chunked_array([each], pa.string()) for name, each in texts.items()}
        numbers = np.arange(1, len(texts["image"]) + 1)
        return cls(folder, columns, numbers, {}, _texts=dict(columns), **rest)

    @property
    def digest(self) -> str:
        if self.layout == "manifest":
            return file_digest(self.path)
        return digest({name: self.text(name).to_pylist() for name in self.columns})

    def refuse(self, row: int, problem: str) -> NoReturn:
        if self.layout == "manifest":
            super().refuse(row, problem)
        if self.layout == "folders" and "label" in problem:
            problem += " Without a manifest, a picture's label is the name of its folder."
        raise InputError(f"{self.places[self.numbers[row] - 1]}: {problem}")
