"""A receipts folder: its images, beside or in one zip, and what says which receipt each is."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from demur.errors import InputError
from demur.inputs.folders import Folder
from demur.inputs.formats import READERS
from demur.inputs.image_store import ImageStore as ImageStore
from demur.inputs.images import SUFFIXES
from demur.inputs.labels import Labels
from demur.inputs.manifest import Manifest
from demur.inputs.quality import MEASURES
from demur.inputs.rows import image_rows
from demur.inputs.table import Table, read_table
from demur.serving.reading import Columns, Reading


def read_manifest(
    folder: Path,
    names: Columns,
    required: Sequence[str] = ("image", "receipt_id", "label"),
    usual: Reading | None = None,
) -> Manifest:
    """Where no label is `required`, as for a day's receipts, bare pictures will do."""
    named = [path for path in sorted(folder.glob("*")) if path.stem.lower() == "manifest"]
    found = [path for path in named if path.suffix.lower() in READERS]
    if len(found) == 1:
        table = read_table(found[0], required, names, usual)
        table.refuse_faults()
        return Manifest(**vars(table))
    if any(path.is_file() and not path.name.lower().endswith(SUFFIXES) for path in named):
        raise InputError(
            f"{folder} has {len(found)} manifests that demur can read. Give it one, named manifest "
            f"and ending in {', '.join(READERS)}."
        )
    if (listed := Folder(folder)).metadata:
        return listed.read_metadata(names, required, usual)
    return listed.read_pictures(labelled="label" in required)


def labelled_rows(table: Table, labels: Labels) -> Any:
    """A manifest's column with the name of a measure is kept as own_<name>."""
    rows = image_rows(table, labels.indices)
    rows = rows.rename_columns([f"own_{n}" if n in MEASURES else n for n in rows.column_names])
    require_inside(table, rows["image"].to_pylist())
    return rows


def require_inside(table: Table, images: Sequence[str]) -> None:
    for row, name in enumerate(images):
        if name[0] == "/" or name[1:3] == ":/" or ".." in name.split("/"):
            table.refuse(
                row,
                f"the image {name!r} is outside the receipts folder, where DVC would not see "
                "it change. Give a path inside the folder, relative to it.",
            )
