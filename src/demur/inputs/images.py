"""Images as phones and scanners save them, to upright 8-bit grey or RGB."""

import hashlib
import io
import re
from importlib.util import find_spec

import numpy as np
from PIL import Image, UnidentifiedImageError
from PIL.TiffImagePlugin import TiffImageFile

from demur import limits
from demur.errors import to_install

FORMATS = ("JPEG", "PNG", "TIFF", "WEBP", "BMP", "GIF")
SUFFIXES = (
    *(".jpg", ".jpeg", ".jfif", ".png", ".tif", ".tiff", ".webp", ".bmp", ".gif"),
    *(".heic", ".heif", ".avif", ".pdf"),
)
MAGIC = re.compile(rb"\xff\xd8\xff|\x89PNG|II\*\0|MM\0\*|RIFF....WEBP|GIF8|%PDF-", re.DOTALL)
DIGEST_LENGTH = 32
HEIC_BRANDS = (b"heic", b"heix", b"heim", b"heis", b"hevc", b"hevx", b"mif1", b"msf1")
NEEDS_HEIC = f"HEIC needs {to_install('heic')}"
SUBFILE_TYPE, OLD_SUBFILE_TYPE, BITS, PHOTOMETRIC, ORIENTATION = 254, 255, 258, 262, 274
MOST_TIFF_PAGES = 32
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


def _seek_main_page(image: TiffImageFile) -> None:
    """A scanner may add a thumbnail, with or without marking it as one."""
    sizes = {}
    for page in range(MOST_TIFF_PAGES):
        try:
            image.seek(page)
        except EOFError:
            break
        marked = image.tag_v2.get(SUBFILE_TYPE, 0) & 1 or image.tag_v2.get(OLD_SUBFILE_TYPE) == 2
        sizes[page] = (not marked, *image.size)
    main = max(sizes, key=lambda page: (sizes[page][0], sizes[page][1] * sizes[page][2]))
    _, width, height = sizes.pop(main)
    for full, small, low in sizes.values():
        same_shape = abs(small * height - low * width) <= width + height
        if full and not (same_shape and 2 * small <= width and max(small, low) <= 512):
            raise Unreadable("a TIFF of several pages; save one image a page")
    image.seek(main)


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


def decode(content: bytes | Image.Image) -> Image.Image:
    """From a file's bytes, or from an image that Pillow has opened, which is left as it is."""
    try:
        image = content if isinstance(content, Image.Image) else _open(content)
        if image is not content and isinstance(image, TiffImageFile):
            _seek_main_page(image)
        _check_pixels(*image.size)
        # Pillow turns a TIFF as it loads it, so the orientation is read afterwards.
        image.load()
        turn = TURNS.get(_orientation(image))
        return _eight_bit(image) if turn is None else _eight_bit(image).transpose(turn)
    except Unreadable:
        raise
    except Image.DecompressionBombError as error:
        raise _too_large(int(re.findall(r"\d+", str(error))[0])) from None
    except UnidentifiedImageError:
        raise Unreadable(f"not an image in one of the formats {', '.join(FORMATS)}, HEIC") from None
    except Exception as error:  # Pillow's decoders promise no type of error for a damaged file.
        raise Unreadable(f"damaged ({' '.join(str(error).split()) or repr(error)})") from None
