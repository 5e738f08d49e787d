"""Images as phones and scanners save them, to upright 8-bit grey or RGB."""

import hashlib
import io
import re
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec

import numpy as np
from PIL import Image, UnidentifiedImageError
from PIL.PngImagePlugin import PngInfo
from PIL.TiffImagePlugin import TiffImageFile

from demur import limits
from demur.errors import to_install
from demur.inputs import pdf

FORMATS = ("JPEG", "PNG", "TIFF", "WEBP", "BMP", "GIF")
SUFFIXES = (
    *(".jpg", ".jpeg", ".jfif", ".png", ".tif", ".tiff", ".webp", ".bmp", ".gif"),
    *(".heic", ".heif", ".avif", ".pdf"),
)
MAGIC = re.compile(rb"\xff\xd8\xff|\x89PNG|II\*\0|MM\0\*|RIFF....WEBP|GIF8|%PDF-", re.DOTALL)
DIGEST_LENGTH = 32
HEIC_BRANDS = (b"heic", b"heix", b"heim", b"heis", b"hevc", b"hevx", b"mif1", b"msf1")
NEEDS_HEIC = f"HEIC needs {to_install('heic')}"
NEEDS_PDF = f"PDF needs {to_install('pdf')}"
TOO_LONG = f"it is past the limit of {limits.PAGES} pages; keep only those of the receipt"
SUBFILE_TYPE, OLD_SUBFILE_TYPE, BITS, PHOTOMETRIC, ORIENTATION = 254, 255, 258, 262, 274
TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


class Unreadable(Exception):
    """The message says why, without the image's name."""


def content_digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:DIGEST_LENGTH]


def _is_heic(content: bytes) -> bool:
    return content[4:8] == b"ftyp" and content[8:12] in HEIC_BRANDS


def looks_like_picture(start: bytes) -> bool:
    return bool(MAGIC.match(start)) or _is_heic(start)


def _check_pixels(width: int, height: int) -> None:
    if not width * height:
        raise Unreadable("it has no pixels")
    if width * height > limits.PIXELS:
        raise _too_large(width * height)


def _open(content: bytes) -> Image.Image:
    if not _is_heic(content):
        return Image.open(io.BytesIO(content), formats=FORMATS)
    if find_spec("pillow_heif") is None:
        raise Unreadable(NEEDS_HEIC)
    from pillow_heif import open_heif

    heic = open_heif(content)
    _check_pixels(*heic.size)
    return heic.to_pillow()


def _is_thumbnail(size: tuple[int, int], page: tuple[int, int]) -> bool:
    (small, low), (width, height) = size, page
    same_shape = abs(small * height - low * width) <= width + height
    return same_shape and 2 * small <= width and max(small, low) <= 512


def _tiff_pages(image: TiffImageFile) -> list[int]:
    """A scanner may add a thumbnail to a page, with or without marking it as one."""
    sizes, full = {}, {}
    for frame in range(2 * limits.PAGES + 2):
        try:
            image.seek(frame)
        except EOFError:
            break
        sizes[frame] = image.size
        if not (image.tag_v2.get(SUBFILE_TYPE, 0) & 1 or image.tag_v2.get(OLD_SUBFILE_TYPE) == 2):
            full[frame] = image.size
    else:
        raise Unreadable(TOO_LONG)
    sizes = full or sizes
    return [n for n in sizes if not any(_is_thumbnail(sizes[n], page) for page in sizes.values())]


def _pages(content: bytes) -> list[int]:
    """Where a file's pages stand among its frames."""
    if pdf.is_pdf(content):
        if find_spec("pypdfium2") is None:
            raise Unreadable(NEEDS_PDF)
        pages = [*range(min(pdf.count_pages(content), limits.PAGES + 1))]
    elif content[:2] in (b"II", b"MM") and isinstance(image := _open(content), TiffImageFile):
        pages = _tiff_pages(image)
    else:
        pages = [0]
    if len(pages) > limits.PAGES:
        raise Unreadable(TOO_LONG)
    return pages


def _open_page(content: bytes, number: int | None) -> Image.Image:
    """Pages count from 1. Without a number, the file must have only one."""
    pages = _pages(content)
    if number is None and len(pages) > 1:
        raise Unreadable("it has several pages; give each page, or give a folder that holds it")
    if (number := number or 1) > len(pages):
        raise Unreadable(f"it has no page {number}")
    if pdf.is_pdf(content):
        return pdf.render_page(content, number - 1)
    if isinstance(image := _open(content), TiffImageFile):
        image.seek(pages[number - 1])
    return image


def _orientation(image: Image.Image) -> int:
    try:
        return int(image.getexif().get(ORIENTATION, 1))
    except Exception:  # Damaged EXIF raises nearly anything, and says nothing about the pixels.
        return 1


def _from_sixteen_bits(image: Image.Image) -> Image.Image:
    """Pillow's own conversion clips instead of scaling, and ignores a TIFF's `white is zero`."""
    tags = getattr(image, "tag_v2", {})
    white = 4095 if tags.get(BITS) == (12,) else 65535
    grey = np.rint(np.asarray(image) / (white / 255)).clip(0, 255).astype(np.uint8)
    return Image.fromarray(255 - grey if tags.get(PHOTOMETRIC) == 0 else grey)


def _eight_bit(image: Image.Image) -> Image.Image:
    if image.mode == "F":
        raise Unreadable("floating-point pixels have no agreed range; save it as 8 or 16 bits")
    if image.mode.startswith("I"):
        return _from_sixteen_bits(image)
    if image.has_transparency_data:
        paper = Image.new("RGBA", image.size, "white")
        return Image.alpha_composite(paper, image.convert("RGBA")).convert("RGB")
    return image if image.mode in ("L", "RGB") else image.convert("RGB")


def _too_large(pixels: int) -> Unreadable:
    return Unreadable(f"{pixels:,} pixels is past the limit of {limits.PIXELS:,}; scale it down")


@contextmanager
def _or_unreadable() -> Iterator[None]:
    try:
        yield
    except Unreadable:
        raise
    except Image.DecompressionBombError as error:
        raise _too_large(int(re.findall(r"\d+", str(error))[0])) from None
    except UnidentifiedImageError:
        formats = ", ".join([*FORMATS, "HEIC", "PDF"])
        raise Unreadable(f"not an image in one of the formats {formats}") from None
    except Exception as error:  # Pillow's decoders promise no type of error for a damaged file.
        raise Unreadable(f"damaged ({' '.join(str(error).split()) or repr(error)})") from None


def decode(content: bytes | Image.Image, page: int | None = None) -> Image.Image:
    """From a file's bytes, or from an image that Pillow has opened, which is left as it is."""
    with _or_unreadable():
        image = content if isinstance(content, Image.Image) else _open_page(content, page)
        _check_pixels(*image.size)
        # Pillow turns a TIFF as it loads it, so the orientation is read afterwards.
        image.load()
        turn = TURNS.get(_orientation(image))
        return _eight_bit(image) if turn is None else _eight_bit(image).transpose(turn)


def count_pages(content: bytes) -> int:
    with _or_unreadable():
        return len(_pages(content))


def check_header(content: bytes) -> None:
    """Refuse what `decode` would, as far as that shows without the pixels."""
    with _or_unreadable():
        _pages(content)
        if not pdf.is_pdf(content):
            _check_pixels(*_open(content).size)


def page_as_png(content: bytes, page: int) -> bytes:
    """It names its file, so that a page of terms which many receipts share is no copy."""
    image, origin, png = decode(content, page), PngInfo(), io.BytesIO()
    origin.add_text("Source", f"page {page} of {content_digest(content)}")
    image.save(png, "PNG", compress_level=1, pnginfo=origin, icc_profile=None)
    return png.getvalue()
