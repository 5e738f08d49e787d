import io
import random
import unicodedata
import zipfile
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from demur.inputs import images
from demur.inputs.images import Unreadable, decode
from demur.inputs.receipts import ImageStore
from tests.inputs.damage import ROUNDS, mutated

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


def with_damaged_exif():
    """The orientation is sound, and a later entry has the wrong type."""
    exif = Image.Exif()
    exif[0x0112], exif[0x0131] = 6, "scanner"
    damaged = exif.tobytes().replace(b"\x01\x31\x00\x02", b"\x01\x1a\x00\x02")
    return saved(GREY.rotate(90, expand=True), "JPEG", exif=damaged, quality=100)


def white_is_zero():
    content = saved(Image.fromarray(~(PIXELS.astype(np.uint16) * 257)), "TIFF")
    entry = b"\x06\x01\x03\x00\x01\x00\x00\x00"
    return content.replace(entry + b"\x01", entry + b"\x00")


# PIXELS, lying on its side with a note to turn it, as a phone saves an upright photo.
HEIC = Path(__file__).with_name("turned.heic")
THUMBNAIL = GREY.reduce(4)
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
    "heic": HEIC.read_bytes,
    "damaged exif": with_damaged_exif,
    "exif that is noise": lambda: saved(GREY, "JPEG", exif=b"Exif\0\0noise", quality=100),
    "16-bit tiff where white is zero": white_is_zero,
    "tiff with a thumbnail": lambda: saved(GREY, "TIFF", save_all=True, append_images=[THUMBNAIL]),
    "thumbnail first": lambda: saved(THUMBNAIL, "TIFF", save_all=True, append_images=[GREY]),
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
        (lambda: saved(GREY, "PDF", save_all=True, append_images=[GREY] * 50), "limit of 50 pages"),
        (
            lambda: saved(GREY, "TIFF", save_all=True, append_images=[GREY] * 50),
            "limit of 50 pages",
        ),
        (lambda: saved(GREY, "PDF")[:200], "damaged"),
        (lambda: saved(Image.new("1", (20_000, 10_000)), "PNG"), "past the limit"),
    ],
)
def test_unreadable(content, cause):
    with pytest.raises(Unreadable, match=cause):
        decode(content())


def test_heic_names_its_extra(monkeypatch):
    monkeypatch.setattr(images, "find_spec", lambda _: None)
    with pytest.raises(Unreadable, match="extra `heic`"):
        decode(HEIC.read_bytes())


def test_pdf_names_its_extra(monkeypatch):
    monkeypatch.setattr(images, "find_spec", lambda _: None)
    with pytest.raises(Unreadable, match="extra `pdf`"):
        decode(saved(GREY, "PDF"))


def test_an_open_picture_is_turned_but_not_changed():
    picture = Image.open(io.BytesIO(turned("PNG")))
    np.testing.assert_array_equal(decode(picture), PIXELS)
    assert picture.size == GREY.size[::-1]


@pytest.mark.filterwarnings("ignore")
def test_any_bytes_are_a_picture_or_unreadable():
    chance, outcomes = random.Random(0), set()
    for content in (make() for make in SAVINGS.values()):
        for _ in range(ROUNDS // 10):
            try:
                outcomes.add(decode(mutated(content, chance)).mode)
            except Unreadable:
                outcomes.add(None)
    assert outcomes == {"L", "RGB", None}


@pytest.mark.parametrize("form", ["NFC", "NFD"])
def test_accented_names_in_a_zip_that_does_not_declare_utf8(tmp_path, form):
    name = unicodedata.normalize(form, "reçus/café 領収.png").encode()
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
        archive.writestr("x" * len(name), b"content")
    (tmp_path / "a.zip").write_bytes(packed.getvalue().replace(b"x" * len(name), name))
    assert ImageStore(tmp_path).read("reçus/café 領収.png") == b"content"


def test_heic_leaves_pillow_as_it_was_and_keeps_to_the_limit(monkeypatch):
    pixels = np.prod(decode(HEIC.read_bytes()).size)
    assert "HEIF" not in Image.OPEN
    monkeypatch.setattr("demur.limits.PIXELS", pixels - 1)
    with pytest.raises(Unreadable, match=f"{pixels:,} pixels is past"):
        decode(HEIC.read_bytes())
