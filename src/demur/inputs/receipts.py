"""A receipts folder: its images, beside or in one zip, and what says which receipt each is."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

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

STUDY_COLUMNS = ("image", "receipt_id", "label")


def manifest_file(folder: Path) -> Path | None:
    named = [path for path in sorted(folder.glob("*")) if path.stem.lower() == "manifest"]
    found = [path for path in named if path.suffix.lower() in READERS]
    if len(found) == 1:
        return found[0]
    if any(path.is_file() and not path.name.lower().endswith(SUFFIXES) for path in named):
        raise InputError(
            f"{folder} has {len(found)} manifests that demur can read. Give it one, named manifest "
            f"and ending in {', '.join(READERS)}."
        )
    return None


def _read_files(
    folder: Path, names: Columns, required: Sequence[str], usual: Reading | None
) -> Manifest:
    """A row a file. Where no label is `required`, as for a day's receipts, bare pictures do."""
    if file := manifest_file(folder):
        table = read_table(file, required, names, usual)
        if len(table) or "label" in required:
            table.refuse_faults()
        return Manifest(**vars(table))
    if (listed := Folder(folder)).metadata:
        return listed.read_metadata(names, required, usual)
    return listed.read_pictures(labelled="label" in required)


def by_page(files: Manifest, store: ImageStore) -> Manifest:
    """A page has the cells of its file's row. The file's name stands in for a receipt id."""
    names = [name.replace("\\", "/") for name in files.text("image").to_pylist()]
    require_inside(files, names)
    pages = [store.images_in(name) for name in names]
    if (images := [*chain.from_iterable(pages)]) == names:
        return files
    rows = np.repeat(np.arange(len(names)), [*map(len, pages)])
    given = files.text("receipt_id").to_pylist() if "receipt_id" in files.columns else None
    ids = [(given[at] if given else "") or names[at] * (pages[at] != [names[at]]) for at in rows]
    texts = {"image": images, "receipt_id": ids}
    made = {name: pa.chunked_array([each], pa.string()) for name, each in texts.items()}
    columns = files.only(rows, *files.columns).columns | made
    return replace(files, columns=columns, numbers=files.numbers[rows], _texts=made, _codes={})


def read_manifest(
    folder: Path,
    names: Columns,
    required: Sequence[str] = STUDY_COLUMNS,
    usual: Reading | None = None,
) -> Manifest:
    """A row an image, and so a row for each page of a PDF or a TIFF."""
    return by_page(_read_files(folder, names, required, usual), ImageStore(folder))


def labelled_rows(table: Table, labels: Labels) -> Any:
    """A manifest's column with the name of a measure is kept as own_<name>."""
    rows = image_rows(table, labels.indices)
    return rows.rename_columns([f"own_{n}" if n in MEASURES else n for n in rows.column_names])


def require_inside(table: Table, images: Sequence[str]) -> None:
    for row, name in enumerate(images):
        if name[:1] == "/" or name[1:3] == ":/" or ".." in name.split("/"):
            table.refuse(
                row,
                f"the image {name!r} is outside the receipts folder, where DVC would not see "
                "it change. Give a path inside the folder, relative to it.",
            )
