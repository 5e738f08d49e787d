"""How `collect` changes a study that has no manifest."""

import json
import posixpath
import shutil
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

from demur.errors import InputError
from demur.files import copy_picture, replacing, write_text, writing
from demur.inputs.cells import cell_text, read_utf8
from demur.inputs.folders import (
    COLLECTED,
    OFFERED_FILE,
    UNLABELLED_FOLDERS,
    Folder,
    folder_name,
    metadata_columns,
    receipt_folder,
)
from demur.inputs.formats import JSON_LINES
from demur.inputs.image_store import ImageStore
from demur.inputs.manifest import PART
from demur.inputs.parts import kind_of
from demur.inputs.table import Table, read_table
from demur.live.collect.appending import write_edited
from demur.policy.wrong import OFFERED
from demur.serving.reading import Columns
from demur.statistics.splitting import SIDE_SPELLINGS, TRAINING

Row = Mapping[str, Any]
# What reads each new picture, by its name in its row. Other rows are of files in the study.
Pictures = Mapping[str, Callable[[], bytes]]
UNFINISHED = ".unfinished"


def _labelled_image(table: Table, row: Row) -> tuple[str, str]:
    """An image beside which the row belongs, and the folder of its split if there are such."""
    cells = {name: table.text(name).to_pylist() for name in ("image", "label")}
    parts = table.text(PART).to_pylist() if PART in table.columns else [""] * len(table)
    side = SIDE_SPELLINGS.get(cell_text(row.get("split")).casefold())
    usable = [at for at, part in enumerate(parts) if cells["label"][at] and part not in TRAINING]
    at = max(usable or [0], key=lambda at: kind_of(parts[at]) == side)
    steps = cells["image"][at].split("/")
    return cells["image"][at], next((step for step in steps if step.casefold() == parts[at]), "")


def _by_receipt(table: Table, rows: Sequence[Row]) -> list[tuple[list[Row], str, str]]:
    """Each receipt's rows, with what `_labelled_image` says of them."""
    receipts: dict[str, list[Row]] = defaultdict(list)
    for row in rows:
        receipts[cell_text(row["receipt_id"])].append(row)
    sides = {row.get("split"): row for row in rows}
    near = {side: _labelled_image(table, row) for side, row in sides.items()}
    return [(own, *near[own[0].get("split")]) for own in receipts.values()]


def _file_name(place: int, image: str) -> str:
    """Numbered, since a receipt's photos may share a name, and short enough for any system."""
    return f"collected-{place + 1}-{folder_name(posixpath.basename(image)[-50:])}"


def _move(file: Path, home: Path, study: Path) -> None:
    target = home / file.name
    while target.exists() and target != file:
        target = target.with_stem(f"{target.stem}-again")
    with writing(target):
        home.mkdir(parents=True, exist_ok=True)
        file.replace(target)
    _tidy(file.parent, study)


def _tidy(folder: Path, study: Path) -> None:
    """Remove a receipt's folder that has lost its last picture."""
    if study not in (folder, folder.parent):
        with suppress(OSError):
            if [path.name for path in folder.iterdir()] == [OFFERED_FILE]:
                (folder / OFFERED_FILE).unlink()
            folder.rmdir()


def edit_class_folders(
    table: Table, drop: Collection[str], rows: Sequence[Row], pictures: Pictures
) -> None:
    """A receipt gets a folder that names its id. Only files that `collect` wrote are deleted."""
    study, store = table.path, ImageStore(table.path)
    files: dict[str, set[str]] = defaultdict(set)
    for at, receipt in enumerate(table.text("receipt_id").to_pylist()):
        if receipt in drop:
            files[receipt].add(name := store.stored(table.cell("image", at)))
            if not (study / name).is_file():
                raise InputError(
                    f"{study}: {name} must move to another class, but lies in the zip. Unpack the "
                    "zip, delete it, and collect again."
                )
    kept = {store.stored(row["image"]): row for row in rows if row["image"] not in pictures}
    for names in files.values():
        for name in [n for n in names - {*kept} if COLLECTED.fullmatch(posixpath.basename(n))]:
            with writing(study / name):
                (study / name).unlink()
            _tidy((study / name).parent, study)
            names.remove(name)
    for own, _, part in _by_receipt(table, rows):
        receipt, homes = cell_text(own[0]["receipt_id"]), {}
        for row in own:
            label = folder_name(cell_text(row["label"])) or UNLABELLED_FOLDERS[0]
            home = homes[row["image"]] = study / part / label / receipt_folder(receipt)
            if row[OFFERED]:
                write_text(home / OFFERED_FILE, row[OFFERED] + "\n")
        # The photos are written out of sight first, so that a kill leaves no half of one.
        new = {_file_name(at, n): n for at, n in enumerate(homes) if n in pictures}
        for name, image in new.items():
            copy_picture(pictures[image](), study / UNFINISHED / name)
        for name, image in new.items():
            _move(study / UNFINISHED / name, homes[image], study)
        for name in sorted(files[receipt]):
            _move(study / name, homes[kept.get(name, own[0])["image"]], study)
    shutil.rmtree(study / UNFINISHED, ignore_errors=True)


def _typed_like(table: Table, label: Any) -> Any:
    """Hugging Face cannot load JSON Lines whose labels are numbers on some lines only."""
    if table.path.suffix.lower() not in JSON_LINES or not len(table):
        return label
    first = json.loads(read_utf8(table.path).splitlines()[table.numbers[0] - 1])
    numbered = isinstance(first.get(table.own_names[table.standard_names.index("label")]), int)
    return int(label) if numbered and cell_text(label).isdecimal() else label


def edit_metadata(
    table: Table, drop: Collection[str], rows: Sequence[Row], pictures: Pictures, names: Columns
) -> None:
    """No file is replaced unless the copies of all read back with the right names and labels."""
    study, store, needed = table.path, ImageStore(table.path), ["image", "label"]
    files = Folder(study).metadata_files(names, needed)
    file_of = {image: place for place, file in enumerate(files) for image in file.images}
    receipts = enumerate(table.text("receipt_id").to_pylist())
    gone = {store.stored(table.cell("image", at)) for at, receipt in receipts if receipt in drop}
    added: list[dict[str, Row]] = [{} for _ in files]
    for own, neighbour, part in _by_receipt(table, rows):
        for at, row in enumerate(own):
            image = store.stored(row["image"])
            place = file_of[store.stored(neighbour) if image in pictures else image]
            if image in pictures:
                batch = posixpath.join(*image.split("/")[:2])
                home = max(files[place].folder, part, key=len), batch
                inner = receipt_folder(row["receipt_id"]), _file_name(at, image)
                content, image = pictures[image](), posixpath.join(*home, *inner)
                copy_picture(content, study / image)
            added[place][image] = row
    with ExitStack() as stack:
        for file, more in zip(files, added, strict=True):
            old, start = file.table, len(file.folder) + bool(file.folder)
            dropped = [at for at, image in enumerate(file.images) if image in gone]
            if not (dropped or more):
                continue
            typed = {
                label: _typed_like(old, label) for label in {r["label"] for r in more.values()}
            }
            new = [{**r, "image": n[start:], "label": typed[r["label"]]} for n, r in more.items()]
            write_edited(old, dropped, new, scratch := stack.enter_context(replacing(old.path)))
            copy = read_table(scratch, needed, metadata_columns(names))
            for name in needed:
                cells = zip(old.text(name).to_pylist(), file.images, strict=True)
                expected = [cell for cell, image in cells if image not in gone]
                if copy.text(name).to_pylist() != [*expected, *(cell_text(r[name]) for r in new)]:
                    raise InputError(
                        f"{old.path} was left as it is, since rows cannot be added to it safely. "
                        "Put a metadata.csv in its place, and collect again."
                    )
