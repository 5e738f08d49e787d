"""A receipts folder: a manifest, with its images beside it or in one zip."""

import os
import zipfile
import zlib
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import Any

from demur.errors import InputError, listing
from demur.inputs.formats import READERS
from demur.inputs.images import Unreadable
from demur.inputs.labels import LabelKind, label_indices
from demur.inputs.rows import image_rows
from demur.inputs.table import Columns, Table, read_table


def read_manifest(folder: Path, names: Columns) -> Table:
    found = [
        path
        for path in sorted(folder.glob("*"))
        if path.stem.lower() == "manifest" and path.suffix.lower() in READERS
    ]
    if len(found) != 1:
        raise InputError(
            f"{folder} has {len(found)} manifests. Give it one, named manifest and ending in "
            f"{', '.join(READERS)}."
        )
    table = read_table(found[0], ["image", "receipt_id", "label"], names)
    table.refuse_faults()
    return table


def manifest_rows(table: Table, classes: Sequence[str], label_kind: LabelKind) -> Any:
    rows = image_rows(table, label_indices(table, classes, label_kind))
    for row, name in enumerate(rows["image"].to_pylist()):
        if name[0] == "/" or name[1:3] == ":/" or ".." in name.split("/"):
            table.refuse(
                row,
                f"the image {name!r} is outside the receipts folder, where DVC would not see "
                "it change. Give a path inside the folder, relative to it.",
            )
    return rows


class ImageStore:
    """The bytes of each image, by its name in the manifest. Safe to share between threads."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._zips = [path for path in sorted(folder.glob("*")) if path.suffix.lower() == ".zip"]
        if len(self._zips) > 1:
            raise InputError(
                f"{folder} has the zips {listing(self._zips)}. Pack the images in one."
            )

    @cached_property
    def _archive(self) -> zipfile.ZipFile:
        try:
            return zipfile.ZipFile(self._zips[0])
        except zipfile.BadZipFile as error:
            raise InputError(f"{self._zips[0]} is damaged ({error}). Pack it again.") from None

    @cached_property
    def _packed(self) -> dict[str, zipfile.ZipInfo]:
        members = self._archive.infolist() if self._zips else []
        return {str(PurePosixPath(m.filename.replace("\\", "/"))): m for m in members}

    def _member(self, name: str) -> zipfile.ZipInfo | None:
        return self._packed.get(name.removeprefix("./"))

    def __contains__(self, name: str) -> bool:
        return self._member(name) is not None or os.path.isfile(os.path.join(self._folder, name))

    def read(self, name: str) -> bytes:
        try:
            member, loose = self._member(name), os.path.join(self._folder, name)
            content = self._archive.read(member) if member else Path(loose).read_bytes()
            if member and os.path.exists(loose) and Path(loose).read_bytes() != content:
                raise Unreadable("the zip and the folder hold different files of this name")
            return content
        except FileNotFoundError:
            raise Unreadable("missing") from None
        except (OSError, RuntimeError, zipfile.BadZipFile, zlib.error) as error:
            raise Unreadable(getattr(error, "strerror", None) or str(error)) from None
