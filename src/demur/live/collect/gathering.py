"""`demur gather`: the answers that many batches kept for training, as one receipts folder."""

import csv
import hashlib
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import count
from pathlib import Path

from demur.errors import InputError
from demur.files import (
    copy_picture,
    exact_lines,
    file_digest,
    locked,
    read_json,
    visible_files,
    write_json,
    write_text,
)
from demur.live.decide.batch_folder import DecidedBatch, keep_out_of_git, load_batches
from demur.policy.wrong import NONE_OF_THESE

HEADER = ("image", "receipt_id", "source", "label", "batch", "name_in_batch")
TABLES = MANIFEST, CLASSLESS = "manifest.csv", "none_of_these.csv"
# The hashes of the tables that were written, by which a later run knows the folder for its own.
MARK = ".gathered.json"
PICTURE = re.compile(r"images/[0-9a-f]{32}(\.\w+)?")


@dataclass(frozen=True)
class Kept:
    """One answered picture, or `field` of one. `name` is the one that it has in its batch."""

    digest: str
    receipt_id: str
    source: str
    label: str
    batch: Path
    name: str
    field: str | None = None

    @property
    def image(self) -> str:
        """Named by content, so that two days' 001.jpg stay apart."""
        suffix = re.search(r"\.[a-z]{3,4}$", self.name.lower())
        return f"images/{self.digest[:32]}{suffix[0] if suffix else ''}"

    @property
    def is_classless(self) -> bool:
        return self.label == NONE_OF_THESE and self.field is None

    @property
    def row(self) -> tuple[str, ...]:
        batch, more = self.batch.resolve().name, [] if self.field is None else [self.field]
        return self.image, self.receipt_id, self.source, self.label, batch, self.name, *more


@dataclass
class Gathered:
    """`labels` counts images by their label. The numbers count images too, but for `batches`.

    Where the batches have fields, all of them count those, and `labels` by their name.
    """

    batches: int = 0
    labels: Counter[str] = field(default_factory=Counter)
    classless: int = 0
    repeated: int = 0
    relabelled: int = 0
    in_sample: int = 0
    without_pictures: list[Path] = field(default_factory=list)
    classes_changed: bool = False
    has_fields: bool = False


def _batches(folders: Sequence[Path]) -> list[DecidedBatch]:
    """Oldest first."""
    found = {each.folder.resolve(): each for folder in folders for each in load_batches(folder)}
    return sorted(found.values(), key=lambda batch: (batch.label.decided_at or "", batch.folder))


def _kept(batch: DecidedBatch) -> Iterator[Kept]:
    folder = batch.folder / "training"
    if not (manifest := folder / MANIFEST).exists():
        return
    try:
        with manifest.open(encoding="utf-8-sig", newline="") as file:
            keys = [*HEADER[:4], *["field"] * batch.has_fields]
            rows = [[row[key] for key in keys] for row in csv.DictReader(file, restval="")]
        digests = {
            name: file_digest(folder / name) for name in dict.fromkeys(row[0] for row in rows)
        }
        for name, receipt, source, label, *more in rows:
            yield Kept(digests[name], receipt, source, label, batch.folder, name, *more)
    except (KeyError, UnicodeError, csv.Error, FileNotFoundError) as error:
        raise InputError(
            f"{folder} is not as `demur collect` wrote it ({error}). Collect that batch again."
        ) from None


def _in_sample(batch: DecidedBatch) -> set[str]:
    pictures = map(batch.picture, {*batch.column("image")[batch.column("sample")]})
    return {file_digest(path) for path in pictures if path.is_file()}


def _merged(batches: Sequence[DecidedBatch], done: Gathered) -> list[Kept]:
    """Each picture once, with its latest answer. A receipt keeps its id unless that is taken."""
    sampled = set().union(*map(_in_sample, batches))
    pictures: dict[tuple[str, str | None], Kept] = {}
    owners: dict[str, str] = {}
    taken: set[str] = set()
    for batch in batches:
        receipts = defaultdict(list)
        for kept in _kept(batch):
            receipts[kept.receipt_id].append(kept)
        for name, images in receipts.items():
            if any(kept.digest in sampled for kept in images):
                done.in_sample += len(images)
                continue
            same = [owners[kept.digest] for kept in images if kept.digest in owners]
            others = (f"{name}~{number}" for number in count(2))
            free = next(n for n in others if n not in taken) if name in taken else name
            taken.add(receipt := same[0] if same else free)
            for kept in images:
                if earlier := pictures.get((kept.digest, kept.field)):
                    done.repeated += 1
                    done.relabelled += not batch.same(earlier.label, kept.label)
                pictures[kept.digest, kept.field] = replace(kept, receipt_id=receipt)
                owners[kept.digest] = receipt
    return [*pictures.values()]


def _own_tables(out: Path) -> list[str]:
    """Refuses a folder in which something of the user's would be overwritten."""
    if not (out / MARK).exists():
        if any(visible_files(out)):
            raise InputError(f"{out} holds other files. Give --out a new folder.")
        return []
    written = read_json(out / MARK, list[str])
    tables = {out / name: file_digest(out / name) for name in visible_files(out) if name in TABLES}
    for path in (path for path, digest in tables.items() if digest not in written):
        raise InputError(
            f"{path} was edited, and gathering again would undo that. Give --out a new folder. "
            "To change an answer for good, use `demur collect --correct`."
        )
    return [*tables.values()]


def _write(pictures: Sequence[Kept], out: Path, has_fields: bool) -> None:
    """In an order that lets a killed run be repeated."""
    texts = {}
    for name in TABLES[:1] if has_fields else TABLES:
        rows = (k.row for k in pictures if k.is_classless == (name == CLASSLESS))
        texts[name] = "".join(exact_lines([[*HEADER, *["field"] * has_fields], *rows]))
    digests = [hashlib.sha256(text.encode()).hexdigest() for text in texts.values()]
    write_json(out / MARK, sorted({*_own_tables(out), *digests}))
    keep_out_of_git(out)
    for kept in pictures:
        copy_picture((kept.batch / "training" / kept.name).read_bytes(), out / kept.image)
    for name, text in texts.items():
        write_text(out / name, text)
    for name in {*filter(PICTURE.fullmatch, visible_files(out))} - {k.image for k in pictures}:
        (out / name).unlink()
    write_json(out / MARK, sorted({*digests}))


def gather(folders: Sequence[Path], out: Path) -> Gathered:
    if out.is_file():
        raise InputError(f"--out {out} is a file. Give a folder.")
    batches, done = _batches(folders), Gathered()
    done.without_pictures = [batch.folder for batch in batches if not batch.label.has_pictures]
    batches = [batch for batch in batches if batch.label.has_pictures]
    if not batches:
        raise InputError("These batches were decided without pictures, so none can be gathered.")
    if len(kinds := {batch.has_fields for batch in batches}) > 1:
        raise InputError("Some of these batches hold fields, and some classes. Gather them apart.")
    pictures, done.has_fields = _merged(batches, done), kinds.pop()
    if not (pictures or (out / MARK).exists()):
        raise InputError(
            "These batches keep no answers for training. Those are the answers outside the fair "
            "sample, to receipts that the study has no label for. Run `demur collect` first, if "
            "you have not."
        )
    out.mkdir(parents=True, exist_ok=True)
    with locked(out / ".gather.lock"):
        _write(pictures, out, done.has_fields)
    classed = [kept for kept in pictures if not kept.is_classless]
    done.batches, done.classless = len(batches), len(pictures) - len(classed)
    done.labels = Counter(kept.label if kept.field is None else kept.field for kept in classed)
    offered = {frozenset(each.bundle.contract.classes) for each in batches}
    done.classes_changed = len(offered) > 1 and not done.has_fields
    return done
