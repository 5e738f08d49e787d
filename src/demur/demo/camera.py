"""Photograph a printed receipt with one of four devices of unequal quality."""

import io
from dataclasses import dataclass

import numpy as np
from PIL import Image, ImageFilter

FRAME = (96, 144)


@dataclass(frozen=True)
class Device:
    """Tilt is in degrees and blur in pixels, both at their worst. Light is at its dimmest."""

    share: float
    tilt: float
    blur: float
    light: float
    noise: float
    quality: int
    most_photos: int


DEVICES = {
    "scanner": Device(0.27, tilt=1.5, blur=0.3, light=0.95, noise=1, quality=85, most_photos=2),
    "phone": Device(0.48, tilt=6, blur=0.7, light=0.75, noise=4, quality=75, most_photos=3),
    "old_phone": Device(0.21, tilt=10, blur=1.3, light=0.55, noise=8, quality=50, most_photos=4),
    "kiosk": Device(0.04, tilt=14, blur=1.9, light=0.4, noise=10, quality=35, most_photos=2),
}


def photograph(paper: Image.Image, device: Device, random: np.random.Generator) -> bytes:
    """A JPEG of the paper on a table."""
    width, height = FRAME
    scale = min(0.86 * width / paper.width, 0.95 * height / paper.height) * random.uniform(0.88, 1)
    small = paper.resize([round(side * scale) for side in paper.size], Image.Resampling.BILINEAR)
    table = int(random.integers(60, 150))
    frame = Image.new("L", FRAME, table)
    spare = np.subtract(FRAME, small.size) * random.uniform(0.2, 0.8, 2)
    frame.paste(small, (int(spare[0]), int(spare[1])))
    frame = frame.rotate(
        device.tilt * random.uniform(-1, 1), Image.Resampling.BILINEAR, fillcolor=table
    )
    frame = frame.filter(ImageFilter.GaussianBlur(device.blur * random.uniform(0.4, 1)))
    top, bottom = random.uniform(device.light, 1, 2)
    light = np.linspace(top, bottom, height)[:, None]
    pixels = np.asarray(frame) * light + device.noise * random.standard_normal(
        (height, width), np.float32
    )
    buffer = io.BytesIO()
    Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(
        buffer, "JPEG", quality=device.quality
    )
    return buffer.getvalue()
