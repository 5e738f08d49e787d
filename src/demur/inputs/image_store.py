"""The bytes of a receipts folder's images, which lie in it or in its one zip."""

import os
import posixpath
import re
import unicodedata
import zipfile
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from demur import limits
from demur.errors import InputError, listing
from demur.inputs.archives import DAMAGE, read_member
from demur.inputs.images import SUFFIXES, Unreadable, count_pages, page_as_png
from demur.inputs.pdf import is_pdf

UTF8_FLAG = 0x800
PAGE = re.compile(r"(.+)/page-([1-9][0-9]{0,3})\.png", re.DOTALL)
DOCUMENTS = (".pdf", ".tif", ".tiff")
SYSTEM_FILES = (
    *("thumbs.db", "ehthumbs.db", "desktop.ini", "icon\r", "__macosx", "@eadir"),
    *("$recycle.bin", "system volume information", "lost+found"),
)


def _name(member: zipfile.ZipInfo) -> str:
    """Many tools write names in UTF-8 without saying so, which zipfile then takes for cp437."""
    name = member.filename
    if not member.flag_bits & UTF8_FLAG and not name.isascii():
        with suppress(UnicodeError):
            name = name.encode("cp437").decode()
    return posixpath.normpath(name.replace("\\", "/"))


def _spellings(name: str) -> list[str]:
    """macOS stores é as e and an accent, and other systems as one character."""
    if name.isascii():
        return [name]
    return [name, unicodedata.normalize("NFC", name), unicodedata.normalize("NFD", name)]


def _is_system(name: str) -> bool:
    """Hidden, left by a file manager, or Windows's note of where a download came from."""
    return name.lower() in SYSTEM_FILES or name.startswith(".") or name.endswith("Zone.Identifier")


def _refuse_listing(error: OSError) -> None:
    raise InputError(f"{error.filename} cannot be read: {error.strerror}.")


def file_of(image: str) -> str:
    """The document that a page is from, and any other image itself."""
    return match[1] if (match := PAGE.fullmatch(image)) else image


def _is_swollen(member: zipfile.ZipInfo) -> bool:
    return member.file_size > limits.most_unpacked(member.compress_size)


class ImageStore:
    """The bytes of each image, by its name in the manifest. Safe to share between threads.

    The second page of a.pdf is the image a.pdf/page-2.png.
    """

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._zips = [path for path in sorted(folder.glob("*")) if path.suffix.lower() == ".zip"]
        if len(self._zips) > 1:
            raise InputError(
                f"{folder} has the zips {listing(self._zips)}. Pack the images in one."
            )

    @cached_property
    def _archive(self) -> zipfile.ZipFile:
        path = self._zips[0]
        try:
            archive = zipfile.ZipFile(path)
        except DAMAGE as error:
            raise InputError(f"{path} is damaged ({error}). Pack it again.") from None
        size = sum(member.file_size for member in archive.infolist() if not _is_swollen(member))
        remedy = "Unpack it, or save the images as PNG or JPEG."
        limits.check_expansion(size, path.stat().st_size, path, remedy, limits.UNPACKED_BULK_BYTES)
        return archive

    @cached_property
    def _packed(self) -> dict[str, zipfile.ZipInfo]:
        return {_name(member): member for member in self._archive.infolist()} if self._zips else {}

    def _member(self, name: str) -> zipfile.ZipInfo | None:
        return next(filter(None, map(self._packed.get, _spellings(name.removeprefix("./")))), None)

    def _loose(self, name: str) -> str | None:
        paths = (os.path.join(self._folder, spelling) for spelling in _spellings(name))
        return next(filter(os.path.isfile, paths), None)

    def _has_file(self, name: str) -> bool:
        return bool(self._member(name) or self._loose(name))

    def _page(self, name: str) -> re.Match[str] | None:
        match = PAGE.fullmatch(name)
        return match if match and not self._has_file(name) and self._has_file(match[1]) else None

    def __contains__(self, name: str) -> bool:
        return self._has_file(name) or bool(self._page(name))

    def stored(self, name: str) -> str:
        """The name of the file that an image is read from."""
        return page[1] if (page := self._page(name)) else name

    def images_in(self, name: str) -> list[str]:
        """A document's pages. Any other file is its one image, as is one that cannot be read."""
        if name.lower().endswith(DOCUMENTS) or not name.lower().endswith(SUFFIXES):
            with suppress(Unreadable):
                pages = count_pages(content := self.file(name))
                if pages > 1 or (pages and is_pdf(content)):
                    return [f"{name}/page-{page + 1}.png" for page in range(pages)]
        return [name]

    @cached_property
    def wrapper(self) -> str:
        """The folder that holds all of the zip, with its slash, if it has the zip's own name."""
        outer = {name.split("/")[0] for name in self._packed}
        named = [name for name in outer if not _is_system(name)]
        return f"{named[0]}/" if named and named == [self._zips[0].stem] else ""

    def names(self) -> set[str]:
        """Of every file in the folder and the zip, but for the system's."""
        packed = (name for name, member in self._packed.items() if not member.is_dir())
        found = {name for name in packed if not any(map(_is_system, name.split("/")))}
        for parent, folders, files in os.walk(self._folder, True, _refuse_listing, True):
            folders[:] = [name for name in folders if not _is_system(name)]
            inside = Path(parent).relative_to(self._folder)
            found |= {(inside / name).as_posix() for name in files if not _is_system(name)}
        if odd := sorted(name for name in found if name.encode(errors="replace").decode() != name):
            raise InputError(f"{self._folder}: the name {odd[0]!a} is not UTF-8. Rename the file.")
        return found - {path.name for path in self._zips}

    def start(self, name: str) -> bytes:
        """Enough of a file to tell its format."""
        if loose := self._loose(name):
            with suppress(OSError), open(loose, "rb") as file:
                return file.read(16)
        return self.file(name)[:16]

    def read(self, name: str) -> bytes:
        if page := self._page(name):
            return page_as_png(self.file(page[1]), int(page[2]))
        return self.file(name)

    def file(self, name: str) -> bytes:
        """As it is stored."""
        member, loose = self._member(name), self._loose(name)
        if member and _is_swollen(member):
            raise Unreadable(
                f"it would expand from {member.compress_size:,} to {member.file_size:,} bytes, "
                f"which is past the limit of {limits.most_unpacked(member.compress_size):,}"
            )
        try:
            found = [read_member(self._archive, member)] if member else []
            found += [Path(loose).read_bytes()] if loose else []
        except DAMAGE as error:
            raise Unreadable(getattr(error, "strerror", None) or str(error) or "damaged") from None
        if not found:
            raise Unreadable("missing")
        if found[0] != found[-1]:
            raise Unreadable("the zip and the folder hold different files of this name")
        return found[0]
