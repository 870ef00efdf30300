"""A coarse red-green screening: plates whose digit differs from its background only in hue."""

import operator
import random
import re
from functools import cache

import numpy as np
from django.utils.crypto import salted_hmac
from PIL import Image, ImageDraw, ImageFont

from attacks.images import Pixels, encode_png

PLATE_COUNT = 4
PLATE_SIZE = 360
# Linear RGB. Each pair lies on a confusion line of Viénot, Brettel and Mollon's (1999) dichromats:
# along it 0.11238 R + 0.88762 G (protan) or 0.29275 R + 0.70725 G (deutan) stays the same.
PROTAN_COLOURS = (0.62, 0.24, 0.10), (0.16, 0.298, 0.10)
DEUTAN_COLOURS = (0.62, 0.20, 0.10), (0.18, 0.382, 0.10)
# Dots vary in brightness by more than the two colours do, so brightness cannot reveal a digit.
BRIGHTNESS_RANGE = 0.55, 1.45


def get_expected_digits(identity: str) -> str:
    """Derive the digits from `identity` and the secret key, so that a reload keeps them."""
    rng = random.Random(salted_hmac("plates", identity).digest())
    return "".join(rng.sample("23457", PLATE_COUNT))


def check_digits(identity: str, typed_digits: str) -> bool:
    """Return whether at most one digit is wrong. Either kind of dichromat misses two plates."""
    matches = map(operator.eq, re.sub(r"\s", "", typed_digits), get_expected_digits(identity))
    return bool(sum(matches) >= PLATE_COUNT - 1)


def render_plates(identity: str) -> bytes:
    rng = random.Random()
    plates = [
        draw_plate(digit, (PROTAN_COLOURS, DEUTAN_COLOURS)[index % 2], rng)
        for index, digit in enumerate(get_expected_digits(identity))
    ]
    return encode_png(np.hstack(plates), compression=1)


def draw_plate(digit: str, colours: tuple[tuple[float, ...], ...], rng: random.Random) -> Pixels:
    mask = Image.new("L", (PLATE_SIZE, PLATE_SIZE))
    font = ImageFont.load_default(PLATE_SIZE * 0.8)
    centre = PLATE_SIZE / 2, PLATE_SIZE / 2
    ImageDraw.Draw(mask).text(centre, digit, 255, font, anchor="mm", stroke_width=PLATE_SIZE // 45)
    plate = Image.new("RGB", (PLATE_SIZE, PLATE_SIZE), (236, 236, 236))
    drawing = ImageDraw.Draw(plate)
    for x, y, radius in _generate_dots():
        linear = np.array(colours[not mask.getpixel((x, y))]) * rng.uniform(*BRIGHTNESS_RANGE)
        drawing.circle((x, y), radius, tuple(round(255 * value ** (1 / 2.2)) for value in linear))
    return np.asarray(plate)


@cache
def _generate_dots() -> list[tuple[int, int, int]]:
    """Return the x, y and radius of circles that fill a plate without touching, largest first."""
    rng = np.random.default_rng(0)
    rows, columns = np.mgrid[:PLATE_SIZE, :PLATE_SIZE]
    clearance = PLATE_SIZE / 2 - 8 - np.hypot(rows - PLATE_SIZE / 2, columns - PLATE_SIZE / 2)
    dots = []
    for radius in (5, 4, 3, 2):
        for y, x in rng.integers(16, PLATE_SIZE - 16, (100_000 // radius**2, 2)).tolist():
            if clearance[y, x] > radius + 1:
                dots.append((x, y, radius))
                window = np.s_[y - 16 : y + 16, x - 16 : x + 16]
                distance = np.hypot(rows[window] - y, columns[window] - x) - radius
                clearance[window] = np.minimum(clearance[window], distance)
    return dots
