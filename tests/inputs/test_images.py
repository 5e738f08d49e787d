import io

import numpy as np
import pytest
from PIL import Image

from demur.inputs.images import Unreadable, decode

PIXELS = np.kron(np.array([[255, 200, 120], [60, 0, 30]], np.uint8), np.ones((16, 16), np.uint8))
GREY = Image.fromarray(PIXELS)


def saved(image, kind, **options):
    image.save(buffer := io.BytesIO(), kind, **options)
    return buffer.getvalue()


def turned(kind):
    exif = Image.Exif()
    exif[0x0112] = 6
    return saved(
        GREY.rotate(90, expand=True), kind, exif=exif, quality=100 if kind != "TIFF" else None
    )


INK_ON_NOTHING = Image.merge(
    "RGBA", [GREY.point(lambda _: 0)] * 3 + [GREY.point(lambda v: 255 - v)]
)
DEEP = Image.fromarray(PIXELS.astype(np.uint16) * 257)
SAVINGS = {
    "grey": lambda: saved(GREY, "PNG"),
    "palette": lambda: saved(GREY.convert("RGB").quantize(8), "PNG"),
    "alpha": lambda: saved(INK_ON_NOTHING, "PNG"),
    "cmyk": lambda: saved(GREY.convert("CMYK"), "JPEG", quality=100),
    "16-bit png": lambda: saved(DEEP, "PNG"),
    "16-bit tiff": lambda: saved(DEEP, "TIFF"),
    "webp": lambda: saved(GREY.convert("RGB"), "WEBP", lossless=True),
    "turned jpeg": lambda: turned("JPEG"),
    "turned png": lambda: turned("PNG"),
    "turned tiff": lambda: saved(GREY.rotate(90, expand=True), "TIFF", tiffinfo={274: 6}),
}


@pytest.mark.parametrize("name", SAVINGS)
def test_each_saving_gives_the_same_picture(name):
    np.testing.assert_allclose(
        np.asarray(decode(SAVINGS[name]()).convert("L"), int), PIXELS, atol=2
    )


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (lambda: b"<html>", "not an image"),
        (lambda: saved(GREY, "JPEG")[:-30], "damaged"),
        (lambda: saved(GREY, "TIFF", save_all=True, append_images=[GREY]), "several pages"),
        (lambda: saved(Image.new("1", (20_000, 10_000)), "PNG"), "past the limit"),
    ],
)
def test_unreadable(content, cause):
    with pytest.raises(Unreadable, match=cause):
        decode(content())
