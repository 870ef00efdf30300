"""Measuring whether two images show one scene in one position, despite noise or recolouring."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import product

import numpy as np
import scipy  # Loads scipy.fft, which is slow to import, only on first use.
from numpy.typing import NDArray
from PIL import Image

from attacks.images import SHORT_SIDE, SIZE, Pixels

Floats = NDArray[np.float32]

# The two widths, in pixels, of the difference of Gaussians that finds edges and ignores noise.
EDGE_SIGMAS = (1.5, 3.0)
# The fraction of each side over which an image fades out, so that its border is not an edge.
FADE_FRACTION = 0.08
THUMBNAIL_SIDE = 32
THUMBNAIL_SIGMAS = (0.8, 4.0)
# How another pipeline may frame a photo: the fraction of the short side that the study's crop
# keeps of its image, and the aspect ratio that the image had before it was squeezed.
CROP_FRACTIONS = (SIZE / SHORT_SIDE, 1.0, 0.93)
ASPECT_RATIOS = (1, 4 / 3, 3 / 2, 3 / 4, 2 / 3, 16 / 9, 9 / 16, 7 / 6, 6 / 7, 2.1, 1 / 2.1)


@dataclass(frozen=True)
class Alignment:
    # The correlation of the two images' edges: near 1 for an attack, and near 0 for another photo.
    correlation: float
    # The regression slope of the second image's edges on the first's, which noise leaves near 1.
    slope: float
    # The strength of the second image's edges as a multiple of the first's.
    edge_ratio: float
    # The second image's offset (right, down) at which the correlation peaks, and that peak.
    offset: tuple[int, int]
    peak_correlation: float


def compute_alignment(real: Pixels, adversarial: Pixels) -> Alignment:
    """Cross-correlate the edges of two images of one size."""
    real_spectrum, shape = _compute_edge_spectrum(_convert_to_grey(real), EDGE_SIGMAS)
    spectrum, _ = _compute_edge_spectrum(_convert_to_grey(adversarial), EDGE_SIGMAS)
    products = scipy.fft.irfft2(spectrum * real_spectrum.conj(), shape)
    # One grey level's worth of energy makes two blank images correlate, instead of dividing by 0.
    epsilon = 1.0
    products += epsilon
    real_energy = _compute_energy(real_spectrum, shape) + epsilon
    energy = _compute_energy(spectrum, shape) + epsilon
    norm = np.sqrt(real_energy * energy)
    peak = np.unravel_index(products.argmax(), shape)
    down, right = (
        int(index + side // 2) % side - side // 2 for index, side in zip(peak, shape, strict=True)
    )
    return Alignment(
        correlation=float(products[0, 0] / norm),
        slope=float((products[0, 0] - epsilon) / real_energy),
        edge_ratio=float(np.sqrt(energy / real_energy)),
        offset=(right, down),
        peak_correlation=float(products[peak] / norm),
    )


def compute_signature(pixels: Pixels) -> Floats:
    """Return a unit vector of the image's coarse structure. Dot products are correlations."""
    return _compute_signature(_reduce_to_grey(pixels), 1, 1)


def compute_crop_signatures(pixels: Pixels, fractions: Sequence[float]) -> Floats:
    """Return one row for each centre crop that keeps one of `fractions` of both sides."""
    grey = _reduce_to_grey(pixels)
    return np.stack([_compute_signature(grey, fraction, fraction) for fraction in fractions])


def has_similar_crop(image: Pixels, photo: Pixels, min_similarity: float) -> bool:
    """Return whether a common centre crop of `image`, of any size, correlates with `photo`."""
    signature = compute_signature(photo)
    grey = _reduce_to_grey(image)
    height, width, _ = image.shape
    crop_signatures = (
        _compute_signature(grey, fraction * min(1, 1 / ratio), fraction * min(1, ratio))
        for ratio, fraction in product((width / height, *ASPECT_RATIOS), CROP_FRACTIONS)
    )
    return any(float(crop @ signature) >= min_similarity for crop in crop_signatures)


def compute_colour_errors(real: Pixels, adversarial: Pixels) -> tuple[float, float]:
    """Return the RMS colour difference in grey levels, as it is and with red and blue exchanged.

    Both images are reduced to thumbnails first, which averages noise away.
    """
    size = (THUMBNAIL_SIDE // 2,) * 2
    real_thumbnail, thumbnail = (
        np.asarray(Image.fromarray(pixels).resize(size, Image.Resampling.BOX), dtype=np.float32)
        for pixels in (real, adversarial)
    )
    error = np.sqrt(np.square(thumbnail - real_thumbnail).mean())
    exchanged_error = np.sqrt(np.square(thumbnail[..., ::-1] - real_thumbnail).mean())
    return float(error), float(exchanged_error)


def _reduce_to_grey(pixels: Pixels) -> Image.Image:
    side = 3 * THUMBNAIL_SIDE
    return Image.fromarray(pixels).convert("L").resize((side, side), Image.Resampling.BOX)


def _compute_signature(grey: Image.Image, width_fraction: float, height_fraction: float) -> Floats:
    left = grey.width * (1 - width_fraction) / 2
    top = grey.height * (1 - height_fraction) / 2
    box = (left, top, grey.width - left, grey.height - top)
    thumbnail = grey.resize((THUMBNAIL_SIDE,) * 2, Image.Resampling.BILINEAR, box)
    spectrum, shape = _compute_edge_spectrum(np.asarray(thumbnail, np.float32), THUMBNAIL_SIGMAS)
    # The constant makes the signatures of two blank images equal.
    vector = np.append(scipy.fft.irfft2(spectrum, shape), np.float32(1))
    signature: Floats = vector / np.linalg.norm(vector)
    return signature


def _convert_to_grey(pixels: Pixels) -> Floats:
    """Average the channels with equal weights, so that their order does not matter."""
    grey = pixels[..., 0].astype(np.float32)
    grey += pixels[..., 1]
    grey += pixels[..., 2]
    grey /= 3
    return grey


def _compute_edge_spectrum(
    grey: Floats, sigmas: tuple[float, float]
) -> tuple[NDArray[np.complex64], tuple[int, int]]:
    """Return the band-passed spectrum of `grey`, and the padded shape that it belongs to."""
    window, band_pass, shape = _build_filters(grey.shape, sigmas)
    return scipy.fft.rfft2((grey - grey.mean()) * window, shape) * band_pass, shape


@lru_cache(maxsize=8)
def _build_filters(
    shape: tuple[int, int], sigmas: tuple[float, float]
) -> tuple[Floats, Floats, tuple[int, int]]:
    def build_fade(length: int) -> NDArray[np.float64]:
        distance = 0.5 - np.abs(np.linspace(-0.5, 0.5, length))
        return np.sin(np.minimum(distance / FADE_FRACTION, 1) * np.pi / 2) ** 2

    height, width = (scipy.fft.next_fast_len(side, real=True) for side in shape)
    frequencies = scipy.fft.fftfreq(height)[:, None] ** 2 + scipy.fft.rfftfreq(width) ** 2
    narrow, wide = (np.exp(-2 * (np.pi * sigma) ** 2 * frequencies) for sigma in sigmas)
    window = np.outer(*map(build_fade, shape))
    return window.astype(np.float32), (narrow - wide).astype(np.float32), (height, width)


def _compute_energy(spectrum: NDArray[np.complex64], shape: tuple[int, int]) -> float:
    """Apply Parseval's theorem. `rfft2` omits the mirror of every column but the first."""
    power = np.square(np.abs(spectrum))
    return float((2 * power.sum() - power[:, 0].sum()) / (shape[0] * shape[1]))
