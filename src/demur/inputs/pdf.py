"""The pages of a PDF, as pictures."""

import math
from collections.abc import Iterator
from contextlib import closing, contextmanager
from threading import Lock
from typing import Any

from PIL import Image

DOTS_PER_POINT = 200 / 72
# A scanner may declare one point a pixel, which makes its page as large as a poster.
MOST_PIXELS = 4_000_000
_PDFIUM = Lock()  # no two threads may be in it at once, even for different files


def is_pdf(content: bytes) -> bool:
    """A mail program may leave a few bytes before the mark."""
    return content[:1024].lstrip(b"\xef\xbb\xbf\0 \t\r\n").startswith(b"%PDF-")


@contextmanager
def _opened(content: bytes) -> Iterator[Any]:
    from pypdfium2 import PdfDocument

    with _PDFIUM, closing(PdfDocument(content)) as document:
        yield document


def count_pages(content: bytes) -> int:
    with _opened(content) as document:
        return len(document)


def render_page(content: bytes, index: int) -> Image.Image:
    with _opened(content) as document:
        document.init_forms()  # or the fields that were filled in stay blank
        page = document[index]
        scale = min(DOTS_PER_POINT, math.sqrt(MOST_PIXELS / math.prod(page.get_size())))
        with closing(page.render(scale)) as bitmap:
            picture: Image.Image = bitmap.to_pil().copy()
    return picture
