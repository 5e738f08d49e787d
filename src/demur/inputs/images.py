"""Images as phones and scanners save them, to upright 8-bit grey or RGB."""

import io

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from demur import limits

FORMATS = ("JPEG", "PNG", "TIFF", "WEBP", "BMP", "GIF")


class Unreadable(Exception):
    """The message says why, without the image's name."""


def _eight_bit(image: Image.Image) -> Image.Image:
    if image.mode == "F":
        raise Unreadable("floating-point pixels have no agreed range; save it as 8 or 16 bits")
    if image.mode.startswith("I"):
        # Pillow's own conversion clips 16-bit values instead of scaling them.
        return Image.fromarray(np.rint(np.asarray(image) / 257).clip(0, 255).astype(np.uint8))
    if image.has_transparency_data:
        paper = Image.new("RGBA", image.size, "white")
        return Image.alpha_composite(paper, image.convert("RGBA")).convert("RGB")
    return image if image.mode in ("L", "RGB") else image.convert("RGB")


def decode(content: bytes) -> Image.Image:
    try:
        image = Image.open(io.BytesIO(content), formats=FORMATS)
        if image.width * image.height > limits.PIXELS:
            raise Image.DecompressionBombError
        if image.format == "TIFF" and getattr(image, "is_animated", False):
            raise Unreadable("a TIFF of several pages; save one image a page")
        ImageOps.exif_transpose(image, in_place=True)
        return _eight_bit(image)
    except Image.DecompressionBombError:
        raise Unreadable(f"past the limit of {limits.PIXELS:,} pixels; scale it down") from None
    except UnidentifiedImageError:
        raise Unreadable(f"not an image in one of the formats {', '.join(FORMATS)}") from None
    except (OSError, ValueError, SyntaxError, EOFError) as error:
        raise Unreadable(f"damaged ({error})") from None
