"""Receipts without a manifest: a folder a class, Hugging Face's metadata, or bare pictures."""

import posixpath
import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from urllib.parse import unquote

from demur import limits
from demur.errors import InputError, listing
from demur.inputs.image_store import ImageStore
from demur.inputs.images import SUFFIXES, Unreadable, content_digest, looks_like_picture
from demur.inputs.manifest import PART, Manifest
from demur.inputs.parts import TRAIN, in_training_folder, kind_of
from demur.inputs.table import Table, read_table
from demur.policy.wrong import OFFERED
from demur.serving.reading import Columns, Reading
from demur.statistics.splitting import SIDES, composed

METADATA = ("metadata.csv", "metadata.jsonl", "metadata.parquet")
UNLABELLED_FOLDERS = ("unlabelled", "unlabeled")
# More photos than this in a subfolder are seldom of one receipt.
MANY_PHOTOS = 8
OWN_ID = "receipt_id="
# How `collect` names the pictures that it puts in such a folder.
COLLECTED = re.compile(r"collected-[1-9]\d{0,2}-.*", re.DOTALL)
ID_LENGTH = 16
OFFERED_FILE = f"{OFFERED}.json"
# What some system does not allow in a name, or would hide.
UNSAFE = re.compile(r'[<>:"/\\|?*%\x00-\x1f]|^\.|[. ]\Z')


def folder_name(text: str) -> str:
    """With what a name cannot hold written as in a URL."""
    return UNSAFE.sub(lambda found: f"%{ord(found[0]):02X}", text)


def receipt_folder(receipt_id: str) -> str:
    return OWN_ID + folder_name(receipt_id)


def _natural(name: str) -> list[str]:
    """2.jpg comes before 10.jpg, and a.jpg before a-2.jpg, on every system."""
    stem = posixpath.splitext(composed(name))[0].casefold()
    return [re.sub(r"\d+", lambda number: number[0].zfill(20), stem), name]


def _with_parts(texts: dict[str, list[str]], parts: list[str], notes: list[str]) -> None:
    if not parts:
        return
    texts[PART], kinds = parts, [kind_of(part) or part for part in parts]
    if {*kinds} >= {*SIDES}:
        texts.setdefault("split", kinds)
    elif "split" not in texts and (pooled := sorted(filter(kind_of, {*parts} - {TRAIN}))):
        notes.append(
            f"The receipts in {listing(pooled)} were split afresh into calibration, "
            "validation and test."
        )


def _own_id(image: str) -> str:
    """From a folder named as in receipt_id=0041, or else empty."""
    folder = posixpath.basename(posixpath.dirname(image))
    return unquote(folder.removeprefix(OWN_ID)) if folder.startswith(OWN_ID) else ""


def _crowded(in_subfolders: Sequence[str], images: Sequence[str]) -> list[str]:
    """Of subfolders that look like a folder of receipts: very full, or all that there is."""
    sizes = Counter(posixpath.dirname(name) for name in in_subfolders if not _own_id(name))
    odd = [home for home, size in sizes.items() if size > MANY_PHOTOS or size == len(images) > 1]
    if not odd:
        return []
    return [
        f"A subfolder counts as one receipt, and so do the {sum(sizes[home] for home in odd):,} "
        f"pictures in {listing(odd)}{', one for each folder' * (len(odd) > 1)}. If they show "
        "different receipts, move them up a level and run this again."
    ]


@dataclass(frozen=True)
class MetadataFile:
    """The table names files from its own `folder`, and `images` from the receipts folder."""

    folder: str
    table: Table

    @cached_property
    def images(self) -> list[str]:
        names = (
            n.replace("\\", "/").removeprefix("./") for n in self.table.text("image").to_pylist()
        )
        return [name and posixpath.join(self.folder, name) for name in names]


@dataclass(frozen=True)
class Folder:
    """What lies in a receipts folder and in its zip."""

    path: Path

    @cached_property
    def _store(self) -> ImageStore:
        return ImageStore(self.path)

    @cached_property
    def _files(self) -> list[str]:
        return sorted(self._store.names(), key=_natural)

    @cached_property
    def metadata(self) -> list[str]:
        return [name for name in self._files if posixpath.basename(name).lower() in METADATA]

    def _is_picture(self, name: str) -> bool:
        if name.lower().endswith(SUFFIXES):
            return True
        with suppress(Unreadable):
            return looks_like_picture(self._store.start(name))
        return False

    def _content_id(self, name: str) -> str:
        """A file without content goes by its name, and is found unreadable later."""
        content = b""
        with suppress(Unreadable):
            content = self._store.file(name)
        return content_digest(content or name.encode())[:ID_LENGTH]

    def _steps(self, name: str) -> list[str]:
        """The folders on the way to a file, less the one that zipping a folder adds."""
        return name.removeprefix(self._store.wrapper).split("/")[:-1]

    def _outer_parts(self, names: Sequence[str]) -> list[str]:
        """Each file's outer folder, if all are named like train and test, and so are no classes."""
        outer = [(self._steps(name) or [""])[0].casefold() for name in names]
        named = {*outer} - {"", *UNLABELLED_FOLDERS}
        if not (named and all(map(kind_of, named))):
            return []
        return [TRAIN if kind_of(name) == TRAIN else name for name in outer]

    def _listed_parts(self, images: Sequence[str], labels: Sequence[str]) -> list[str]:
        """Where a table gives the labels, such folders may lie at any depth."""
        trained = in_training_folder(images, labels, {*map(posixpath.dirname, self.metadata)})
        named = ([s for s in self._steps(n) if kind_of(s) not in (None, TRAIN)] for n in images)
        parts = [
            TRAIN if seen else (steps or [""])[0].casefold()
            for seen, steps in zip(trained, named, strict=True)
        ]
        placed = all(part for part, label in zip(parts, labels, strict=True) if label)
        return parts if any(trained) or (placed and any(parts)) else []

    def _require_listed(self, parts: Sequence[str]) -> None:
        """A whole split must not drop out because it is laid out in another way."""
        homes = [posixpath.join(posixpath.dirname(file), "") for file in self.metadata]
        only_trained = {*parts} == {TRAIN}
        for name in self._files:
            kinds = {*map(kind_of, self._steps(name))}
            wanted = kinds and TRAIN not in kinds and (only_trained or any(kinds))
            if wanted and not name.startswith(tuple(homes)) and self._is_picture(name):
                raise InputError(
                    f"{self.path} has {self.metadata[0]}, but no metadata file lists {name!r}. "
                    "Give every split a metadata file, or none of them and one folder a class."
                )

    def _left_out(self, used: Sequence[str], why: str) -> list[str]:
        known = {*map(composed, used)}
        if not (rest := [name for name in self._files if composed(name) not in known]):
            return []
        return [f"Files that {why} were left out: {listing(rest)} ({len(rest):,} in all)."]

    def _receipt_ids(self, images: Sequence[str], in_subfolder: Sequence[bool]) -> list[str]:
        """A subfolder takes the id of its first photo, so that further ones change nothing."""
        homes = [
            posixpath.dirname(name) if shared else name
            for name, shared in zip(images, in_subfolder, strict=True)
        ]
        unnamed = (home for home, name in zip(homes, images, strict=True) if not _own_id(name))
        for home, count in Counter(unnamed).items():
            remedy = (
                "A subfolder counts as one receipt. If these are many, move them up a level, or "
                "list them in a manifest."
            )
            limits.check_limit(count, limits.PAGES, "pictures", self.path / home, remedy)
        ids: dict[str, str] = {}
        for name, home in zip(images, homes, strict=True):
            if home not in ids:
                ids[home] = _own_id(name) or self._content_id(name)
        return [ids[home] for home in homes]

    def _require_one_class(self, texts: dict[str, list[str]]) -> None:
        """Only in folders that name their id may a receipt's different photos differ in class."""
        first: dict[tuple[str, str], int] = {}
        images, labels, parts = texts["image"], texts["label"], texts.get(PART)
        for row, receipt in enumerate(texts["receipt_id"]):
            if parts and parts[row] == TRAIN:
                continue
            photo = _own_id(images[row]) and posixpath.basename(images[row])
            if labels[other := first.setdefault((receipt, photo), row)] != labels[row]:
                raise InputError(
                    f"{self.path}: {images[other]!r} and {images[row]!r} are the same receipt, "
                    "but lie in different classes. Delete the wrong one."
                )

    def _refuse_strays(self, images: Sequence[str]) -> None:
        """Each would be a new receipt, so the pages of one could land in different splits."""
        collected = (name for name in images if COLLECTED.fullmatch(posixpath.basename(name)))
        if strays := [name for name in collected if not _own_id(name)]:
            raise InputError(
                f"{self.path}: {listing(strays)} came from `demur collect`, but left the folder "
                f"{OWN_ID}... that says which receipt they are. Move them back, or delete them and "
                "collect their batch again. To correct a label, move that whole folder."
            )

    def _offered(self, images: Sequence[str], files: Sequence[str]) -> list[str]:
        """What `collect` has noted beside the photos of a receipt that was none of the classes."""
        try:
            noted = {posixpath.dirname(n): self._store.file(n).decode().strip() for n in files}
        except (Unreadable, UnicodeError) as error:
            raise InputError(f"{self.path}: an {OFFERED_FILE} cannot be read ({error}).") from None
        return [noted.get(posixpath.dirname(name), "") for name in images]

    def read_pictures(self, *, labelled: bool) -> Manifest:
        """If `labelled`, the first folder on the way to a picture is its class."""
        images = [name for name in self._files if self._is_picture(name)]
        offers = [name for name in self._files if posixpath.basename(name) == OFFERED_FILE]
        texts, notes = {"image": images}, self._left_out([*images, *offers], "are no pictures")
        steps = [self._steps(name) for name in images]
        if not any(steps) if labelled else notes and not images:
            raise InputError(
                f"{self.path} has no manifest, and no {'folders of ' * labelled}pictures. "
                f"{'Put the pictures in one folder a class, or' if labelled else 'Add some, or'} "
                "list them in a table named manifest; see docs/inputs.md."
            )
        if labelled:
            _with_parts(texts, parts := self._outer_parts(images), notes)
            if parts:
                steps = [each[bool(kind_of(p)) :] for each, p in zip(steps, parts, strict=True)]
            labels = [unquote(each.pop(0)).strip() if each else "" for each in steps]
            texts["label"] = ["" if n.casefold() in UNLABELLED_FOLDERS else n for n in labels]
        texts["receipt_id"] = self._receipt_ids(images, [*map(bool, steps)])
        notes += _crowded([name for name, each in zip(images, steps, strict=True) if each], images)
        if labelled:
            self._refuse_strays(images)
            self._require_one_class(texts)
            texts |= {OFFERED: self._offered(images, offers)} if offers else {}
        places = [str(self.path / name) for name in images]
        return Manifest.of_texts(
            self.path, texts, notes=notes, layout="folders", places=places, has_ids=False
        )

    def metadata_files(
        self, names: Columns, required: Sequence[str], usual: Reading | None = None
    ) -> list[MetadataFile]:
        names, needed = metadata_columns(names), [n for n in required if n != "receipt_id"]
        files = []
        for file in self.metadata:
            if not (self.path / file).is_file():
                raise InputError(f"{self.path}: {file} lies in the zip. Unpack the zip.")
            if len(table := read_table(self.path / file, needed, names, usual)):
                table.refuse_faults()
            files.append(MetadataFile(posixpath.dirname(file), table))
        return files

    def read_metadata(
        self, names: Columns, required: Sequence[str], usual: Reading | None
    ) -> Manifest:
        """The metadata files as one table."""
        texts: dict[str, list[str]] = {"image": []}
        places: list[str] = []
        for file in self.metadata_files(names, required, usual):
            table = file.table
            own = {name: table.text(name).to_pylist() for name in table.columns}
            own["image"] = file.images
            for name in {**texts, **own}:
                texts.setdefault(name, [""] * len(places)).extend(own.get(name, [""] * len(table)))
            places += [f"{table.path}, row {number}" for number in table.numbers]
        if not places and "label" in required:
            table.refuse_faults()
        images, given = texts["image"], texts.get("receipt_id")
        notes = self._left_out([*images, *self.metadata], "no metadata file lists")
        if given is None:
            texts["receipt_id"] = [_own_id(name) or self._content_id(name) for name in images]
        if "label" in required:
            self._refuse_strays(images if given is None else [])
            self._require_listed(parts := self._listed_parts(images, texts["label"]))
            _with_parts(texts, parts, notes)
        return Manifest.of_texts(
            self.path, texts, notes=notes, layout="metadata", places=places, has_ids=bool(given)
        )


def metadata_columns(names: Columns) -> Columns:
    return Columns(**names.model_dump(exclude_unset=True) | {"image": names.image or "file_name"})
